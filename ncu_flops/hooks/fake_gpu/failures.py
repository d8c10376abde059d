"""Tells the runner what ended the script, if that was the fake GPU or the protection of the user's files."""

import errno
import os
import re
import sys
import threading
import traceback
from types import TracebackType
from typing import Any

from torch._subclasses.fake_tensor import DynamicOutputShapeException, UnsupportedOperatorException

from ncu_flops.hooks.fake_gpu.estimator import Estimator
from ncu_flops.hooks.fake_gpu.steering.stack import place_of
from ncu_flops.model.events.estimate import ScriptRaised
from ncu_flops.sandbox.bounds import bounds_of_this_process, cannot_set_aside
from ncu_flops.sandbox.guard import UnguardedProgram

# What the kernel answers to a write that an overlay cannot take, and to one that Landlock forbids.
_REFUSALS = {"overlay": (errno.EROFS, errno.EXDEV, errno.EOVERFLOW), "landlock": (errno.EACCES,)}
# For these, torch has no exception of their own.
_SIGNS = {
    "^Could not run '": "It calls an operator that only a real GPU can run.",
    "not compiled with CUDA|dummy base class|CUDA_HOME environment|^CUDA error: |No CUDA GPUs|Found no NVIDIA driver": (
        "It needs a real GPU, as CUDA graphs and extensions do."
    ),
    "its data is not allocated yet|Cannot access data pointer": "It reads the memory of a fake tensor, which has none.",
    "^Creating a new Tensor subclass|^Multiple dispatch failed": "It uses a subclass of Tensor that cannot be fake.",
}


class NeedsRealGpu(RuntimeError):
    """The script asks for something that the fake GPU cannot do. The text is a sentence that says what."""


def install(estimator: Estimator) -> None:
    """A traceback is of no use where the script is not at fault, so a line on the cause takes its place."""
    show, show_in_thread = sys.excepthook, threading.excepthook

    def report(error: BaseException, *, in_thread: bool) -> bool:
        cause = _cause(estimator, error)
        if cause and error.__traceback__:
            cause = f"{place_of(reversed(list(traceback.walk_tb(error.__traceback__))))}: {cause}"
        estimator.session.channel.send(ScriptRaised(cause, in_thread))
        return cause is not None

    def excepthook(kind: type[BaseException], error: BaseException, stack: TracebackType | None) -> None:
        if not report(error, in_thread=False):
            show(kind, error, stack)

    def thread_excepthook(details: Any) -> None:
        if details.exc_type is not SystemExit:
            report(details.exc_value, in_thread=True)
        show_in_thread(details)

    sys.excepthook, threading.excepthook = excepthook, thread_excepthook


def _cause(estimator: Estimator, error: BaseException | None) -> str | None:
    """The cause and the next step, if the script is not to blame."""
    while error:
        if lack := _lack_of_the_fake_gpu(estimator, error):
            return f"{lack} On a GPU, use: ncu-flops run"
        if deed := _refused_deed(error):
            return cannot_set_aside(deed)
        error = error.__cause__
    return None


def _lack_of_the_fake_gpu(estimator: Estimator, error: BaseException) -> str | None:
    if isinstance(error, NeedsRealGpu):
        return str(error)
    if isinstance(error, DynamicOutputShapeException):
        return f"The shape that {error.func} gives depends on data, which fake tensors do not have."
    if isinstance(error, UnsupportedOperatorException):
        return f"{error.func} cannot run on fake tensors."
    if any(frame.f_code.co_name == "create_symbolic_nested_int" for frame, _ in traceback.walk_tb(error.__traceback__)):
        return "It uses nested tensors, which cannot be fake."
    if lack := next((lack for sign, lack in _SIGNS.items() if re.search(sign, str(error))), None):
        return lack
    if estimator.assumptions.led_to(error, error.__traceback__):
        return "It checks a value that depends on data, which fake tensors do not have."
    return None


def _refused_deed(error: BaseException) -> str | None:
    if isinstance(error, UnguardedProgram):
        return str(error)
    bounds = bounds_of_this_process()
    # Native code gives the kernel's answer only as text.
    if bounds and bounds.means and any(os.strerror(code) in str(error) for code in _REFUSALS[bounds.means[0]]):
        return f"change a file ({error})"
    return None
