"""A dispatch mode that shows each operator that really runs, and leaves the work as it is."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from typing import Any, TypeVar

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ncu_flops.hooks.runtime.imports import when_imported
from ncu_flops.hooks.torch import dispatch_keys, flex_operator, subclasses
from ncu_flops.hooks.torch.operator_call import OperatorCall, has_formula, tensors_of

Value = TypeVar("Value")
Handler = Callable[[OperatorCall], Any]
_Key = torch._C.DispatchKey
_OWN_KERNEL_KEYS = (_Key.CUDA, _Key.CPU, _Key.CompositeExplicitAutograd, _Key.CompositeExplicitAutogradNonFunctional)
_ALLOCATIONS = ("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided")
_BOOKKEEPING = ("_unsafe_view", "set_", "resize_", "record_stream", "is_pinned", "lift_fresh", "is_same_size")
_UNCHECKED_VIEWS = ("unsafe_split", "unsafe_split_with_sizes")
_NUMBER_TYPES = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}
_EXPAND = torch.ops.aten.expand.default
_has_kernel = cache(dispatch_keys.has_kernel)


class OperatorMode(TorchDispatchMode):
    """Subclasses implement `run`. They see no views, and no operator that only calls others."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        TorchDispatchMode.__init__(self)

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        # Otherwise a compiled function runs eagerly under the mode, and stays so afterwards.
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # torch would import Dynamo for that, which takes seconds. See `_hide_from_dynamo`.
        return False

    def is_watching(self) -> bool:
        return True

    def is_plain(self, tensor_type: type) -> bool:
        return subclasses.is_plain(tensor_type)

    def attempt(self, call: OperatorCall, decide: Callable[[], Value], fallback: Value) -> Value:
        """Make a decision about a call. A subclass that runs in a user's program gives `fallback` if that fails."""
        return decide()

    def run(self, call: OperatorCall) -> Any:
        raise NotImplementedError

    def run_view(self, call: OperatorCall) -> Any:
        """Run an operator that launches nothing, such as a view or an allocation."""
        return call.invoke()

    def run_flex_attention(self, call: OperatorCall) -> Any:
        """Run flex attention or its backward. They are higher-order operators, which have no schema."""
        return call.invoke()

    def run_unknown(self, call: OperatorCall) -> Any:
        """Run an operator about which no decision could be made."""
        return call.invoke()

    def execute(self, call: OperatorCall) -> Any:
        """Run the operator. The inside of a custom one with no formula is watched too, since that may have some."""
        key = self.attempt(call, partial(_custom_kernel_key, call), None)
        return call.invoke() if key is None else self._run_inside(key, call)

    def __torch_dispatch__(self, func: Any, types: Sequence[type], args: Any = (), kwargs: Any = None) -> Any:
        if func is _EXPAND and type(args[0]) in _NUMBER_TYPES:
            # To add a number to a tensor of known zeros, torch expands it. It gives a mode the bare number.
            args = torch.tensor(args[0], dtype=_NUMBER_TYPES[type(args[0])], device="cpu"), *args[1:]
        call = OperatorCall(func, args, kwargs or {})
        # Only the choice is guarded. What is chosen runs the program's call, whose exceptions are the program's.
        fallback: Handler = self.run_unknown
        with ExitStack() as keys:

            def prepare() -> Handler:
                keys.enter_context(dispatch_keys.as_without_a_mode(func, OperatorMode))
                return self._choose_handler(call, types)

            return self.attempt(call, prepare, fallback)(call)

    def _choose_handler(self, call: OperatorCall, types: Sequence[type]) -> Handler:
        operator = call.operator
        if not isinstance(operator, torch._ops.OpOverload):
            if operator.name() in flex_operator.NAMES and self.is_watching():
                return self.run_flex_attention
            return self._run_cond if operator.name() == "cond" and len(call.args) == 4 else OperatorCall.invoke
        if operator.namespace in ("prim", "profiler") or not self.is_watching():
            return OperatorCall.invoke
        if wrappers := [kind for kind in types if not self.is_plain(kind)]:
            is_traced = any(kind.__module__.startswith("torch._subclasses") for kind in wrappers)
            # A subclass such as DTensor goes first, and the operators that really run then come back here.
            return OperatorCall.invoke if is_traced else lambda _: NotImplemented
        if _is_composite(operator) and not has_formula(operator) and not any(t.is_nested for t in call.tensors):
            # Under inference_mode, `linear` arrives whole. This is the C++ decomposition that would run anyway.
            return partial(self._run_inside, _Key.CompositeImplicitAutograd)
        return self.run_view if _does_no_work(operator) else self.run

    def _run_inside(self, key: Any, call: OperatorCall) -> Any:
        """Run the operator's kernel for a dispatch key, and watch the operators that it calls."""
        with self:
            return call.operator._op_dk(key, *call.args, **call.kwargs)

    def _run_cond(self, call: OperatorCall) -> Any:
        predicate, if_true, if_false, operands = call.args
        with self:
            return (if_true if predicate else if_false)(*operands)


def _custom_kernel_key(call: OperatorCall) -> Any:
    """The dispatch key of the kernel of a custom operator that has no formula, and None for any other operator."""
    operator, tensors = call.operator, tensors_of(call.args)
    if not tensors or not dispatch_keys.is_custom(operator) or has_formula(operator):
        return None
    if not all(subclasses.is_plain(type(tensor)) for tensor in tensors):
        return None
    device_key = _Key.CUDA if any(tensor.is_cuda for tensor in tensors) else _Key.CPU
    return next((key for key in (device_key, _Key.CompositeExplicitAutograd) if _has_kernel(operator, key)), None)


@cache
def _is_composite(operator: Any) -> bool:
    own_kernels = any(_has_kernel(operator, key) for key in _OWN_KERNEL_KEYS)
    return _has_kernel(operator, _Key.CompositeImplicitAutograd) and not own_kernels


@cache
def _does_no_work(operator: Any) -> bool:
    name = operator._schema.name.partition("::")[2]
    is_bookkeeping = operator.namespace == "aten" and name in (*_ALLOCATIONS, *_BOOKKEEPING, *_UNCHECKED_VIEWS)
    is_inductors = operator.namespace == "inductor" and name in ("_reinterpret_tensor", "_alloc_from_pool")
    return bool(operator.is_view or torch.Tag.inplace_view in operator.tags or is_bookkeeping or is_inductors)


def _hide_from_dynamo(dynamo: Any) -> None:
    """Dynamo would otherwise try to compile the mode's own code."""
    OperatorMode.__torch_dispatch__ = dynamo.disable(OperatorMode.__torch_dispatch__)  # type: ignore[method-assign]


when_imported("torch._dynamo", _hide_from_dynamo)
subclasses.allow_constructors(OperatorMode)
