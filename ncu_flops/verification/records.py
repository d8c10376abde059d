"""What the command hands to its worker, and the evidence that comes back. It holds no judgement."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from ncu_flops.collect.request import Request
from ncu_flops.model.document import Document
from ncu_flops.model.launch import Gpu
from ncu_flops.model.peaks import Peaks

Side = Literal["solution", "reference"]
# The calls whose outputs are compared, in their order. The timing comes between `equal` and `late`.
CallKind = Literal["fresh", "equal", "late", "after", "counted"]
# The two calls that are counted: one on new data, and one on that data again.
Count = Literal["new_data", "equal_data"]
# Whose fault it is if a process ends in a step. The setting is the problem's file and the machine.
Blame = Literal["model", "engine", "setting"]
COUNT_REQUEST = Request(scope="regions", label_operators=True)
# It ends each saved record, so that one which a crash has cut short is passed over. JSON holds no bare tab.
_WHOLE = b"\t"


class Options(Struct, frozen=True):
    precision: str = "fp32"
    allow: tuple[str, ...] = ()
    seed: int = 42
    trials: int = 3
    device: str | None = None
    timeout: float = 300
    peaks: Peaks | None = None


class Case(Struct, frozen=True):
    problem: str
    solution: str
    folder: str
    # For the inputs after the timing. A solution cannot have seen them in an earlier run.
    random_seeds: tuple[int, int, int]

    def folder_of(self, side: Side) -> Path:
        return Path(self.folder, side)

    def outputs_of_call(self, number: int) -> Path:
        return Path(self.folder, "outputs", f"{number}.pt")


class Job(Struct):
    cases: list[Case]
    options: Options
    # The type of device whose work the engine can count.
    counts_on: str


class Called(Struct):
    """One call. The reference's record also says how the solution's outputs of the same call compare with its own."""

    kind: CallKind
    # Names such as "input 0", "parameter fc.weight" and "buffer norm.running_mean".
    changed: list[str] = []
    # What it returned in place of a real tensor.
    unreal: str | None = None
    # Its outputs still changed after the caller's stream was done.
    wrote_late: bool = False
    mismatch: str | None = None
    # The outputs match only because all the reference's values are within the tolerance of 0.
    matches_vacuously: bool = False
    is_thinned: bool = False


class Observed(Struct):
    """What one process saw of one model. It is saved at every step, so that a crash loses none of it."""

    doing: str = "starting"
    blame: Blame = "setting"
    error: str | None = None
    # The exit status that the command ends with, where the error is not the solution's.
    error_status: int = 1
    is_loaded: bool = False
    is_done: bool = False
    device: str | None = None
    gpu: Gpu | None = None
    cache_bytes: int = 0
    buffers: list[str] = []
    calls: list[Called] = []
    # Equal inputs give it other outputs.
    has_state: bool = False
    # For each timed call, its ms on the caller's stream, and the ms for which other streams went on.
    samples: list[tuple[float, float]] = []
    # The timer's functions that it has replaced.
    replaced: list[str] = []
    why_uncounted: str | None = None

    def save(self, folder: Path) -> None:
        """It adds a line, since replacing a file waits for the disk."""
        with (folder / "observed.jsonl").open("ab") as file:
            file.write(b"\n" + msgspec.json.encode(self) + _WHOLE)

    @classmethod
    def load(cls, folder: Path) -> "Observed | None":
        """None if the process never began."""
        try:
            written = (folder / "observed.jsonl").read_bytes()
            return msgspec.json.decode(written.rpartition(_WHOLE)[0].rpartition(b"\n")[2], type=cls)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError:
            return cls(blame="model", error="the record of its run was overwritten")


@dataclass(frozen=True)
class Counted:
    """One call under the counters. With neither field, it launched no kernel."""

    document: Document | None = None
    why_unknown: str | None = None


@dataclass(frozen=True)
class Evidence:
    solution: Observed
    reference: Observed
    on_new_data: Counted
    on_equal_data: Counted
    of_reference: Counted
