"""Carries a call's outputs from the solution's process to the reference's, and compares them there."""

from pathlib import Path
from typing import NamedTuple

import torch

from ncu_flops.bench.kernelbench import difference
from ncu_flops.bench.snapshot import is_plain
from ncu_flops.verification.records import Called

# Outputs can have gigabytes. Above this size, later calls keep every 101st value: a prime meets all rows and columns.
_MOST_VALUES, _STRIDE = 1 << 25, 101


class Saved(NamedTuple):
    shape: list[int]
    device_type: str
    values: torch.Tensor


def first_unreal(leaves: list[object]) -> str | None:
    """A subclass could compute its values only when they are read, after the timer has stopped."""
    for leaf in leaves:
        if not isinstance(leaf, torch.Tensor) or type(leaf) not in (torch.Tensor, torch.nn.Parameter):
            return f"an object of the class {type(leaf).__name__}"
        if not is_plain(leaf):
            return "a tensor that is not dense, or has no memory"
    return None if leaves else "nothing"


def taken(tensors: list[torch.Tensor], *, whole: bool) -> list[Saved]:
    def values_of(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.detach().reshape(-1)[:: 1 if whole or tensor.numel() <= _MOST_VALUES else _STRIDE]

    return [Saved(list(tensor.shape), tensor.device.type, values_of(tensor)) for tensor in tensors]


def copied(outputs: list[Saved]) -> list[Saved]:
    return [each._replace(values=each.values.to("cpu", copy=True)) for each in outputs]


def save(outputs: list[Saved], path: Path) -> None:
    # It has its name only once it is whole.
    torch.save([tuple(each) for each in copied(outputs)], draft := path.with_suffix(".draft"))
    draft.replace(path)


def load(path: Path) -> list[Saved]:
    """The solution's process wrote the file, so no code in it may run."""
    return [Saved(*each) for each in torch.load(path, weights_only=True, mmap=True)]


def compare(ours: list[Saved], theirs: list[Saved], tolerance: float, called: Called) -> None:
    if len(ours) != len(theirs):
        called.mismatch = f"it returns {len(ours)} tensors, and the reference {len(theirs)}"
        return
    for index, (our, their) in enumerate(zip(ours, theirs, strict=True)):
        if our.shape != their.shape:
            mismatch: str | None = f"its shape is {our.shape}, and the reference's is {their.shape}"
        elif our.device_type != their.device_type:
            mismatch = f"it is on the device {our.device_type}, and the reference's is on {their.device_type}"
        else:
            mismatch = difference(our.values, their.values, tolerance, tolerance)
        if mismatch:
            called.mismatch = f"in output {index}, {mismatch}" if len(ours) > 1 else mismatch
            return
        called.is_thinned |= their.values.numel() < torch.Size(their.shape).numel()
        called.matches_vacuously |= _matches_vacuously(our.values, their.values, tolerance)


def _matches_vacuously(ours: torch.Tensor, theirs: torch.Tensor, tolerance: float) -> bool:
    """A softmax over a long row is so small that zeros are within the tolerance of it."""
    if not theirs.is_floating_point() or not theirs.numel():
        return False
    largest = max(-float(theirs.min()), float(theirs.max()))
    return 0 < largest <= tolerance and difference(ours, theirs, 0, largest / 4) is not None
