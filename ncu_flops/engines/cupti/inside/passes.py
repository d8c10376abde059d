"""Keeps the counters going for any number of launches, each in its own pass, and reports what they measured."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, NamedTuple

from ncu_flops.cuda import driver
from ncu_flops.engines.cupti.inside.callbacks import DriverLaunch
from ncu_flops.engines.cupti.inside.counters import CounterSession, Device
from ncu_flops.engines.cupti.inside.groups import DURATION, Group, scalar_metrics, tensor_metrics
from ncu_flops.engines.cupti.inside.kernel_log import KernelLog
from ncu_flops.engines.cupti.inside.library import CuptiError
from ncu_flops.engines.cupti.inside.turns import Turn
from ncu_flops.model.launch import KernelRun

# How many ranges each pass holds before they must be read. A batch costs 45 ms, and 0.25 ms for each place, used or
# not. So the larger one suits a program, and the smaller one a single call.
ROOM, ROOM_FOR_A_CALL = 80, 32
# What has not been read is lost if the process is killed.
LONGEST_UNREAD_SECONDS = 1.0
_PASS_NUMBERS = {"tensor": 0, "replay": 0, "scalar": 1}
# Takes a range's metrics and its kernels.
Report = Callable[[dict[str, float], list[KernelRun]], None]


class Way(NamedTuple):
    """How a launch is counted."""

    # Only the tensor pass has times and DRAM bytes. In a replay, CUPTI runs the kernel once for each pass.
    kind: Literal["tensor", "scalar", "replay"]
    # The session's tensor counters. Only those of a replay can take several passes.
    group: Group
    has_scalar_pass: bool

    @property
    def setup(self) -> tuple[bool, Group, bool]:
        """Ways with the same setup share a session."""
        return self.kind == "replay", self.group, self.has_scalar_pass


class _Unread(NamedTuple):
    kind: str
    name: str
    report: Report
    # For a range in which no kernel is logged.
    kernel: KernelRun | None


class Passes:
    """It holds the counters of one device from its creation until `close`."""

    def __init__(self, device: Device, room: int) -> None:
        self.device, self._room = device, room
        self.turn = Turn(driver.uuid_of(device.gpu))
        # That of the latest launch, for as long as its session lasts.
        self.way: Way | None = None
        self._session: CounterSession | None = None
        self._kernels = KernelLog()
        self._unread: list[_Unread] = []
        self._unread_since = 0.0

    @property
    def is_read_overdue(self) -> bool:
        return bool(self._unread) and time.monotonic() - self._unread_since > LONGEST_UNREAD_SECONDS

    @property
    def ranges_in_this_pass(self) -> int:
        return self._session.ranges_in_this_pass if self._session else 0

    def begin_range(self, way: Way, launch: DriverLaunch, report: Report) -> None:
        session, number = self._session_for(way), _PASS_NUMBERS[way.kind]
        if number < session.pass_number or (number == session.pass_number and session.is_full):
            self.read()
        if not self._unread:
            self._unread_since = time.monotonic()
        if way.kind == "tensor" and not self._unread:
            self._kernels.start()
            # For the first kernel that it logs, CUPTI clears a buffer of 3.2 MB, which would count as that kernel's
            # DRAM bytes. So an empty range comes first: CUPTI closes it with a kernel of its own.
            session.push()
            session.pop()
        elif way.kind == "scalar":
            # While kernels are logged, CUPTI counts no scalar instruction.
            self._stop_logging()
        if way.kind == "tensor":
            self._kernels.expect(launch, len(self._unread))
        name = session.push(number)
        self._unread.append(_Unread(way.kind, name, report, None if way.kind == "tensor" else launch.untimed_run()))

    def end_range(self) -> None:
        if self._session and self._session.is_in_range:
            self._session.pop()
            self._kernels.end_launch()
            if self._unread[-1].kind == "replay":
                self.read()

    def read(self) -> None:
        if not self._unread or not self._session or not self.way:
            return
        self._stop_logging()
        unread, self._unread = self._unread, []
        measured, logged, scalar = self._session.read(), self._kernels.take(), scalar_metrics(self.device.chip)
        for index, each in enumerate(unread):
            # The two passes number their ranges alike, so each range has only the metrics of its own.
            metrics = {
                name: value
                for name, value in measured.get(each.name, {}).items()
                if each.kind == "replay" or (name in scalar) == (each.kind == "scalar")
            }
            each.report(metrics, [each.kernel] if each.kernel else logged.get(index, []))

    def close(self) -> None:
        """Gives the counters back, also if the last ranges cannot be read."""
        try:
            self._close_session()
        finally:
            self.turn.end()

    def _stop_logging(self) -> None:
        if self._session and self._kernels.is_on:
            self._session.wait_for_gpu()
            self._kernels.stop()

    def _session_for(self, way: Way) -> CounterSession:
        if self._session is None or self.way is None or way.setup != self.way.setup:
            self._close_session()
            chip = self.device.chip
            metrics = [*tensor_metrics(chip, way.group), *(scalar_metrics(chip) if way.has_scalar_pass else ())]
            if way.kind == "replay":
                self._session = CounterSession(self.device, [*metrics, DURATION], replays_kernels=True)
            else:
                self._session = CounterSession(self.device, metrics, self._room + 1, passes=1 + way.has_scalar_pass)
        self.way = way
        return self._session

    def _close_session(self) -> None:
        try:
            if self._session and self._session.is_in_range:
                self._session.pop()
            self.read()
        finally:
            session, self._session, self.way, self._unread = self._session, None, None, []
            with suppress(CuptiError):
                self._kernels.stop()
            self._kernels.take()
            if session:
                session.close()
