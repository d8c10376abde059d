"""A training loop's time for a step, from the steps that ran unwatched before the profiled ones."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean, median_low
from typing import get_args

from ncu_flops.model.document import HostKind, HostTime, Pace
from ncu_flops.model.events.steps import TimedStep
from ncu_flops.model.run_notes import RunNotes

# A step at the start that is this much slower than the later ones was still warming up.
_WARMING = 1.05
# A rare step that is this much slower than the usual one held something else, such as a checkpoint.
_INTERRUPTED, _RARE = 1.5, 3
_MOST_OPERATORS = 3
# The driver holds the host back at about 1,000 queued launches.
_NEARLY_FULL_QUEUE = 800


def pace_of(notes: RunNotes, profiled_steps: int, launches: int) -> Pace | None:
    """Ranks wait for each other, so any of them has the job's pace. The host's times are the mean of theirs."""
    if not (usual := [_usual(each.steps) for each in notes.timed_steps]):
        return None
    steps = [step for own in usual for step in own]
    durations = [step.duration_ns for step in max(usual, key=len)]
    spent = [
        HostTime(kind, None, round(fmean(step.host_ns.get(kind, 0) for step in steps))) for kind in get_args(HostKind)
    ]
    slow = Counter[str]()
    for call in notes.slow_calls:
        slow[call.name] += call.duration_ns // (profiled_steps * len(usual))
    spent += [HostTime("operator", *each) for each in slow.most_common(_MOST_OPERATORS)]
    launches_a_step = launches / (profiled_steps * len(usual))
    busy = [step.duration_ns for step in steps if _was_host_ahead(step, launches_a_step)]
    return Pace(
        step_seconds=fmean(durations) / 1e9,
        timed_steps=len(durations),
        shortest_seconds=min(durations) / 1e9,
        longest_seconds=max(durations) / 1e9,
        may_be_warming_up=len(durations) == 1 or all(step.host_ns.get("compile") for step in steps),
        host_times=[each for each in spent if each.duration_ns],
        busy_seconds=fmean(busy) / 1e9 if busy else None,
    )


def _was_host_ahead(step: TimedStep, launches: float) -> bool:
    """By the whole step, or by as much of it as the driver allows."""
    enough_ns = step.duration_ns * _NEARLY_FULL_QUEUE / max(launches, _NEARLY_FULL_QUEUE)
    return step.lead_ns > enough_ns and not step.host_ns.get("wait")


def _usual(steps: Sequence[TimedStep]) -> list[TimedStep]:
    kept = [step for step in steps if not step.has_evaluation] or list(steps)
    while kept[1:] and _without_loading(kept[0]) > _WARMING * median_low(map(_without_loading, kept[1:])):
        del kept[0]
    most = _INTERRUPTED * median_low(step.duration_ns for step in kept)
    plain = [step for step in kept if _without_loading(step) <= most]
    return plain if len(kept) - len(plain) <= max(len(kept) // _RARE, 1) else kept


def _without_loading(step: TimedStep) -> int:
    """A data loader that stalls every few steps is part of the loop's pace."""
    return step.duration_ns - step.host_ns.get("data_loader", 0)
