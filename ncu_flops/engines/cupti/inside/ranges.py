"""Measures the launches on a process's GPU: with the counters or, without them, by their times alone."""

import os
from collections.abc import Callable
from functools import partial

from ncu_flops.cuda import driver
from ncu_flops.engines.cupti.inside import idle
from ncu_flops.engines.cupti.inside.callbacks import DriverLaunch
from ncu_flops.engines.cupti.inside.code_book import CodeBook, joined
from ncu_flops.engines.cupti.inside.counters import Device, current_device
from ncu_flops.engines.cupti.inside.events import CountersRefused, RangeRead
from ncu_flops.engines.cupti.inside.library import SHARED_GPU, CuptiError
from ncu_flops.engines.cupti.inside.passes import Passes
from ncu_flops.engines.cupti.inside.repeater import Making
from ncu_flops.engines.cupti.inside.timings import Timings
from ncu_flops.engines.cupti.inside.ways import Ways
from ncu_flops.hooks.runtime.channel import Channel
from ncu_flops.hooks.runtime.environment import Counting
from ncu_flops.model.launch import Gpu, KernelCode, KernelRun

# Most calls launch no more kernels than this, so the next one still fits the batch.
_USUAL_KERNELS = 3
_SHARED_GPU = (
    "another process used this GPU at the same time, so the DRAM bytes are unknown and the times may be too long. "
    "The FLOPs are this process's alone.\nFor the rest, give it a GPU of its own."
)


class Ranges:
    """It has no lock of its own, and its caller must hold one."""

    def __init__(
        self,
        counting: Counting,
        code_book: CodeBook,
        channel: Channel,
        report_fault: Callable[[str, str], None],
        room: int,
    ) -> None:
        self._code_book, self._channel, self._report_fault = code_book, channel, report_fault
        self.uses_counters, self._can_fall_back = counting.uses_counters, counting.times_if_refused
        self.ways = Ways(counting, code_book, channel)
        self._room = room
        self.gpu: Gpu | None = None
        self.context: int | None = None
        self._device: Device | None = None
        self._passes: Passes | None = None
        self._timings: Timings | None = None

    @property
    def is_batch_full(self) -> bool:
        return self._passes is not None and self._passes.ranges_in_this_pass > self._room - _USUAL_KERNELS

    def settle_in(self, context: int) -> None:
        """It must be the current context."""
        self.gpu, self._device, self.context = driver.current_gpu(), None, context

    def begin(self, number: int, launch: DriverLaunch, making: Making | None, *, is_listed: bool) -> bool:
        """Returns whether CUPTI replays the kernel."""
        if self.uses_counters:
            try:
                return self._begin_counting(number, launch, making)
            except CuptiError as error:
                if not self._can_fall_back:
                    raise
                self._channel.send(CountersRefused(str(error)))
                self.uses_counters = False
                self.release()
        if is_listed and self.gpu:
            self._timings = self._timings or Timings(launch.context)
            code = self._code_book.of_launch(launch, self.gpu, None) if launch.symbol else None
            self._timings.begin_range(launch, partial(self._report, number, code, is_graph=not launch.symbol))
        return False

    def end(self) -> None:
        if self._measuring:
            self._measuring.end_range()

    def read(self) -> None:
        if self._measuring:
            self._measuring.read()

    def tend(self) -> None:
        """Passes the counters on when another process has waited for them, and reads what has long been unread."""
        if self._passes and self._passes.turn.is_over():
            self.release()
        elif self._measuring and self._measuring.is_read_overdue:
            self._measuring.read()

    def release(self, *, for_a_moment: bool = False) -> None:
        timings, self._timings = self._timings, None
        if timings:
            timings.read()
        if (passes := self._passes) is None:
            return
        is_shared = passes.turn.is_gpu_shared()
        if is_shared:
            self._report_fault(SHARED_GPU, _SHARED_GPU)
        if for_a_moment and not is_shared:
            passes.read()
            self._passes = None
            idle.keep(passes)
        else:
            self._passes = None
            passes.close()

    @property
    def _measuring(self) -> Passes | Timings | None:
        return self._passes or self._timings

    def _begin_counting(self, number: int, launch: DriverLaunch, making: Making | None) -> bool:
        device = self._device = self._device or current_device()
        if self._passes is None:
            if (kept := idle.take()) and kept.device != device:
                kept.close()
            self._passes = kept if kept and kept.device == device else Passes(device, self._room)
        way, code = self.ways.choose(number, launch, making, device, self._passes.way)
        self._passes.begin_range(way, launch, partial(self._report, number, code, is_graph=not launch.symbol))
        # A result has counts or it has none.
        self._can_fall_back = False
        return way.kind == "replay"

    def _report(
        self,
        number: int,
        code: KernelCode | None,
        metrics: dict[str, float],
        kernels: list[KernelRun],
        *,
        is_graph: bool,
    ) -> None:
        if is_graph and self.gpu:
            code = joined(self._code_book.of_name(name, self.gpu) for name in {each.name for each in kernels})
        self._channel.send(RangeRead(os.getpid(), number, metrics, kernels, code))
