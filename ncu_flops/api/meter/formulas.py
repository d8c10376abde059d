"""Adds up the formulas of the matrix products that PyTorch runs in one step, and notices what has none."""

import logging
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial, wraps
from typing import Any

from ncu_flops.api.meter.records import Formulas
from ncu_flops.assemble.model_work import model_flops
from ncu_flops.formulas.built_in import is_product
from ncu_flops.formulas.registry import registered
from ncu_flops.hooks.runtime.calls import CallFacts
from ncu_flops.hooks.torch import flex_operator, mask_tensors, pytorch_registry
from ncu_flops.hooks.torch.dispatch import OperatorMode, Value
from ncu_flops.hooks.torch.modules import current_phase
from ncu_flops.hooks.torch.operator_call import OperatorCall, operator_work, peak_type
from ncu_flops.model.launch import Gpu
from ncu_flops.model.signature import Work

# The most that torch needs to hand an operator to Python and back, with room for a slow CPU.
_SECONDS_AN_OPERATOR = 100e-6
# The names of other libraries' operators that multiply matrices.
_LIKE_A_PRODUCT = re.compile(r"attn|attention|fmha|gemm|matmul|linear|conv(?!ert)|moe|mm(?![a-z])", re.IGNORECASE)


class FormulaWatcher(OperatorMode):
    def __init__(self, gpu: Gpu) -> None:
        super().__init__()
        pytorch_registry.load()
        self._gpu = gpu
        self.formulas = Formulas()
        # By how much it may have slowed the step.
        self.most_seconds = 0.0
        # For each call with a mask tensor: whether that is causal, and what then comes off its formula.
        self._masked: list[tuple[Any, Formulas]] = []

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as stack:
            for module, owner, method, name_products in _LAUNCHERS:
                if kind := getattr(sys.modules.get(module), owner, None):
                    stack.enter_context(self._noticing(kind, method, name_products))
            with self:
                yield
        # To read these any sooner would take the host's lead away.
        for is_causal, hidden in self._masked:
            if self.attempt(None, partial(bool, is_causal), False):
                self.formulas.executed -= hidden.executed
                self.formulas.model -= hidden.model

    def is_watching(self) -> bool:
        self.most_seconds += _SECONDS_AN_OPERATOR
        return True

    def attempt(self, call: object, decide: Callable[[], Value], fallback: Value) -> Value:
        began = time.perf_counter()
        try:
            return decide()
        except Exception as error:
            logging.getLogger(__name__).debug("a formula failed", exc_info=True)
            self.formulas.unseen = f"an operator whose formula failed with {error!r}"
            return fallback
        finally:
            self.most_seconds += time.perf_counter() - began

    def is_on_gpu(self, call: OperatorCall) -> bool:
        """Where the meter has no GPU, the work of any device counts."""
        on_ours = (tensor.is_cuda and tensor.device.index == self._gpu.index for tensor in call.tensors)
        return self._gpu.name is None or any(on_ours)

    def run(self, call: OperatorCall) -> Any:
        before = self.formulas.executed.total()
        output = self.execute(call)
        # A custom operator with no formula is the sum of what it called.
        if self.formulas.executed.total() == before:
            self.attempt(call, partial(self._add_operator, call, output), None)
        return output

    def run_flex_attention(self, call: OperatorCall) -> Any:
        name, output = call.operator.name(), call.invoke()

        def add() -> None:
            facts = flex_operator.describe(name, call.args, output, flex_operator.count_pairs(name, call.args))
            _add_to(self.formulas, name, facts)

        self.attempt(call, add, None)
        return output

    def _add_operator(self, call: OperatorCall, output: Any) -> None:
        if not (_may_be_product(call.operator) or registered(call.name)):
            return
        if self.is_on_gpu(call):
            signature = call.signature(output)
            work = operator_work(call, output, signature)
            facts = CallFacts(work, signature.arguments, peak_type(signature))
            _add_to(self.formulas, call.name, facts)
            if work.flops and (is_causal := mask_tensors.hides_the_future(call)) is not None:
                needed = operator_work(call, output, mask_tensors.with_causal_mask(signature)).flops or work.flops
                self._masked.append((is_causal, hidden := Formulas()))
                _add_to(hidden, call.name, facts._replace(work=Work(work.flops - needed)))

    @contextmanager
    def _noticing(self, kind: type, method: str, name_products: Callable[[Any, Any], str | None]) -> Iterator[None]:
        launch = getattr(kind, method)

        @wraps(launch)
        def noticed(launcher: Any, *args: Any, **kwargs: Any) -> Any:
            output = launch(launcher, *args, **kwargs)
            if products := self.attempt(None, partial(name_products, launcher, output), None):
                self.formulas.unseen = products
            return output

        setattr(kind, method, noticed)
        try:
            yield
        finally:
            setattr(kind, method, launch)


def _add_to(formulas: Formulas, name: str, facts: CallFacts) -> None:
    if facts.work.flops is None or facts.peak is None:
        formulas.unseen = f"{name}, which has no formula"
        return
    formulas.executed[facts.peak] += facts.work.flops
    formulas.model[facts.peak] += model_flops(name, current_phase(), facts.work.flops, facts.arguments.tensors)


@cache
def _may_be_product(operator: Any) -> bool:
    name = operator._schema.name
    is_custom_product = operator.namespace != "aten" and _LIKE_A_PRODUCT.search(name.partition("::")[2])
    return is_product(name) or pytorch_registry.has_formula(operator) or bool(is_custom_product)


def _of_triton(function: Any, compiled: Any) -> str | None:
    has_product = compiled is not None and "tt.dot" in compiled.asm["ttir"]
    return f"the Triton kernel {function.fn.__name__}" if has_product else None


def _of_inductor(tuner: Any, _output: Any) -> str | None:
    return f"the compiled kernel {tuner.fn.__name__}" if "tl.dot" in tuner.fn.src else None


# These launch kernels with no operator.
_LAUNCHERS: tuple[tuple[str, str, str, Callable[[Any, Any], str | None]], ...] = (
    ("torch.cuda", "CUDAGraph", "replay", lambda *_: "a CUDA graph"),
    ("triton.runtime.jit", "JITFunction", "run", _of_triton),
    ("torch._inductor.runtime.triton_heuristics", "CachingAutotuner", "run", _of_inductor),
)
