"""The analytic work of a Python callable, from the PyTorch operators that it runs."""

from collections.abc import Callable
from typing import Any

from ncu_flops.hooks.torch import flex_operator
from ncu_flops.hooks.torch.dispatch import OperatorMode
from ncu_flops.hooks.torch.mask_tensors import hides_the_future, with_causal_mask
from ncu_flops.hooks.torch.operator_call import OperatorCall, operator_work
from ncu_flops.model.signature import Work, total_work


class _WorkCounter(OperatorMode):
    def __init__(self) -> None:
        super().__init__()
        self.works: list[Work] = []

    def run(self, call: OperatorCall) -> Any:
        before = len(self.works)
        output = self.execute(call)
        # A custom operator with no formula is the sum of what it called.
        if len(self.works) == before:
            signature = call.signature(output)
            signature = with_causal_mask(signature) if hides_the_future(call) else signature
            self.works.append(operator_work(call, output, signature))
        return output

    def run_flex_attention(self, call: OperatorCall) -> Any:
        name, output = call.operator.name(), call.invoke()
        pairs = flex_operator.count_pairs(name, call.args)
        self.works.append(flex_operator.describe(name, call.args, output, pairs).work)
        return output


def count_call(function: Callable[[], Any]) -> Work:
    """The work is unknown if it runs no operator, or one with no formula. Triton kernels are not seen."""
    with _WorkCounter() as counter:
        function()
    return total_work(counter.works)
