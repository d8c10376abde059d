"""Runs a command to its end, or ends it together with everything that it started."""

import codecs
import logging
import os
import select
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ncu_flops.model.errors import MachineError

# Holds the folder of the run's channel. Every process of the run inherits it, which is how we find them all.
RUN_FOLDER = "NCU_FLOPS_RUN"
Stop = Literal["interrupt", "timeout", "caller"]
# It is given the channel's folder several times a second, and stops the run by returning True.
StopCheck = Callable[[Path], bool]
_TICK_SECONDS = 0.1
_GRACE_SECONDS = 3


@dataclass(frozen=True)
class Ending:
    status: int
    stopped_by: Stop | None

    def describe_status(self) -> str:
        """Continues "it ended"."""
        return f"by a signal ({signal.strsignal(-self.status)})" if self.status < 0 else f"with status {self.status}"


@dataclass
class OutputReader:
    """Receives all that the command prints. This one shows it unchanged."""

    show_output: Callable[[str], None]

    def feed(self, text: str) -> None:
        if text:
            self.show_output(text)

    def flush_output(self) -> None:
        """Called when the command has been silent for a moment."""

    def prepare_stop(self) -> set[int]:
        """Called before a running command is ended. Returns the ids of the processes to end first."""
        return set()

    def close(self) -> None:
        """Called after the last text."""


def never_stop(_channel: Path) -> bool:
    return False


def supervise(
    command: Sequence[str],
    environment: Mapping[str, str],
    channel: Path,
    reader: OutputReader,
    should_stop: StopCheck = never_stop,
    timeout: float | None = None,
) -> Ending:
    """Runs the command until it ends, the user interrupts it, `timeout` seconds pass, or `should_stop` says so."""
    deadline = time.monotonic() + (timeout or float("inf"))
    with _interrupts() as interrupted:
        tree = _ProcessTree(command, environment, channel, reader)
        stop: Stop | None = None
        try:
            while stop is None and tree.pump():
                if interrupted.is_set():
                    stop = "interrupt"
                elif time.monotonic() > deadline:
                    stop = "timeout"
                elif should_stop(channel):
                    stop = "caller"
        finally:
            status = tree.end()
    return Ending(status, stop)


@contextmanager
def _interrupts() -> Iterator[threading.Event]:
    """A signal only sets a flag, so that a second Ctrl-C cannot break off the clean-up."""
    interrupted = threading.Event()
    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                previous[number] = signal.signal(number, lambda *_: interrupted.set())
    try:
        yield interrupted
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def all_processes() -> set[int]:
    return {int(folder.name) for folder in Path("/proc").glob("[0-9]*")}


def processes_of_run(channel: Path, candidates: Iterable[int], session_id: int | None = None) -> set[int]:
    """The living ones. Some leave the run's session, as torchrun's workers do, but keep our environment."""
    members, mark = set(), os.fsencode(f"{RUN_FOLDER}={channel}")
    for process in candidates:
        folder = Path("/proc", str(process))
        with suppress(OSError):
            state, _, _, session = (folder / "stat").read_bytes().rpartition(b")")[2].split()[:4]
            if state != b"Z" and (int(session) == session_id or mark in (folder / "environ").read_bytes().split(b"\0")):
                members.add(process)
    return members


class _ProcessTree:
    """A command and all its descendants."""

    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], channel: Path, reader: OutputReader
    ) -> None:
        self._reader = reader
        self._channel = channel
        logging.getLogger(__name__).debug("starting %s", shlex.join(command))
        env = {**environment, RUN_FOLDER: str(channel)}
        self._decode = codecs.getincrementaldecoder("utf-8")(errors="replace").decode
        self._output, writer = os.pipe()
        try:
            # In a session of its own, Ctrl-C reaches only us. Sent to ncu's group, it leaves the program running.
            self._root = subprocess.Popen(command, env=env, stdout=writer, stderr=writer, start_new_session=True)
        except OSError as error:
            os.close(self._output)
            raise MachineError(f"cannot start {command[0]}: {error.strerror}. Check that it runs by itself.") from error
        finally:
            os.close(writer)

    def pump(self) -> bool:
        """Passes on what has been written, waiting one tick at most. Returns False once the command has ended."""
        if not self._read(_TICK_SECONDS):
            self._reader.flush_output()
            with suppress(subprocess.TimeoutExpired):
                self._root.wait(_TICK_SECONDS / 10)
        return self._root.poll() is None

    def end(self) -> int:
        """Returns the exit status. Unless the command ended well, no process of the tree is left."""
        if self._root.poll() is None:
            first = self._members() & self._reader.prepare_stop()
            self._signal(first, signal.SIGTERM)
            self._wait_while(lambda: bool(first) and self._root.poll() is None)
        if self._root.poll() != 0:
            for number in (signal.SIGTERM, signal.SIGKILL):
                self._signal(self._members(), number)
                self._wait_while(lambda: bool(self._members()))
        self._wait_while(lambda: self._read(0), tick=0)
        self._reader.close()
        os.close(self._output)
        return self._root.wait()

    def _read(self, seconds: float) -> bool:
        ready, _, _ = select.select([self._output], [], [], seconds)
        data = os.read(self._output, 1 << 16) if ready else b""
        self._reader.feed(self._decode(data))
        return bool(data)

    def _wait_while(self, condition: Callable[[], bool], tick: float = _TICK_SECONDS / 5) -> None:
        deadline = time.monotonic() + _GRACE_SECONDS
        while condition() and time.monotonic() < deadline:
            if not self._read(0):
                time.sleep(tick)

    def _members(self) -> set[int]:
        return processes_of_run(self._channel, all_processes(), self._root.pid)

    def _signal(self, processes: set[int], number: int) -> None:
        for process in processes:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(process, number)
