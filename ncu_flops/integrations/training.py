"""A meter for a trainer, which tells of a step's start and of its end in separate calls."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import SupportsFloat

from ncu_flops.api.meter.figures import StepFigures
from ncu_flops.api.meter.meter import DEFAULT_EVERY, Meter
from ncu_flops.api.result import Result
from ncu_flops.hooks.runtime.regions import checked_count
from ncu_flops.model.errors import ProgramError

LOGGED = ("hfu", "mfu", "tflops", "model_tflops", "tensor_activity_estimate")


class TrainingMeter:
    """Logs `hfu`, `mfu`, `tflops` and `model_tflops` through the trainer's own loggers.

    A step is one step of the optimizer, with all of its accumulated batches. Evaluation and checkpoints are left out.

    Args:
        flops: The FLOPs of one such step on this GPU, by your own formula. By default PyTorch's formulas give them.
        every: The number of steps from one measured step to the next.
        warmup: The number of steps before the first measured one.
        types: The tensor types to count; by default all.
        peak_tflops: The peak that HFU and MFU are shares of. By default each type has the GPU's dense peak.

    Raises:
        InputError: An argument has no such value.
        ValueError: `flops` is not a number from 0 to 2**63.
    """

    def __init__(
        self,
        *,
        flops: SupportsFloat | None = None,
        every: int = DEFAULT_EVERY,
        warmup: int = 4,
        types: Iterable[str] | None = None,
        peak_tflops: float | None = None,
    ) -> None:
        self._flops = checked_count("flops", flops)
        types = types if types is None or isinstance(types, str) else list(types)
        self._new_meter: Callable[..., Meter] = partial(Meter, types, every, warmup=warmup, peak_tflops=peak_tflops)
        # A wrong argument is told at once. The meter itself comes later, since a trainer may pickle its callbacks.
        self._new_meter()
        self._meter: Meter | None = None
        self._step: AbstractContextManager[None] | None = None
        self._begins_epoch = True

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_meter": None, "_step": None}

    def result(self) -> Result:
        """Returns the `Result` of this rank's measured steps in the latest training run.

        Raises:
            ProgramError: No step has been measured yet.
        """
        if self._meter is None:
            raise ProgramError("the callback has measured no step. Give it to the trainer, and train first.")
        return self._meter.result()

    def _start(self, gpu_index: int | None) -> None:
        self._stop()
        self._meter = self._new_meter(device=gpu_index)

    def _stop(self) -> None:
        self._drop_step()
        if self._meter:
            self._meter.close()

    def _begin_step(self) -> None:
        self._drop_step()
        if self._meter:
            self._step = self._meter.step(self._flops)
            self._step.__enter__()

    def _end_step(self, *, ends_epoch: bool) -> StepFigures | None:
        """Its figures, if it was measured. An epoch's last step may be short, so it counts only if it is alone."""
        if ends_epoch and not self._begins_epoch:
            self._drop_step()
        self._begins_epoch = ends_epoch
        step, self._step = self._step, None
        if not (step and self._meter):
            return None
        before = self._meter.last
        step.__exit__(None, None, None)
        return None if self._meter.last is before else self._meter.last

    def _pause(self) -> None:
        self._drop_step()
        if self._meter:
            self._meter.pause()

    def _drop_step(self) -> None:
        """A step that an evaluation or an error has cut short is not recorded."""
        step, self._step = self._step, None
        if step:
            step.__exit__(GeneratorExit, GeneratorExit(), None)


def logged_values(steps: Sequence[StepFigures]) -> dict[str, float]:
    """The figures that are known, as means over the steps' time."""
    values = {}
    for name in LOGGED:
        known = [(value, step.seconds) for step in steps if (value := getattr(step, name)) is not None and step.seconds]
        if known:
            values[name] = sum(value * seconds for value, seconds in known) / sum(seconds for _, seconds in known)
    return values
