"""Tensors of which a formula needs more than the shape. A trace records no more than that."""

from dataclasses import dataclass

from ncu_flops.model.signature import TensorSpec


@dataclass(frozen=True, slots=True)
class Offsets(TensorSpec):
    """A small integer tensor whose values decide the work, such as the ends of groups or of sequences."""

    values: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class CausalMask(TensorSpec):
    """Attention's mask, where it was seen to hide every key that comes after its query."""


@dataclass(frozen=True, slots=True)
class Sequences(TensorSpec):
    """A nested tensor that holds a matrix for each sequence."""

    lengths: tuple[int, ...] = ()


def values_of(tensor: TensorSpec) -> tuple[int, ...]:
    """Raises LookupError where they were not read, which makes the formula unknown."""
    if not isinstance(tensor, Offsets):
        raise LookupError("the tensor's values are not known")
    return tensor.values
