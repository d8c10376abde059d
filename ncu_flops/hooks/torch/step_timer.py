"""Times the steps that come before the profiled ones, with our hooks out of their way.

Each step's end is an event on the GPU's own timeline. Nothing waits for it, so the host keeps its lead.
"""

import gc
import time
from collections import deque
from contextlib import ExitStack
from itertools import pairwise
from typing import Any, NamedTuple

import torch

from ncu_flops.hooks.runtime.imports import wrap_attribute
from ncu_flops.hooks.runtime.session import Session
from ncu_flops.hooks.torch.capturing import is_capturing
from ncu_flops.model.events.steps import StepsTimed, TimedStep

_MOST_STEPS = 20


class _End(NamedTuple):
    # It is None in a process that has not used a GPU through torch.
    event: Any
    host_ns: int
    # The rest is of the steps that end here.
    steps: int
    spent_ns: dict[str, int]
    has_evaluation: bool


class StepTimer:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._ends: deque[_End] = deque(maxlen=_MOST_STEPS + 1)
        self._unwatched = ExitStack()
        self._can_time = True

    def end_step(self, optimizer: Any, steps: int, *, has_evaluation: bool, is_last: bool) -> None:
        """The first step only starts the clock, since it holds the set-up. The profiled steps follow the last."""
        # Only the thread that is watched can stop that, and a step that is captured does not run.
        self._can_time &= torch._C._current_graph_task_id() < 0 and not is_capturing()
        if self._can_time and self._session.recorder and (self._ends or not is_last):
            if not self._ends:
                self._step_aside()
            spent = self._session.host_clock.take()
            self._ends.append(_End(_mark(optimizer), time.perf_counter_ns(), steps, spent, has_evaluation))

    def watch_again(self) -> None:
        self._unwatched.close()

    def report(self) -> None:
        if self._can_time and len(self._ends) > 1:
            last = self._ends[-1]
            reached_ns = _wait_for(last)
            self._session.channel.send(StepsTimed([_timed(*pair, last, reached_ns) for pair in pairwise(self._ends)]))
        if self._session.recorder:
            clock = self._session.host_clock
            clock.is_on = True
            gc.callbacks.append(lambda phase, _: clock.begin("overhead") if phase == "start" else clock.end())

    def _step_aside(self) -> None:
        self._session.host_clock.is_on = True
        self._unwatched.enter_context(self._session.unwatched())


def time_data_loaders(session: Session) -> None:
    wrap_attribute(
        torch.utils.data.dataloader, "_BaseDataLoaderIter.__next__", session.host_clock.spending("data_loader")
    )


def _mark(optimizer: Any) -> Any:
    if not torch.cuda.is_initialized():
        return None
    tensors = (tensor for group in optimizer.param_groups for tensor in group["params"][:1])
    stream = torch.cuda.current_stream(next((each.device for each in tensors if each.is_cuda), None))
    return stream.record_event(torch.cuda.Event(enable_timing=True))


def _wait_for(end: _End) -> int | None:
    """The host's time at which the GPU comes to it. None if it is there already, so that no lead matters."""
    if end.event is None or end.event.query():
        return None
    end.event.synchronize()
    return time.perf_counter_ns()


def _timed(start: _End, end: _End, last: _End, reached_ns: int | None) -> TimedStep:
    """`reached_ns` is the host's time at which the GPU came to `last`."""
    nanoseconds, lead_ns = end.host_ns - start.host_ns, 0
    if start.event is not None and end.event is not None:
        nanoseconds = _between(start, end)
        lead_ns = max(reached_ns - _between(end, last) - end.host_ns, 0) if reached_ns else 0
    spent = {activity: each // end.steps for activity, each in end.spent_ns.items() if activity != "overhead"}
    return TimedStep(nanoseconds // end.steps, spent, end.has_evaluation, lead_ns)


def _between(start: _End, end: _End) -> int:
    start.event.synchronize()
    end.event.synchronize()
    return round(float(start.event.elapsed_time(end.event)) * 1e6)
