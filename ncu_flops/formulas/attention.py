"""Attention counts the pairs of a query and a key that its mask leaves. Its softmax is not counted.

PyTorch's attention operators differ in the order of their axes, in the corner from which a causal mask starts, and in
how they state a window. `ATTENTION` says how to read each of them.
"""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from ncu_flops.formulas.tensors import CausalMask, values_of
from ncu_flops.model.signature import TensorSpec

# The value of `custom_mask_type`, in the memory-efficient kernels, for a causal mask that ends in the last corner.
_FROM_BOTTOM_RIGHT = 2
# The names that the schemas give to one and the same argument.
_QUERY_ENDS = ("cum_seq_q", "cu_seq_q", "cu_seqlens_q")
_KEY_ENDS = ("cum_seq_k", "cu_seq_k", "cu_seqlens_k")
_KEYS_IN_USE = ("seqused_k", "seqlen_k")
# The arguments whose values the formulas read.
OFFSET_ARGUMENTS = frozenset((*_QUERY_ENDS, *_KEY_ENDS, *_KEYS_IN_USE))
MASK_ARGUMENTS = ("attn_bias", "attn_mask", "bias")


class Mask(NamedTuple):
    """A band around the diagonal. A side with None has no limit."""

    # How many keys before and after its own a query sees.
    before: int | None = None
    after: int | None = None
    # With unequal lengths, the diagonal ends at the last query and key. Otherwise it starts at the first ones.
    from_bottom_right: bool = False

    def doubled_pairs(self, queries: int, keys: int, *, halve_causal: bool) -> int:
        """Twice the pairs that it leaves, so that half of an odd square is still a whole number."""
        if self.before is None and self.after == 0 and (queries == keys or not halve_causal):
            return queries * keys * (1 if halve_causal else 2)
        shift = keys - queries if self.from_bottom_right else 0
        seen = queries * keys if self.after is None else _pairs_up_to(shift + self.after, queries, keys)
        too_early = 0 if self.before is None else _pairs_up_to(shift - self.before - 1, queries, keys)
        return 2 * (seen - too_early)


def _pairs_up_to(offset: int, queries: int, keys: int) -> int:
    """How many pairs of a query i and a key j have j ≤ i + offset."""

    def triangle(side: int) -> int:
        return max(side, 0) * (side + 1) // 2

    last = queries + offset
    return triangle(last) - triangle(offset) - triangle(last - keys) + triangle(offset - keys)


def flops_for_each_pair(query_size: int, value_size: int, *, is_backward: bool) -> int:
    """The forward is two products. The backward computes the scores again, and four gradients."""
    return 2 * (3 * query_size + 2 * value_size if is_backward else query_size + value_size)


def operands(named: Mapping[str, Any]) -> tuple[TensorSpec, TensorSpec, TensorSpec]:
    """The query, the key and the value."""
    query, key, value = ("query", "key", "value") if "query" in named else ("q", "k", "v")
    return named[query], named[key], named[value]


def mask_tensor(named: Mapping[str, Any]) -> Any:
    """None where the call has none."""
    return _one_of(named, MASK_ARGUMENTS)


class AttentionOperator(NamedTuple):
    is_backward: bool = False
    # Dense tensors are [batch, sequence, heads, size] and not [batch, heads, sequence, size].
    is_sequence_first: bool = False
    # Where `is_causal` and a window are anchored when the lengths differ.
    from_bottom_right: bool = False
    # It writes into a tensor that it is given.
    takes_output: bool = False

    @property
    def tensors_before_query(self) -> int:
        """A result lists a call's tensors without their names. A gradient or an output comes first."""
        return int(self.is_backward or self.takes_output)

    def flops(self, named: Mapping[str, Any], *, halve_causal: bool) -> int:
        """Each query head does its own work, however few key heads there are."""
        query, key, value = operands(named)
        query_ends, key_ends, keys_in_use = (_one_of(named, names) for names in (_QUERY_ENDS, _KEY_ENDS, _KEYS_IN_USE))
        if _is_given(query_ends):
            # Sequences of several lengths are packed along one axis, which comes before the heads.
            heads, query_lengths = query.shape[-2], _lengths(query_ends)
            key_lengths = _lengths(key_ends) if _is_given(key_ends) else query_lengths
        else:
            axis = -3 if self.is_sequence_first else -2
            heads, query_lengths, key_lengths = math.prod(query.shape[:-1]), [query.shape[axis]], [key.shape[axis]]
            heads //= query.shape[axis] or 1
            if keys_in_use is not None:
                heads, query_lengths = heads // query.shape[0], query_lengths * query.shape[0]
        if keys_in_use is not None:
            key_lengths = list(values_of(keys_in_use))
        mask, lengths = self._mask(named), zip(query_lengths, key_lengths, strict=True)
        doubled = sum(mask.doubled_pairs(queries, keys, halve_causal=halve_causal) for queries, keys in lengths)
        each = flops_for_each_pair(query.shape[-1], value.shape[-1], is_backward=self.is_backward)
        return int(heads * doubled * each // 2)

    def _mask(self, named: Mapping[str, Any]) -> Mask:
        stated = self._stated_mask(named)
        if stated.before is None and stated.after is None and isinstance(mask_tensor(named), CausalMask):
            return Mask(after=0, from_bottom_right=True)
        return stated

    def _stated_mask(self, named: Mapping[str, Any]) -> Mask:
        window = named.get("window_size")
        if "custom_mask_type" in named:
            # This window includes the query's own key.
            kind = named["custom_mask_type"]
            return Mask(window - 1 if window else None, 0 if kind else None, kind == _FROM_BOTTOM_RIGHT)
        sides = window or (named.get("window_size_left"), named.get("window_size_right"))
        before, after = (None if side is None or side < 0 else side for side in sides)
        return Mask(before, 0 if named.get("is_causal") else after, self.from_bottom_right)


def _one_of(named: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    return next((named[name] for name in names if name in named), None)


def _is_given(ends: TensorSpec | None) -> bool:
    """The backward of a dense call is given an empty tensor."""
    return ends is not None and ends.numel > 1


def _lengths(ends: TensorSpec) -> list[int]:
    return [end - start for start, end in pairwise(values_of(ends))]


def _both_ways(forward: str, operator: AttentionOperator) -> dict[str, AttentionOperator]:
    return {forward: operator, f"{forward.removesuffix('_forward')}_backward": operator._replace(is_backward=True)}


_HEADS_FIRST = AttentionOperator()
_FLASH = AttentionOperator(is_sequence_first=True, from_bottom_right=True)

ATTENTION = {
    **_both_ways("_scaled_dot_product_flash_attention", AttentionOperator(from_bottom_right=True)),
    **_both_ways("_scaled_dot_product_flash_attention_for_cpu", _HEADS_FIRST),
    **_both_ways("_scaled_dot_product_efficient_attention", _HEADS_FIRST),
    **_both_ways("_scaled_dot_product_cudnn_attention", _HEADS_FIRST),
    **_both_ways("_scaled_dot_product_fused_attention_overrideable", _HEADS_FIRST),
    **_both_ways("_flash_attention_forward", _FLASH),
    **_both_ways("_efficient_attention_forward", AttentionOperator(is_sequence_first=True)),
    **_both_ways("_cudnn_attention_forward", _HEADS_FIRST),
    "_flash_attention_forward_no_dropout_inplace": _FLASH._replace(takes_output=True),
    "_triton_scaled_dot_attention": _HEADS_FIRST,
    # These are behind `varlen_attn`, in the namespace torch_attn.
    **_both_ways("_varlen_attn", _FLASH),
    "_varlen_attn_out": _FLASH._replace(takes_output=True),
}
