"""Puts a range around each launch that is to be profiled, and writes what it measures to the channel.

It takes the place of both NVTX and ncu: it keeps the open labels itself, and asks the switch at every launch.
"""

import itertools
import logging
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Literal, NamedTuple, TypeVar

from ncu_flops.cuda import driver
from ncu_flops.engines.cupti.inside.callbacks import DriverLaunch, Subscription
from ncu_flops.engines.cupti.inside.code_book import CodeBook
from ncu_flops.engines.cupti.inside.counters import current_device, driver_errors_named
from ncu_flops.engines.cupti.inside.events import (
    CountingBegan,
    CountingFault,
    LaunchesRepeated,
    LaunchRefused,
    RangeOpened,
)
from ncu_flops.engines.cupti.inside.groups import Group, prepare
from ncu_flops.engines.cupti.inside.labels import OpenLabels
from ncu_flops.engines.cupti.inside.library import CuptiError
from ncu_flops.engines.cupti.inside.passes import ROOM, ROOM_FOR_A_CALL
from ncu_flops.engines.cupti.inside.ranges import Ranges
from ncu_flops.engines.cupti.inside.repeater import Repeater
from ncu_flops.hooks.runtime.environment import Counting
from ncu_flops.hooks.runtime.repeatable import Repeatable
from ncu_flops.hooks.runtime.session import Session

Output = TypeVar("Output")
_KEEPER_SECONDS, _LONGEST_PREPARING_SECONDS = 0.05, 10
_SECOND_GPU = (
    "this process also launched kernels on {other}, and the cupti engine counts one GPU in each process, so their "
    "counts are unknown.\nGive each GPU a process of its own, or use --engine ncu."
)
_DURING_CAPTURE = (
    "kernels ran while a CUDA graph was being captured, when the counters cannot be read, so their counts are "
    "unknown.\nLet the capture end before other work starts."
)


class _Open(NamedTuple):
    """A launch that has a range, and has not returned."""

    number: int
    # For a launch of the program's own. One of a call that is made again is not listed.
    is_listed: bool
    replayed_since: float | None


class Recorder:
    def __init__(self, session: Session, counting: Counting, code_book: CodeBook) -> None:
        self._session, self._counting, self._code_book = session, counting, code_book
        self._subscription: Subscription | None = None
        self._labels = OpenLabels(session)
        # It is not thread-local, since a thread that Python did not start loses such data between two callbacks.
        self._launches: dict[int, list[_Open | None]] = defaultdict(list)
        self._is_forked = False
        self._is_prepared = session.is_in_process or not counting.uses_counters
        self._is_resting = False
        self._numbers = itertools.count()
        self._captures: set[int] = set()
        self._reported: set[str] = set()
        # The failure that has ended the counting in this process.
        self.failure: BaseException | None = None
        self._forget_gpu()

    def _forget_gpu(self) -> None:
        self._lock = threading.RLock()
        self._closed = threading.Event()
        self._keeper: threading.Thread | None = None
        self._preparing: threading.Thread | None = None
        room = ROOM_FOR_A_CALL if self._session.is_in_process else ROOM
        self._ranges = Ranges(self._counting, self._code_book, self._session.channel, self._report_fault, room)
        self._repeater = Repeater(self, scalar=self._counting.scalar)
        self._session.channel.send(CountingBegan())

    def attach(self) -> None:
        """From now on launches are seen. It starts neither CUDA nor the counters."""
        with self._guarded():
            with driver_errors_named():
                driver.cuda_version()
            self._subscription = Subscription(self)

    def after_fork(self) -> None:
        self._is_forked = True
        self._forget_gpu()

    def start_range(self, text: str, *, this_thread: bool) -> Callable[[], None]:
        return self._labels.open(text, this_thread=this_thread)

    @property
    def is_repeating(self) -> bool:
        making = self._repeater.making
        return making is not None and making.purpose is not None

    def run_call(self, execute: Callable[[], Output], find_call: Callable[[], Repeatable | None]) -> Output:
        if not self._can_repeat or (call := find_call()) is None:
            return execute()
        around = ExitStack()
        with self._faults_contained():
            around.enter_context(self._repeater.around(call))
        try:
            output = execute()
        except BaseException as error:
            with self._faults_contained():
                around.__exit__(type(error), error, error.__traceback__)
            raise
        with self._faults_contained():
            around.close()
        return output

    def make_room(self) -> None:
        if self._can_repeat:
            with self._faults_contained():
                self._repeater.make_room()

    def repeat_calls(self, *, of_all_threads: bool = False) -> None:
        if self._can_repeat:
            with self._faults_contained():
                self._repeater.repeat_waiting(of_all_threads=of_all_threads)

    @contextmanager
    def resting(self, *, is_resting: bool = True) -> Iterator[None]:
        before = self._is_resting
        self._rest(is_resting)
        try:
            yield
        finally:
            self._rest(before)

    def wait_for_gpu(self) -> None:
        # After a kernel has crashed, it is for the program's own call to say so.
        with self._lock, suppress(driver.DriverError):
            if self._ranges.context and not self._captures:
                driver.wait_for(self._ranges.context)

    def save(self) -> None:
        """Writes down all that has been measured, so that a crash cannot lose it."""
        with self._guarded():
            if not self._captures:
                self._ranges.read()

    def close(self) -> None:
        try:
            self._end_preparing()
            self.repeat_calls(of_all_threads=True)
        finally:
            with self._guarded():
                self._closed.set()
                self._repeater.drop_waiting()
                self._ranges.release(for_a_moment=self._session.is_in_process and not self.failure)
            # In a forked child, such as a data loader's worker, CUPTI's locks may be held by threads that are gone.
            if self._subscription and not self._is_forked:
                self._subscription.close()
                self._subscription = None
                self._code_book.close()

    @property
    def is_batch_full(self) -> bool:
        return self._ranges.is_batch_full

    def groups_for(self, counters: frozenset[str]) -> list[Group]:
        return self._ranges.ways.groups_for(counters)

    def context_for(self, call: Repeatable) -> int | None:
        if self._ranges.context and self._ranges.gpu and self._ranges.gpu.index == call.gpu_index:
            return self._ranges.context
        return driver.contexts_in_use().get(call.gpu_index)

    def link(self, pairs: list[tuple[int, int]]) -> None:
        self._session.channel.send(LaunchesRepeated(os.getpid(), pairs))

    def before_launch(self, launch: DriverLaunch) -> None:
        # It is held until the launch has returned, or another thread's kernel could slip into the range.
        self._lock.acquire()
        if self._is_resting and not self._captures:
            # The launch began before the rest did, so nothing may tell of its return.
            self._lock.release()
            return
        self._session.host_clock.begin("overhead")
        self._launches[threading.get_ident()].append(None)
        switch = self._session.switch
        is_wanted = not switch.is_paused if self.is_repeating else switch.is_on
        if not self._is_prepared and not is_wanted and launch.context:
            self._prepare(launch.context)
        if self._closed.is_set() or not (is_wanted or self._captures) or not launch.context:
            return
        with self._guarded():
            if self._captures and launch.is_captured():
                self._ranges.ways.captured_kernels.add(launch.symbol or "")
            # A collective waits for its peers, so it is never profiled.
            elif is_wanted and "nccl" not in (launch.symbol or "")[:12] and not launch.is_captured():
                self._record(launch)

    def after_launch(self, *, succeeded: bool) -> None:
        if not self._launches[threading.get_ident()]:
            return  # The launch began before the subscription.
        try:
            if opened := self._launches[threading.get_ident()].pop():
                with self._guarded():
                    if opened.is_listed and not succeeded:
                        self._session.channel.send(LaunchRefused(os.getpid(), opened.number))
                    self._ranges.end()
                    if opened.replayed_since:
                        self._ranges.ways.lone_kernels.seconds += time.monotonic() - opened.replayed_since
        finally:
            self._session.host_clock.end()
            self._lock.release()

    def before_capture(self, stream: int) -> None:
        """Waiting for the GPU would spoil a capture, so the session pauses until its end."""
        with self._lock:
            self.save()
            self._captures.add(stream)
            self._watch_captures()

    def after_capture(self, stream: int) -> None:
        self._captures.discard(stream)
        self._watch_captures()

    def on_wait(self, *, is_before: bool) -> None:
        self._session.host_clock.begin("wait") if is_before else self._session.host_clock.end()

    def on_module_loaded(self, image: bytes) -> None:
        self._code_book.add_module(image)

    def on_nvtx_call(self, function: str, parameters: int, answer: int) -> None:
        self._labels.nvtx.on_call(function, parameters, answer)

    def before_sharing_memory(self) -> None:
        self._ranges.ways.lone_kernels.shares_memory = True

    def before_pinning_memory(self) -> None:
        self._ranges.ways.lone_kernels.pinning_threads.add(threading.get_ident())

    def before_context_may_end(self) -> None:
        with self._guarded():
            if not self._captures:
                self._ranges.release()

    def on_context_ending(self, context: int) -> None:
        if context == self._ranges.context:
            # The copies go with it.
            self._ranges.context, self._repeater = None, Repeater(self, scalar=self._counting.scalar)

    @property
    def _can_repeat(self) -> bool:
        """A call inside one that is to be made again is part of that one."""
        is_busy = self._captures or self._closed.is_set() or self._repeater.making
        return self._ranges.uses_counters and not (self.failure or is_busy)

    def _rest(self, is_resting: bool) -> None:
        if is_resting == self._is_resting or self._is_forked:
            return
        self._end_preparing()
        with self._guarded():
            self._is_resting = is_resting
            if is_resting and not self._captures:
                self._ranges.release()
            if self._subscription:
                self._subscription.watch_launches(not is_resting or bool(self._captures))
                self._subscription.watch_waits(is_resting)

    def _watch_captures(self) -> None:
        """Also during a rest, the kernels that go into a graph must be seen."""
        if self._is_resting and self._subscription:
            with self._guarded():
                self._subscription.watch_launches(bool(self._captures))

    def _prepare(self, context: int) -> None:
        """CUPTI takes a while to learn a chip's counters. It does so beside the work that comes before the scope."""

        def learn() -> None:
            # A failure comes again, and is reported, when the counting begins.
            with suppress(CuptiError), driver_errors_named(), driver.in_context(context):
                prepare(current_device().chip, self._counting.types)

        self._is_prepared, self._preparing = True, threading.Thread(target=learn, name="ncu-flops", daemon=True)
        with suppress(RuntimeError):  # Python starts no thread while it shuts down.
            self._preparing.start()

    def _end_preparing(self) -> None:
        if self._preparing and self._preparing.is_alive():
            self._preparing.join(_LONGEST_PREPARING_SECONDS)

    def _record(self, launch: DriverLaunch) -> None:
        number, began, making = next(self._numbers), time.monotonic(), self._repeater.making
        is_listed, is_replayed, gpu = not self.is_repeating, False, None
        if self._is_on_our_gpu(launch):
            with self._guarded(), driver_errors_named():
                self._start_keeper()
                is_replayed, gpu = self._ranges.begin(number, launch, making, is_listed=is_listed), self._ranges.gpu
        self._launches[threading.get_ident()][-1] = _Open(number, is_listed, began if is_replayed else None)
        if is_listed:
            with driver_errors_named():
                gpu = gpu or driver.current_gpu()
            source: Literal["call", "replay", "nowhere"] = "call" if making else "replay" if is_replayed else "nowhere"
            labels = self._labels.around_a_launch()
            self._session.channel.send(RangeOpened(os.getpid(), number, labels, launch.symbol, source, gpu))

    def _is_on_our_gpu(self, launch: DriverLaunch) -> bool:
        """That is the one of the first launch. It is also False where nothing can be measured now."""
        if self._ranges.context is None and not self.failure:
            self._end_preparing()
            with self._guarded(), driver_errors_named():
                self._ranges.settle_in(launch.context)
        if self.failure:
            return False
        if launch.context != self._ranges.context:
            with driver_errors_named():
                index = driver.current_gpu().index
            is_same_gpu = self._ranges.gpu and index == self._ranges.gpu.index
            other = "a second CUDA context" if is_same_gpu else f"a second GPU (number {index})"
            self._report_fault("second_gpu", _SECOND_GPU.format(other=other))
            return False
        if self._captures:
            self._report_fault("during_capture", _DURING_CAPTURE)
        return not self._captures

    def _start_keeper(self) -> None:
        if self._keeper is None:
            self._keeper = threading.Thread(target=self._keep, name="ncu-flops", daemon=True)
            with suppress(RuntimeError):  # Python starts no thread while it shuts down.
                self._keeper.start()

    def _keep(self) -> None:
        """While the program does other things, this saves what is unread, and passes the counters on."""
        while not self._closed.wait(_KEEPER_SECONDS):
            with self._guarded():
                if not self._captures:
                    self._ranges.tend()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Any failure ends the counting, and never reaches the program. Later launches are listed without counts."""
        with self._lock:
            try:
                yield
            except BaseException as error:
                self._fail(error)

    @contextmanager
    def _faults_contained(self) -> Iterator[None]:
        """The same for work outside a callback. It holds no lock, and Ctrl-C does reach the program."""
        try:
            with driver_errors_named():
                yield
        except Exception as error:
            with self._lock:
                self._fail(error)

    def _fail(self, error: BaseException) -> None:
        logging.getLogger(__name__).debug("the counting failed", exc_info=error)
        if self.failure is None:
            self.failure = error
            if isinstance(error, CuptiError):
                self._report_fault(error.cause, str(error))
            else:
                self._report_fault("failed", f"counting was ended by {error!r}.\nTry --engine ncu.")
        try:
            self._repeater.drop_waiting()
            self._ranges.release()
        except Exception:
            logging.getLogger(__name__).debug("the counters could not be given back", exc_info=True)

    def _report_fault(self, cause: str, message: str) -> None:
        if cause not in self._reported:
            self._reported.add(cause)
            # A helper process that lacks CUPTI, and launches nothing, is no reason to stop the program.
            is_fatal = self.failure is not None and (self._subscription is not None or os.getsid(0) == os.getpid())
            self._session.channel.send(CountingFault(os.getpid(), cause, message, is_fatal))
