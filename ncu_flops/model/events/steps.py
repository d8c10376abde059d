"""What the hooks tell of a training loop's steps."""

from dataclasses import dataclass

from ncu_flops.model.events.base import Event


@dataclass(frozen=True)
class OptimizerStep(Event):
    pass


@dataclass(frozen=True)
class StepAdded(Event):
    """The steps that were asked for held an evaluation, so one more is profiled."""


@dataclass(frozen=True)
class StepNumbered(Event):
    """The number that a trainer's log gives to the first profiled step."""

    number: int
    trainer: str


@dataclass(frozen=True)
class TimedStep:
    duration_ns: int
    # How long the host was in the data loader, waited for the GPU and compiled, by the names of `HostKind`.
    host_ns: dict[str, int]
    has_evaluation: bool
    # How long the GPU still had to work when the host was at the step's end.
    lead_ns: int = 0


@dataclass(frozen=True)
class StepsTimed(Event):
    """The last steps of a process before the profiled ones, in their order. Nothing watched them."""

    steps: list[TimedStep]


@dataclass(frozen=True)
class SlowCall(Event):
    """A profiled call kept the host busy, apart from its launches."""

    name: str
    duration_ns: int
