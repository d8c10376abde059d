"""Follows a program while it runs: what it writes to the channel, and which of its processes we are not inside."""

import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from ncu_flops.collect.process import all_processes, processes_of_run
from ncu_flops.engines.cupti.inside.events import RangeOpened, RangeRead

# To make a CUDA context takes longer than two of these.
_SECONDS_BETWEEN_LOOKS = 0.1
# A process has this mapped once it has begun to use a GPU.
GPU_MAPPING = b"/dev/nvidia-uvm"


class Follower:
    def __init__(self, channel: Path) -> None:
        self._channel = channel
        self._bytes_seen = Counter[Path]()
        self._sightings = Counter[int]()
        # Those from before the run. To read about all processes at each look would take a tenth of a core.
        self._older = all_processes()
        self._looked_at = 0.0
        self.kernels = 0
        self.has_counts = self.has_failed = False
        # The name of a process that used the GPU without our hooks, as a binary that the program starts does.
        self.unseen: str | None = None

    def look(self) -> None:
        if time.monotonic() - self._looked_at >= _SECONDS_BETWEEN_LOOKS:
            self._looked_at = time.monotonic()
            self._read_channel()
            self.unseen = self.unseen or self._unseen_process()

    def _read_channel(self) -> None:
        """Decoding the lines would take a core from the program."""
        for path in self._channel.glob("*.jsonl"):
            with path.open("rb") as file:
                file.seek(self._bytes_seen[path])
                lines = file.read().rpartition(b"\n")[0]
            self._bytes_seen[path] += len(lines)
            self.kernels += lines.count(b'{"event": "%s"' % RangeOpened.__name__.encode())
            self.has_counts |= b'{"event": "%s"' % RangeRead.__name__.encode() in lines
            self.has_failed |= b'"is_fatal": true' in lines

    def _unseen_process(self) -> str | None:
        self._older &= (living := all_processes())
        unhooked = (each for each in living - self._older if not (self._channel / f"{each}.jsonl").exists())
        for process in processes_of_run(self._channel, unhooked):
            with suppress(OSError):
                folder = Path("/proc", str(process))
                if GPU_MAPPING in (folder / "maps").read_bytes():
                    # For a moment after a fork, a child has its parent's mappings.
                    self._sightings[process] += 1
                    if self._sightings[process] > 1:
                        return (folder / "comm").read_text(errors="replace").strip()
        return None
