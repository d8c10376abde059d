"""Gives an operator's kernel the dispatch keys that it would have if no mode were watching.

torch turns every key above Python off for a mode, and so for all that the kernel calls in turn. Lazy conjugates are
then ignored, and inside a custom operator so are autocast, autograd and `torch.func`.
"""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, reduce
from types import FrameType
from typing import Any

import torch

_C: Any = torch._C
_Key = _C.DispatchKey


def _set_of(*keys: Any) -> Any:
    return reduce(_C.DispatchKeySet.add, keys, _C.DispatchKeySet(_Key.Undefined))


# The call itself passes through these a second time, which changes nothing.
_LAZY_VALUES = _set_of(_Key.Conjugate, _Key.Negative, _Key.ZeroTensor)
# The `_foreach` operators leave it to the calls inside them to raise a tensor's version.
_FOREACH_IN_PLACE = _LAZY_VALUES.add(_Key.ADInplaceOrView)
_TRANSFORMS = _set_of(
    _Key.FuncTorchDynamicLayerFrontMode,
    _Key.FuncTorchDynamicLayerBackMode,
    _Key.FuncTorchGradWrapper,
    _Key.FuncTorchBatched,
    _Key.FuncTorchVmapMode,
)
_AUTOGRAD = (_Key.Autograd, _Key.AutogradCPU, _Key.AutogradCUDA)
# An operator that has a kernel for one of these features has been through it, and that kernel turned the key off.
_FEATURES = (
    (_Key.AutocastCPU, (_Key.AutocastCPU,)),
    (_Key.AutocastCUDA, (_Key.AutocastCUDA,)),
    (_Key.ADInplaceOrView, (_Key.ADInplaceOrView, *_AUTOGRAD)),
    (_Key.AutogradFunctionality, _AUTOGRAD),
)


def as_without_a_mode(operator: Any, mode_type: type) -> AbstractContextManager[object]:
    """To be entered inside the `__torch_dispatch__` of a mode of this type."""
    if (keys := _keys_of_built_in(operator)) is not None:
        return _turned_on(keys)
    return _turned_on(_LAZY_VALUES) if _is_in_another_handler(mode_type) else _as_the_caller_had_them(operator)


def is_custom(operator: Any) -> bool:
    """A collective is not. It hands its work to a thread, which would inherit a mode that watched its inside."""
    return operator.namespace not in ("aten", "prim", "prims", "profiler") and "c10d" not in operator.namespace


def has_kernel(operator: Any, key: Any) -> bool:
    name = operator.name()
    return bool(_C._dispatch_has_kernel(name) and _C._dispatch_has_kernel_for_dispatch_key(name, key))


@cache
def _keys_of_built_in(operator: Any) -> Any:
    """None for a custom operator. One of ATen's may lie beneath another that has turned autocast off, unseen by us."""
    if not isinstance(operator, torch._ops.OpOverload):
        return _LAZY_VALUES
    if is_custom(operator):
        return None
    name = operator._schema.name
    return _FOREACH_IN_PLACE if name.startswith("aten::_foreach_") and name.endswith("_") else _LAZY_VALUES


def _is_in_another_handler(mode_type: type) -> bool:
    """Under the program's own mode, or inside a subclass such as a quantized weight, the keys are off anyway."""
    frame: FrameType | None = sys._getframe()
    while frame:
        is_handler = frame.f_code.co_name.endswith("__torch_dispatch__")
        if is_handler and not isinstance(frame.f_locals.get("self"), mode_type):
            return True
        frame = frame.f_back
    return False


def _turned_on(keys: Any) -> AbstractContextManager[object]:
    included, excluded = _C._dispatch_tls_local_include_set(), _C._dispatch_tls_local_exclude_set()
    guard: AbstractContextManager[object] = _C._ForceDispatchKeyGuard(included, excluded - keys)
    return guard


@contextmanager
def _as_the_caller_had_them(operator: Any) -> Iterator[None]:
    included, excluded = _C._dispatch_tls_local_include_set(), _C._dispatch_tls_local_exclude_set()
    # This also forgets the caller's keys, so that an operator inside this one finds those of its own caller.
    with _C._RestorePythonTLSSnapshot():
        keys = _LAZY_VALUES.add(_Key.PythonTLSSnapshot)
        # A transform around the call has rearranged the keys.
        if not _C._dispatch_tls_is_dispatch_key_included(_Key.FuncTorchDynamicLayerFrontMode):
            turned_off = _C._dispatch_tls_local_exclude_set()
            keys |= _TRANSFORMS - turned_off
            for key, kernels in _FEATURES:
                # A rule for autocast or autograd can be registered after the first call, so this is not cached.
                if not turned_off.has(key) and not any(has_kernel(operator, each) for each in kernels):
                    keys = keys.add(key)
        with _C._ForceDispatchKeyGuard(included, excluded - keys):
            yield
