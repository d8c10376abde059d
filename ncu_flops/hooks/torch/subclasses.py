"""Subclasses of Tensor under a dispatch mode."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes, _get_current_dispatch_mode_stack

from ncu_flops.hooks.runtime.imports import when_imported


def is_plain(tensor_type: Any) -> bool:
    """Whether its operators run on its own memory, as a Parameter's do. A DTensor's are other tensors' operators."""
    return tensor_type.__torch_dispatch__ is torch.Tensor.__torch_dispatch__


def allow_constructors(mode_type: type) -> None:
    """Under any mode, torch refuses to construct a subclass, such as the mask that `causal_lower_right` gives.

    So a constructor leaves the modes where one is of this type. It allocates, and computes nothing.
    """
    new: Callable[..., Any] = torch.Tensor.__new__

    # Dynamo has its own version of the original, and finds it by tracing this. It accepts no other signature.
    def new_outside_modes(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling() or (args and args[0] is torch.Tensor) or not is_watched():
            return new(*args, **kwargs)
        with _disable_current_modes():
            return new(*args, **kwargs)

    def is_watched() -> bool:
        return any(isinstance(mode, mode_type) for mode in _get_current_dispatch_mode_stack())

    torch.Tensor.__new__ = staticmethod(new_outside_modes)  # type: ignore[method-assign]
    # Where Dynamo gave up on the caller, it must not compile this on its own.
    when_imported("torch._dynamo", lambda dynamo: dynamo.eval_frame.skip_code(new_outside_modes.__code__))
