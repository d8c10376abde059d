"""A call's arguments with each tensor replaced by where it lies, so that they can be rebuilt on other memory."""

import copy
import dataclasses
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from ncu_flops.hooks.runtime.repeatable import Block
from ncu_flops.hooks.torch import subclasses
from ncu_flops.hooks.torch.operator_call import is_dense


class Unrebuildable(Exception):
    """An argument may refer to memory that cannot be seen, or they lie on several GPUs."""


class _Place(NamedTuple):
    address: int
    shape: torch.Size
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device
    is_conj: bool
    is_neg: bool


class Layouts:
    def __init__(
        self,
        arguments: Any,
        is_plain: Callable[[Any], bool],
        may_be_written: Callable[[torch.Tensor], bool],
        *,
        whole_storages: bool,
    ) -> None:
        """Raises `Unrebuildable`. With `whole_storages`, the call may reach beyond the views that it is given."""
        places: dict[int, _Place] = {}
        extents: list[Block] = []
        gpus: set[int] = set()

        def place_of(value: Any) -> Any:
            device = value.device if isinstance(value, torch.Tensor) else value
            if isinstance(device, torch.device) and device.type == "cuda":
                gpus.add(torch.cuda.current_device() if device.index is None else device.index)
            if not isinstance(value, torch.Tensor):
                if not is_plain(value):
                    raise Unrebuildable
                return value
            if id(value) not in places:
                places[id(value)] = _place_of(value)
                if value.numel():
                    extents.append(Block(*_extent(value, whole_storages), value.is_cuda, may_be_written(value)))
            return places[id(value)]

        self._arguments = _mapped(arguments, place_of)
        self.blocks = _merged(extents)
        if len(gpus) > 1:
            raise Unrebuildable
        # It need not be the current one.
        self.gpu_index = min(gpus, default=None)

    def rebuilt(self, addresses: Sequence[int]) -> Any:
        """The arguments, with each block at its address. Tensors that overlapped still do."""
        starts = [block.address for block in self.blocks]
        tensors: dict[int, torch.Tensor] = {}

        def tensor_at(place: Any) -> Any:
            if not isinstance(place, _Place):
                return place
            if id(place) in tensors:
                return tensors[id(place)]
            if place.shape.numel():
                index = bisect_right(starts, place.address) - 1
                offset = place.address - starts[index]
                room = self.blocks[index].size - offset
                storage = torch._C._construct_storage_from_data_pointer(addresses[index] + offset, place.device, room)
                tensor = torch.empty(0, dtype=place.dtype, device=place.device)
                tensor.set_(storage, 0, place.shape, place.strides)
            else:
                # An empty `out=` is resized.
                tensor = torch.empty_strided(place.shape, place.strides, dtype=place.dtype, device=place.device)
            torch._C._set_conj(tensor, place.is_conj)
            torch._C._set_neg(tensor, place.is_neg)
            return tensors.setdefault(id(place), tensor)

        return _mapped(self._arguments, tensor_at)


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, _Place | torch.Size):
        return change(value) if isinstance(value, _Place) else value
    if isinstance(value, tuple | list):
        items = [_mapped(item, change) for item in value]
        return getattr(type(value), "_make", type(value))(items)
    if type(value) is dict:
        return {name: _mapped(item, change) for name, item in value.items()}
    # Such as Triton's tensor descriptors.
    if dataclasses.is_dataclass(value) and type(value).__module__.startswith("triton."):
        changed = copy.copy(value)
        vars(changed).update(_mapped(vars(value), change))
        return changed
    return change(value)


def _place_of(tensor: torch.Tensor) -> _Place:
    is_plain = subclasses.is_plain(type(tensor)) and is_dense(tensor) and not tensor.is_quantized
    if not is_plain or not (tensor.is_cuda or tensor.is_cpu) or (tensor.numel() and not tensor.data_ptr()):
        raise Unrebuildable
    layout = tensor.shape, tensor.stride(), tensor.dtype, tensor.device
    return _Place(tensor.data_ptr(), *layout, tensor.is_conj(), tensor.is_neg())


def _extent(tensor: torch.Tensor, whole_storage: bool) -> tuple[int, int]:
    if whole_storage:
        storage = tensor.untyped_storage()
        return storage.data_ptr(), storage.nbytes()
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), (last + 1) * tensor.element_size()


def _merged(extents: list[Block]) -> list[Block]:
    """The GPU and the host share one space of addresses."""
    blocks: list[Block] = []
    for extent in sorted(extents):
        last = blocks[-1] if blocks else None
        if last and extent.address < last.address + last.size:
            size = max(last.size, extent.address + extent.size - last.address)
            blocks[-1] = last._replace(size=size, may_be_written=last.may_be_written or extent.may_be_written)
        else:
            blocks.append(extent)
    return blocks
