"""The public class of a meter."""

import math
import sys
import warnings
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from numbers import Real
from typing import SupportsFloat

from msgspec import UNSET

from ncu_flops.api.meter.figures import StepFigures, document_of, figures_of
from ncu_flops.api.meter.measuring import Measuring
from ncu_flops.api.meter.records import MeasuredStep
from ncu_flops.api.result import Result
from ncu_flops.engines import choice
from ncu_flops.hooks.runtime.regions import checked_count
from ncu_flops.hooks.torch.capturing import is_capturing
from ncu_flops.model.errors import InputError, ProgramError
from ncu_flops.model.settings import Settings
from ncu_flops.model.work_types import LIKELIEST_FIRST, TENSOR_FLOAT_TYPES

# CUPTI takes up to 40 ms to start and stop for a step. That is then 0.4% of a loop whose steps take 100 ms.
DEFAULT_EVERY = 100
_ALL_TYPES = [name for name in LIKELIEST_FIRST if name in TENSOR_FLOAT_TYPES]


class Meter:
    """Gives the HFU and MFU of every Nth step of a running loop, with no launcher and no replay.

    Where it cannot count, it warns once and the loop goes on. docs/meter.md has the details.

    Args:
        types: The tensor types to count, such as `["bf16"]`; by default all.
        every: It measures the first step, and from there one step in so many.
        device: The index of the GPU to count, for a process that uses several.
        peak_tflops: The peak that HFU and MFU are shares of. By default each type has the GPU's dense peak.
        warmup: The number of steps that go before the first measured one.

    Attributes:
        last: The numbers of the latest measured step: `step`, `seconds`, `tensor_flops`, `tensor_flops_at_least`,
            `is_whole`, `tflops`, `hfu`, `mfu`, `ratio`, `model_tflops` and `tensor_activity_estimate`. It always
            exists, and what is not known in it is None.

    Raises:
        InputError: An argument has no such value.

    Example:
        with ncu_flops.Meter() as meter:
            for batch in batches:
                with meter.step():
                    train(batch)
                print(meter.last.hfu, meter.last.mfu)
    """

    def __init__(
        self,
        types: Iterable[str] | None = None,
        every: int = DEFAULT_EVERY,
        *,
        device: int | None = None,
        peak_tflops: float | None = None,
        warmup: int = 0,
    ) -> None:
        _check_numbers(every, warmup, device, peak_tflops)
        named = None if types is None else _checked_types(types)
        self._every, self._warmup, engine = every, warmup, choice.in_process_engine()
        self._settings = Settings(
            engine=engine.name, level="tensor", types=named, meter_every=every, peak_tflops=peak_tflops or UNSET
        )
        self._failures: list[str] = []
        self._counter = engine.step_counter(named or _ALL_TYPES, device, partial(_report_failure, self._failures))
        # A meter that is dropped with no `close`, as in a notebook, must not keep the counters from the next one.
        weakref.finalize(self, self._counter.close)
        self._measuring = Measuring(self._counter)
        self._clock = self._measuring.clock
        self._steps, self._next_due = 0, warmup + 1
        self._is_in_step = self._has_waited_for_gpu = False
        # The different values of `flops=` since the last measured step, as far as two.
        self._formulas: set[object] = set()
        self._warned: set[str] = set()
        self.last = StepFigures()

    def __enter__(self) -> "Meter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Gives the GPU's counters back, for other tools. `last` and `result` stay. Leaving `with` calls this."""
        self._clock.drop()
        self._counter.close()

    def pause(self) -> None:
        """Leaves the time until the next step out of the loop's time. Call it before an evaluation or a checkpoint."""
        if not self._is_in_step and not is_capturing():
            self._clock.pause()

    @contextmanager
    def step(self, flops: SupportsFloat | None = None) -> Iterator[None]:
        """Marks one step of the loop. A step that raises is not recorded, and one inside another is part of that.

        Args:
            flops: The step's FLOPs on this GPU by your own formula. By default PyTorch's formulas give them.

        Raises:
            ValueError: In a measured step, `flops` is not a number from 0 to 2**63.
        """
        if self._is_in_step:
            yield
            return
        self._steps += 1
        self._is_in_step = True
        try:
            # Reading a tensor would wait for the GPU.
            if len(self._formulas) < 2:
                self._formulas.add(flops if isinstance(flops, Real | None) else self._steps)
            self._clock.enter()
            if self._steps >= self._next_due and self._can_measure_now():
                yield from self._measure(checked_count("flops", flops))
            else:
                # The first step is no guide to the loop's pace.
                if not self._clock.is_running and self._steps > 1 and not is_capturing():
                    self._counter.find_gpu(_gpu_of_this_rank())
                    self._clock.start()
                yield
            self._clock.leave()
        except BaseException:
            self._clock.drop()
            raise
        finally:
            self._is_in_step = False

    def result(self) -> Result:
        """Returns a `Result` with a region for each measured step, whose MFU and HFU leave the warm-up out.

        Raises:
            ProgramError: No step has been measured yet.
        """
        if not self._measuring.steps:
            raise ProgramError("the meter has measured no step. Put the loop's GPU work inside `with meter.step():`.")
        return Result(document_of(self._measuring.steps, self._settings, next(iter(self._failures), None)))

    def _can_measure_now(self) -> bool:
        if is_capturing():
            return False
        # The first step may be the first to use the GPU.
        has_waited, self._has_waited_for_gpu = self._has_waited_for_gpu, True
        return self._counter.find_gpu(_gpu_of_this_rank()) or has_waited

    def _measure(self, declared: int | None) -> Iterator[None]:
        with self._measuring.step(self._steps, declared, formulas_differ=len(self._formulas) > 1):
            yield
        self._formulas.clear()
        step = self._measuring.steps[-1]
        # The next step follows up a doubt at once, with other counters.
        if step.has_total or not step.counts.metrics:
            self._next_due = self._steps + self._every - (self._steps - self._warmup - 1) % self._every
        self.last, impossible = figures_of(step, self._settings)
        if impossible:
            self._warn_once("impossible", f"gives no share above 100%. {impossible}")
        self._warn_of_gaps(step)

    def _warn_of_gaps(self, step: MeasuredStep) -> None:
        types = self._settings.types
        others = [name.removeprefix("tensor_") for name in step.counted if not self._settings.asks_for(name)]
        if types and self.last.tensor_flops == 0 and step.formula != 0:
            advice = "If the step uses other types, leave types= out."
            self._warn_once("types", f"saw no tensor work in {', '.join(types)}. {advice}")
        elif others:
            self._warn_once(
                "types", f"saw work in {', '.join(others)}, which types= leaves out. Leave types= out for an HFU."
            )
        if step.declared is None and self._measuring.lacks_formulas:
            advice = "Pass the step's FLOPs as flops=."
            self._warn_once("formula", f"has no formula for the MFU, because a step ran {step.unseen}. {advice}")

    def _warn_once(self, subject: str, message: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            _warn(f"ncu_flops.Meter {message}")


def _gpu_of_this_rank() -> int | None:
    """A rank trains on one GPU, and often has touched the first one too."""
    cuda, job = sys.modules.get("torch.cuda"), sys.modules.get("torch.distributed")
    is_rank = job and job.is_available() and job.is_initialized() and job.get_world_size() > 1
    return int(cuda.current_device()) if is_rank and cuda and cuda.is_initialized() else None


def _report_failure(failures: list[str], cause: str) -> None:
    failures.append(f"ncu_flops.Meter cannot count, because {cause}".replace("\n", " "))
    _warn(failures[-1])


def _warn(message: str) -> None:
    # No line of the user's program is at fault, and a line of ours would only confuse.
    warnings.warn_explicit(message, UserWarning, "ncu_flops", 0)


def _checked_types(types: Iterable[str]) -> list[str]:
    names = [str(name).strip().lower() for name in (types.split(",") if isinstance(types, str) else types)]
    if not names or not set(names) <= set(_ALL_TYPES):
        raise InputError(f"types= takes some of {', '.join(_ALL_TYPES)}, or None for all; got {types!r}.")
    return list(dict.fromkeys(names))


def _check_numbers(every: object, warmup: object, device: object, peak_tflops: object) -> None:
    if not isinstance(every, int) or every < 1:
        raise InputError(f"every= takes a whole number of steps from 1 on; got {every!r}.")
    if not isinstance(warmup, int) or warmup < 0:
        raise InputError(f"warmup= takes a whole number of steps from 0 on; got {warmup!r}.")
    if device is not None and (not isinstance(device, int) or device < 0):
        raise InputError(f"device= takes the index of a GPU, such as 0; got {device!r}.")
    if peak_tflops is not None and not (isinstance(peak_tflops, int | float) and 0 < peak_tflops < math.inf):
        raise InputError(f"peak_tflops= takes a number above 0; got {peak_tflops!r}.")
