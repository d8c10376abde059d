"""Makes one report of what the processes of a program have written to the channel."""

from functools import cached_property

from ncu_flops.collect.messages import Messages
from ncu_flops.collect.request import Request
from ncu_flops.engines.cupti.inside.events import CountersRefused, CountingFault
from ncu_flops.engines.cupti.inside.library import SHARED_GPU
from ncu_flops.engines.cupti.launches import Range, launches_of, ranges_of
from ncu_flops.model.counters import COUNTER_METRICS
from ncu_flops.model.errors import MachineError
from ncu_flops.model.launch import Report
from ncu_flops.model.run_notes import RunNotes
from ncu_flops.model.settings import Settings
from ncu_flops.model.warnings import ResultWarning


class Gathering:
    def __init__(self, messages: Messages, request: Request) -> None:
        self.messages, self.request = messages, request
        self.faults = messages.events_of(CountingFault)

    @cached_property
    def _ranges(self) -> list[Range]:
        return ranges_of(self.messages)

    @property
    def failure(self) -> MachineError | None:
        """What ended the counting in a process that had work to count."""
        return next((MachineError(fault.message) for fault in self.faults if fault.is_fatal), None)

    @property
    def has_counts(self) -> bool:
        return any(each.metrics or (each.kernels and self._level == "time") for each in self._ranges)

    @property
    def refusal(self) -> MachineError | None:
        """Why a run that was to count has only times."""
        if not self._refusals:
            return None
        if not self.has_counts:
            return MachineError(self._refusals[0])
        return MachineError(
            "the counters were refused, and the warning not_counted says why.\n"
            "The result has times and formulas, and no hardware FLOPs. --level time asks for only those."
        )

    @cached_property
    def _refusals(self) -> list[str]:
        return [event.message for event in self.messages.events_of(CountersRefused)]

    @cached_property
    def _level(self) -> str:
        is_refused = self._refusals and not any(each.metrics for each in self._ranges)
        return "time" if is_refused else self.request.level or "counters"

    def report_and_notes(self, command: list[str] | None, scope: str) -> tuple[Report, RunNotes]:
        settings = Settings(
            engine="cupti",
            level=self._level,
            passes=max(each.passes for each in self._ranges),
            clock_control="none",
            cache_control="none",
        )
        notes = self.request.notes(command, scope, self.messages, settings)
        working = {each.opened.process for each in self._ranges}
        notes.spans = {process: spans for process, spans in notes.spans.items() if process in working}
        # The regions of a process that could not watch its launches show that it had work.
        faults = [fault for fault in self.faults if fault.process in working or self.messages.spans.get(fault.process)]
        if any(fault.process not in working for fault in faults):
            notes.stopped_because = "one of its processes could not be counted"
        messages = dict.fromkeys([*self._refusals, *(fault.message for fault in faults)])
        notes.warnings += [ResultWarning("not_counted", _as_sentences(text)) for text in messages]
        launches = launches_of(self._ranges)
        # Unlike the counters of the SMs, those of the memory do not tell one process from another.
        crowded = {fault.process for fault in self.faults if fault.cause == SHARED_GPU}
        for launch in launches:
            for metric in COUNTER_METRICS if launch.process in crowded else ():
                launch.metrics.pop(metric, None)
        return Report(launches), notes


def _as_sentences(error: str) -> str:
    return error[0].upper() + error[1:].replace("\n", " ")
