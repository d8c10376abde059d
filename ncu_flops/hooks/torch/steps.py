"""Counts optimizer steps, and for `--step` ends the program after the last that is profiled."""

import os
import signal
import sys
import traceback
from contextlib import suppress
from functools import wraps
from types import ModuleType
from typing import Any

from ncu_flops.hooks.needs import STEPS
from ncu_flops.hooks.runtime.imports import wrap_attribute
from ncu_flops.hooks.runtime.session import Session
from ncu_flops.hooks.torch.optimizer_rounds import Rounds
from ncu_flops.hooks.torch.step_window import StepWindow
from ncu_flops.model.events.steps import OptimizerStep


def install(session: Session, torch: ModuleType) -> None:
    from torch.optim.optimizer import register_optimizer_step_post_hook

    rounds = Rounds()
    window = StepWindow(session, session.options.step) if session.options.step else None

    def count_step(optimizer: Any) -> bool:
        """Returns whether the steps that were to be profiled have ended."""
        # A subclass's `super().step()`, or an optimizer that another one wraps, is only a part of the step.
        if _open_steps() > 1 or not (ended := rounds.note_step(optimizer)):
            return False
        for _ in range(ended):
            session.channel.send(OptimizerStep())
            if session.switch.is_on:
                session.channel.add_span("step", "", **session.calls.position())
        if has_ended := window is not None and window.end_steps(optimizer, ended):
            session.abandon_regions()
        return has_ended

    def noting_the_optimizer(initialize: Any) -> Any:
        @wraps(initialize)
        def __init__(optimizer: Any, *args: Any, **kwargs: Any) -> None:
            initialize(optimizer, *args, **kwargs)
            if not torch.compiler.is_dynamo_compiling():
                session.faults.attempt(lambda: rounds.add(optimizer), None, doing="counting a step", loss=STEPS.loss)

        return __init__

    def end_step(optimizer: Any) -> None:
        if session.faults.attempt(lambda: count_step(optimizer), False, doing="counting a step", loss=STEPS.loss):
            _end_program(session, torch)

    def after_step(optimizer: Any, *_: Any) -> None:
        # Compiled code is interrupted only for --step. The step is over, so that break cuts no fusion short.
        if window or not torch.compiler.is_dynamo_compiling():
            torch._dynamo.disable(end_step)(optimizer)

    register_optimizer_step_post_hook(after_step)
    wrap_attribute(torch, "optim.Optimizer.__init__", noting_the_optimizer)


def _open_steps() -> int:
    """How many calls of an optimizer's `step` the caller is inside. Unlike a counter, the stack survives exceptions."""
    codes = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
    return sum(code.co_name == "wrapper" and code.co_filename.endswith("optim/optimizer.py") for code in codes)


def _end_program(session: Session, torch: ModuleType) -> None:
    """End it at once, since its own clean-up might save a checkpoint of two steps over a good one."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    session.finish()
    # A data loader's handler would raise an error about its dead workers. Only the main thread runs or sets one.
    with suppress(ValueError):
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for worker in torch.multiprocessing.active_children():
        worker.kill()
    for stream in (sys.stdout, sys.stderr):
        # The program may have closed or replaced it.
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()
    os._exit(0)
