"""The document of a result (docs/result.md), which feeds every table, picture and diff."""

from collections.abc import Iterable
from functools import reduce
from typing import Literal

from msgspec import Struct, field

from ncu_flops.model.benchmark import Sweep
from ncu_flops.model.launch import Gpu
from ncu_flops.model.peaks import Peaks
from ncu_flops.model.rows import Bound, Count, Figures, Group, Kernel, Operator, Region
from ncu_flops.model.settings import Settings
from ncu_flops.model.version import __version__
from ncu_flops.model.warnings import Code, ResultWarning

SCHEMA = 1
Kind = Literal["profile", "trace", "estimate", "benchmark"]
# The time bases. A benchmark's is the name of its timer, and a run's begins with the name of its engine.
REPORT_TIME, TRACE_TIME, ROOFLINE_TIME = "ncu_kernel_time", "trace_kernel_time", "roofline"
# A meter's is the whole time of each step.
STEP_TIME = "step_time"
# The type of a peak that several types make up.
MIXED = "mixed"


def kernel_time_base(settings: Settings) -> str:
    """Engines time kernels under unlike conditions. A result that names none was read from a report."""
    if settings.meter_every:
        return STEP_TIME
    return f"{settings.engine}_kernel_time" if settings.engine else REPORT_TIME


def engine_of(time_base: str) -> str | None:
    """The engine that gives times of this base, if one does."""
    engine, found, _ = time_base.rpartition("_kernel_time")
    return engine if found and time_base != TRACE_TIME else None


Cause = Literal[
    "tile_padding",
    "channel_padding",
    "causal_blocks",
    "emulated_type",
    "scalar_work",
    "less_work",
    "own_formula",
    "cuda_cores",
    "above_roofline",
    "tiny_kernels",
    "idle",
    "padding_tokens",
    "fp64_work",
    "unaligned",
    "unexplained",
]
HostKind = Literal["operator", "data_loader", "wait", "compile", "python"]
FindingKind = Literal["op", "region", "kernel", "total"]


class GpuModel(Struct, frozen=True):
    """What all the GPUs of a result agree on."""

    name: str | None = None
    compute_capability: str | None = None
    sm_count: Count | None = None


class Device(Struct, kw_only=True):
    file: str | None = None
    index: Count | None = None
    name: str | None
    compute_capability: str | None
    sm_count: Count | None
    # The peaks that the result's shares, roofline times and MFU rest on. Version 0.1.0 did not save them.
    peaks: Peaks | None = None

    @property
    def gpu(self) -> Gpu:
        return Gpu(self.index, self.name, self.compute_capability, self.sm_count)

    @property
    def model(self) -> GpuModel:
        return GpuModel(self.name, self.compute_capability, self.sm_count)


class Collective(Struct, kw_only=True):
    name: str
    file: str | None = None
    process: Count | None = None
    rank: Count | None = None
    calls: Count
    bytes: Count | None = None
    duration_ns: Count | None = None


class HostTime(Struct):
    """What the host did while the GPU had nothing to do."""

    kind: HostKind
    # The operator's.
    name: str | None
    duration_ns: Count


class Pace(Struct, kw_only=True):
    """Of the steps that ran unwatched before the profiled ones, without their warm-up and interruptions."""

    step_seconds: float
    timed_steps: Count
    shortest_seconds: float
    longest_seconds: float
    may_be_warming_up: bool
    # In one step, whether or not the GPU was idle meanwhile. Operators were timed in the profiled steps.
    host_times: list[HostTime]
    # The mean of the steps in which the host stayed so far ahead that the GPU never waited for it.
    busy_seconds: float | None = None


class Tokens(Struct):
    """Of the batches that a model was given with an attention mask."""

    total: Count
    padding: Count


class FindingDetails(Struct, omit_defaults=True):
    """The numbers in a finding's message. Each cause sets only its own."""

    sizes: dict[str, int] | None = None
    nearest: dict[str, int] | None = None
    products: int | None = None
    type: str | None = None
    block: list[int] | None = None
    roofline_ns: float | None = None
    # Where the evidence leaves several readings, those besides `nearest` or `block`.
    other_readings: list[dict[str, int]] | None = None
    other_blocks: list[list[int]] | None = None
    launches: Count | None = None
    # Of the step's time, or of the tokens.
    share: float | None = None
    host_times: list[HostTime] | None = None


class Finding(Struct, kw_only=True):
    cause: Cause
    kind: FindingKind = "op"
    name: str
    shapes: str | None = None
    phase: str | None = None
    file: str | None = None
    process: Count | None = None
    rank: Count | None = None
    ratio: float | None = None
    bound: Bound | None = None
    message: str
    gap_flops: int | None = None
    gap_share: float | None = None
    total_gap_share: float | None = None
    time_at_stake_ns: Count | None = None
    details: FindingDetails = field(default_factory=FindingDetails)


class PeakShares(Struct, kw_only=True):
    """MFU and HFU, and the peak that they are shares of."""

    peak_type: str | None = None
    peak_tflops: float | None = None
    peak_basis: str | None = None
    mfu: float | None = None
    mfu_at_least: float | None = None
    hfu: float | None = None
    hfu_at_least: float | None = None
    # Where the inputs would give a share above 1, what does not fit. That share is then unknown.
    impossible: str | None = None


class TimeShares(Struct):
    """Where a step's time went. They add up to 1."""

    # The MFU, or its lower bound.
    useful: float
    extra_work: float
    below_peak: float
    other_kernels: float
    # None where collectives were not timed. Their time is then part of `idle`.
    communication: float | None
    idle: float


class Utilization(PeakShares):
    """For a given step time."""

    step_seconds: float
    steps: Count
    gpus: Count
    # Of one step on one GPU. It is unknown where no kernel was timed.
    idle_seconds: float | None = None
    shares: TimeShares | None = None


class Step(PeakShares):
    """One step of a trace on one GPU. The five parts of its time add up to it."""

    name: str
    file: str | None
    process: Count | None
    rank: Count | None
    gpu: Count | None
    duration_ns: Count
    # Both are None on a GPU that is not NVIDIA's, where a kernel's name does not tell them apart.
    tensor_ns: Count | None
    other_ns: Count | None
    copy_ns: Count
    collective_ns: Count
    idle_ns: Count
    kernels: Count
    # Some kernels count as tensor work or as other work by their names alone.
    split_by_name: bool | None = None
    model_flops: Count | None = None
    flops: Count | None = None
    # The formulas that `model_flops` leaves out.
    extra_flops: Count | None = None
    shares: TimeShares | None = None
    # The longest few, which are parts of `idle_ns`.
    host_times: list[HostTime] = []


def classes_by_module(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """A document's `module_classes`, from pairs of a module's name and its class."""
    classes: dict[str, set[str]] = {}
    for module, name in pairs:
        classes.setdefault(module, set()).add(name)
    return {module: sorted(names) for module, names in classes.items()}


# The keys and list positions that lead to a value in the JSON.
JsonPath = tuple[str | int, ...]


class Document(Struct, kw_only=True):
    schema: int = SCHEMA
    # The version that wrote it. A file from before this field gets the version that migrates it.
    ncu_flops_version: str = __version__
    kind: Kind
    device: GpuModel = GpuModel()
    devices: list[Device]
    settings: Settings
    time_base: str
    steps: Count | None = None
    kernels: list[Kernel]
    ops: list[Operator]
    regions: list[Region]
    ranks: list[Group] = []
    # The class of each module, by its name. A name has several where unlike models gave it to their parts.
    module_classes: dict[str, list[str]] = {}
    collectives: list[Collective] = []
    step_times: list[Step] = []
    tokens: Tokens | None = None
    total: Figures
    findings: list[Finding] = []
    warnings: list[ResultWarning]
    pace: Pace | None = None
    utilization: Utilization | None = None
    bench: Sweep | None = None
    # What a saved result holds beyond these fields, such as a user's own notes. It is written back unchanged.
    foreign_fields: list[tuple[JsonPath, object]] = []

    @property
    def named_regions(self) -> list[Region]:
        """Those that the program named. Only they change what a gate or a diff looks at by default."""
        return [region for region in self.regions if not region.is_stage]

    @property
    def has_unlike_gpus(self) -> bool:
        return len({device.model for device in self.devices}) > 1

    @property
    def peaks(self) -> Peaks:
        """Those of one of its GPUs. There are none where it mixes unlike ones."""
        each = [device.peaks for device in self.devices if device.peaks]
        return Peaks() if self.has_unlike_gpus or not each else reduce(Peaks.completed_by, each)

    def has_warning(self, *codes: Code) -> bool:
        return any(warning.code in codes for warning in self.warnings)
