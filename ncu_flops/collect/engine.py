"""What every engine is given, and what it hands back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from ncu_flops.collect.messages import Messages
from ncu_flops.collect.process import StopCheck
from ncu_flops.collect.program import Program
from ncu_flops.collect.progress import Progress
from ncu_flops.collect.request import Request
from ncu_flops.collect.steps import StepCounter
from ncu_flops.model.checkup import Check
from ncu_flops.model.errors import MachineError, NcuFlopsError
from ncu_flops.model.launch import Report
from ncu_flops.model.run_notes import RunNotes

# The files in the folder that --keep names. Only some engines write a report.
REPORT_NAME = "report.ncu-rep"
RESULT_NAME = "result.json"


@dataclass(frozen=True)
class Run:
    """One program to profile."""

    program: Program
    request: Request
    progress: Progress
    # An empty folder, which is removed after the run.
    scratch: Path
    # The folder for the files that the user wants to keep.
    keep: Path | None
    should_stop: StopCheck


@dataclass(frozen=True)
class Gathered:
    """A run that fails may still have measured something, so it can have both a report and an error."""

    messages: Messages
    error: NcuFlopsError | None
    report: Report | None = None
    notes: RunNotes | None = None


class HeldByAnotherTool(MachineError):
    """Another profiler has taken this process, though the engine could count in a new one."""


class Engine(ABC):
    """An engine declares here what it can do, and no code outside the engines names one.

    Its `str` names it for the user, with its version where that is known.
    """

    # As in --engine. The time base of its results is this name with "_kernel_time".
    name: ClassVar[str]
    # The values of --level that it takes.
    levels: ClassVar[tuple[str, ...]]
    # The flags of `run` that it takes, of those that only some engines do.
    own_flags: ClassVar[frozenset[str]] = frozenset()
    # Whether it leaves a report of its own under --keep, and tells the source lines inside a kernel.
    writes_report: ClassVar[bool] = False
    # Whether it can count a call in the process that makes it. It then also counts faster where it sees operators.
    counts_here: ClassVar[bool] = False

    def __init__(self, reason: str = "") -> None:
        # Why it was taken, where the user did not name it. It follows the engine's name in a sentence.
        self.reason = reason

    @classmethod
    def refused_flag(cls, request: Request) -> str | None:
        """The first flag of the request that it cannot follow."""
        if request.level and request.level not in cls.levels:
            return f"--level {request.level}"
        return next((flag for flag in request.special_flags if flag.split()[0] not in cls.own_flags), None)

    @abstractmethod
    def checks(self) -> list[Check]:
        """What it needs of this machine, for `doctor`."""

    @abstractmethod
    def gather(self, run: Run) -> Gathered:
        """Runs the program, and ends whatever it leaves behind if it fails or is stopped."""

    def load_ahead(self) -> None:  # noqa: B027
        """Loads what `count_here` needs and starts no CUDA, so that processes forked from this one need not."""

    def learn_kernels(self) -> None:  # noqa: B027
        """Call it before CUDA starts. `count_here` then needs fewer passes for the kernels that have run before it."""

    def count_here(self, folder: str, request: Request) -> AbstractContextManager[None]:
        """Counts the regions that are entered in the block, and writes to the channel in `folder`.

        Raises `MachineError` before the block if this process cannot count.
        """
        raise NotImplementedError

    def gather_here(self, messages: Messages, request: Request) -> Gathered:
        """For what a process wrote inside `count_here`."""
        raise NotImplementedError

    def step_counter(
        self, types: Sequence[str], gpu_index: int | None, on_failure: Callable[[str], None]
    ) -> StepCounter:
        """For a meter. Only an engine that `counts_here` has one."""
        raise NotImplementedError
