"""Tells whether attention's mask tensor is causal. For a padded batch, transformers passes one for `is_causal`."""

from dataclasses import replace

import torch

from ncu_flops.formulas.attention import ATTENTION, MASK_ARGUMENTS, mask_tensor
from ncu_flops.formulas.built_in import short_name
from ncu_flops.formulas.tensors import CausalMask
from ncu_flops.hooks.torch.operator_call import OperatorCall, is_dense, real_data
from ncu_flops.model.signature import Signature, TensorSpec

# Models hide a key by adding -inf, their type's least value or -10,000 to its score.
_HIDDEN = -1000
# It bounds the memory that the check takes.
_ROWS_AT_ONCE = 1024


def hides_the_future(call: OperatorCall) -> torch.Tensor | None:
    """The answer is left on the device, so nothing waits for it. None where the call has no mask that can be read."""
    if short_name(call.name) not in ATTENTION:
        return None
    mask = mask_tensor(call.named())
    if mask is None or real_data(mask) is None or not is_dense(mask):
        return None
    # Along an axis of one element it is broadcast, and says nothing of the order.
    if mask.dim() < 2 or min(mask.shape[-2:]) < 2 or not mask.numel():
        return None
    queries, keys = mask.shape[-2:]
    # A mask is mostly the same for all heads, and then it is stored once.
    stored = mask.detach()[tuple(slice(None if stride else 1) for stride in mask.stride()[:-2])][None]
    shown = []
    for start in range(0, queries, _ROWS_AT_ONCE):
        most = stored[..., start : start + _ROWS_AT_ONCE, :].amax(tuple(range(stored.dim() - 2)))
        is_shown = most if most.dtype == torch.bool else most > _HIDDEN
        shown.append(is_shown.triu(start + keys - queries + 1).any())
    return ~torch.stack(shown).any()


def with_causal_mask(signature: Signature) -> Signature:
    args = (
        CausalMask(each.shape, each.dtype, each.strides)
        if name in MASK_ARGUMENTS and isinstance(each, TensorSpec)
        else each
        for name, each in signature.named.items()
    )
    return replace(signature, args=tuple(args))
