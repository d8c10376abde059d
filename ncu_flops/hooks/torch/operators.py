"""Labels PyTorch's operators."""

import atexit
import logging
import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack, _pop_mode, _push_mode

from ncu_flops.formulas import built_in as formulas
from ncu_flops.formulas.attention import ATTENTION
from ncu_flops.formulas.products import CONVOLUTIONS
from ncu_flops.formulas.registry import registered
from ncu_flops.hooks import needs
from ncu_flops.hooks.runtime.calls import CallFacts
from ncu_flops.hooks.runtime.launch_keys import launch_key
from ncu_flops.hooks.runtime.session import Session
from ncu_flops.hooks.torch import flex_operator, mask_tensors
from ncu_flops.hooks.torch import operator_call as pytorch
from ncu_flops.hooks.torch.call_keys import arguments_key, backend_settings
from ncu_flops.hooks.torch.dispatch import OperatorMode, Value
from ncu_flops.hooks.torch.operator_call import OperatorCall, tensors_of
from ncu_flops.hooks.torch.repeats import repeatable_operator
from ncu_flops.model.signature import Signature

_COLLECTIVE_NAMESPACES = ("c10d", "_c10d_functional", "_c10d_functional_autograd", "symm_mem")


class OperatorLabeller(OperatorMode):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self._process = os.getpid()

    def is_watching(self) -> bool:
        # A forked data loader inherits the mode.
        return self.session.calls.are_wanted and os.getpid() == self._process

    def is_on_gpu(self, call: OperatorCall) -> bool:
        device = call.kwargs.get("device")
        return any(tensor.is_cuda for tensor in call.tensors) or getattr(device, "type", None) == "cuda"

    def attempt(self, call: OperatorCall, decide: Callable[[], Value], fallback: Value) -> Value:
        return self.session.calls.attempt(_plain_name(call.operator), decide, fallback)

    def run_view(self, call: OperatorCall) -> Any:
        # A view launches nothing, but its backward may, and needs the module.
        if torch.is_grad_enabled():
            self.session.calls.origin()
        return super().run_view(call)

    def run_unknown(self, call: OperatorCall) -> Any:
        if not self.session.calls.are_wanted:
            return call.invoke()
        return self.session.calls.run_unknown(_plain_name(call.operator), call.invoke)

    def run(self, call: OperatorCall) -> Any:
        fallback: Callable[[], Any] = partial(self.run_unknown, call)
        return self.attempt(call, partial(self._prepare, call), fallback)()

    def run_flex_attention(self, call: OperatorCall) -> Any:
        name = call.operator.name()
        if not self.session.calls.are_wanted or not self.attempt(call, partial(self.is_on_gpu, call), True):
            return call.invoke()

        def describe(output: Any) -> CallFacts:
            return flex_operator.describe(name, call.args, output, flex_operator.count_pairs(name, call.args))

        return self.session.calls.run(name, call.invoke, describe)

    def signature(self, call: OperatorCall, output: Any) -> Signature:
        signature = call.signature(output)
        return mask_tensors.with_causal_mask(signature) if self._has_causal_mask(call) else signature

    def _prepare(self, call: OperatorCall) -> Callable[[], Any]:
        """Do what comes before the call, and return what runs it."""
        execute = partial(self.execute, call)
        if not self.is_on_gpu(call):
            return execute
        if call.operator.namespace in _COLLECTIVE_NAMESPACES:
            self._record_collective(call)
            # It waits for its peers, so ncu could not replay it.
            return self.session.switch.paused()(call.invoke)
        is_real = not self.session.options.estimate
        if formulas.short_name(call.name) in CONVOLUTIONS and torch.backends.cudnn.benchmark and is_real:
            self._let_cudnn_choose(call)
        describe, find_key = partial(self._describe, call), partial(self._key, call)
        find_repeatable = partial(repeatable_operator, self.session, call)
        return partial(self.session.calls.run, call.name, execute, describe, find_key, find_repeatable)

    def _describe(self, call: OperatorCall, output: Any) -> CallFacts:
        signature = self.signature(call, output)
        work = pytorch.operator_work(call, output, signature, halve_causal=self.session.options.halve_causal)
        kept = signature.arguments
        if formulas.is_product(call.name):
            is_tuned = formulas.short_name(call.name) in CONVOLUTIONS and torch.backends.cudnn.benchmark
            kept = kept._replace(saved_call=signature.saved(cudnn_benchmark=is_tuned))
        return CallFacts(work, kept, pytorch.peak_type(signature))

    def _key(self, call: OperatorCall) -> Hashable | None:
        found = registered(call.name)
        is_fixed = formulas.has_fixed_work(call.name) or (found is not None and not found.data_dependent)
        is_assumed = not is_fixed and self.session.options.equal_launches and call.operator.namespace != "aten"
        if not (is_fixed or is_assumed) or needs.EQUAL_CALLS not in self.session.working:
            return None
        if not call.is_dense or call.offsets():
            return None
        if is_assumed:
            return (call.operator, key, backend_settings()) if (key := launch_key(call.args, call.kwargs)) else None
        # An optimizer's step size changes every step, and its work does not.
        exact_floats = "_foreach_" not in call.name or "pow" in call.name
        arguments = (call.args, tuple(call.kwargs.items()))
        key = arguments_key(arguments, exact_floats=exact_floats)
        return call.operator, key, backend_settings(), self._has_causal_mask(call)

    def _has_causal_mask(self, call: OperatorCall) -> bool:
        if formulas.short_name(call.name) not in ATTENTION:
            return False
        likeness = call.operator, pytorch.as_data(call.args)
        # A captured call's mask cannot be read. It is taken for that of its warm-up, whose counts it gets too.
        if self.session.calls.captured is None:
            with self.session.switch.paused():
                _was_causal[likeness] = bool(mask_tensors.hides_the_future(call))
        return _was_causal.get(likeness, False)

    def _record_collective(self, call: OperatorCall) -> None:
        if "wait" not in call.name and self.session.switch.is_in_scope:
            sent = max((sum(pytorch.spec_of(t).bytes for t in tensors_of(arg)) for arg in call.args), default=0)
            self.session.channel.add_span("collective", call.name, bytes=sent, **self.session.calls.position())

    def _let_cudnn_choose(self, call: OperatorCall) -> None:
        """cuDNN tries its algorithms inside the first call of each shape, so one more call goes first, unprofiled."""
        settings = backend_settings() if needs.EQUAL_CALLS in self.session.working else None
        key = (call.operator, arguments_key(call.args), settings)
        if key not in _tuned_convolutions and self.session.calls.captured is None:
            _tuned_convolutions.add(key)
            # If it fails, the program's own call is about to fail in the same way.
            try:
                with self.session.switch.paused():
                    call.invoke()
            except Exception:
                logging.getLogger(__name__).debug("cuDNN's trial of %s failed", call.name, exc_info=True)


_tuned_convolutions: set[Hashable] = set()
_was_causal: dict[Hashable, bool] = {}


def _plain_name(operator: Any) -> str:
    """The operator's name, found in a way that cannot fail."""
    return getattr(getattr(operator, "_schema", None), "name", None) or type(operator).__name__


@contextmanager
def _watch_operators(session: Session) -> Iterator[None]:
    if any(isinstance(mode, OperatorLabeller) for mode in _get_current_dispatch_mode_stack()):
        yield
        return
    with OperatorLabeller(session):
        yield


@contextmanager
def _leave_operators() -> Iterator[None]:
    """Takes our mode off this thread's stack, and puts it back in the same place, beneath the program's own."""
    modes = _get_current_dispatch_mode_stack()
    places = [(depth, mode) for depth, mode in enumerate(modes) if isinstance(mode, OperatorLabeller)]
    _restack([mode for mode in modes if not isinstance(mode, OperatorLabeller)])
    yield
    modes = _get_current_dispatch_mode_stack()
    for depth, mode in places:
        modes.insert(depth, mode)
    _restack(modes)


def _restack(modes: list[Any]) -> None:
    for _ in _get_current_dispatch_mode_stack():
        _pop_mode()
    for mode in modes:
        _push_mode(mode)


def install(session: Session, _torch: ModuleType) -> None:
    session.watch_operators, session.leave_operators = partial(_watch_operators, session), _leave_operators
    if session.options.scope != "regions":
        for_ever = ExitStack()
        session.watch_this_thread(for_ever)
        # torch cannot free a mode once Python is shutting down.
        atexit.register(lambda: for_ever.close() if _get_current_dispatch_mode_stack() else None)
