"""Makes a call again for each further pass that its kernels need, and leaves no trace of that in the program.

Most calls are made again later, in batches, on copies of their inputs. One whose inputs are too large for that is
made beforehand on the program's own memory, which is then put back as it was.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from ncu_flops.engines.cupti.inside.copies import Copies, NoRoom, free_gpu_bytes, preserved
from ncu_flops.engines.cupti.inside.groups import Group
from ncu_flops.hooks.runtime.repeatable import Block, Repeatable

# The copies take at most this much memory, and at most this share of what is free on the GPU.
MOST_BYTES, _SHARE_OF_FREE = 2 << 30, 8
_SECONDS_BETWEEN_CHECKS = 0.01
_log = logging.getLogger(__name__)


class Launched(NamedTuple):
    number: int
    # The kernel's name and sizes.
    outline: Hashable
    # The tensor counters that its code needs, and those that it got.
    needed: frozenset[str]
    counted: frozenset[str]


@dataclass
class Making:
    """One making of a call, which collects its launches."""

    call: Repeatable
    # The program's own is None. A further one is for the scalar pass, or for this group of tensor counters.
    purpose: Group | Literal["scalar"] | None
    launched: list[Launched] = field(default_factory=list)

    @property
    def lacking(self) -> frozenset[str]:
        """The tensor counters that some launch needs, and did not get."""
        return frozenset().union(*(each.needed - each.counted for each in self.launched))


class Counter(Protocol):
    """What counts the launches."""

    @property
    def is_batch_full(self) -> bool: ...

    def groups_for(self, counters: frozenset[str]) -> list[Group]:
        """Together they hold these tensor counters."""

    def context_for(self, call: Repeatable) -> int | None: ...

    def link(self, pairs: list[tuple[int, int]]) -> None: ...


@dataclass
class _Waiting:
    own: Making
    copies: Copies
    context: int | None


class Repeater:
    def __init__(self, counter: Counter, *, scalar: bool) -> None:
        self._counter, self._scalar = counter, scalar
        # Both by thread. cuDNN keeps the kernels that it chose for each thread, so that one makes the call again.
        self._makings: dict[int, Making] = {}
        self._waiting: dict[int, list[_Waiting]] = defaultdict(list)
        self._checked_at = 0.0

    @property
    def making(self) -> Making | None:
        """What this thread's launches are part of."""
        return self._makings.get(threading.get_ident())

    @contextmanager
    def around(self, call: Repeatable) -> Iterator[None]:
        """The program's own call is made in here."""
        context, own = self._counter.context_for(call), Making(call, None)
        if not (has_room := self._has_room_for(call.blocks, context)):
            self.repeat_waiting()
        copies, before = None, None
        with suppress(NoRoom):
            if has_room or self._has_room_for(call.blocks, context):
                copies = Copies(call.blocks, context)
            else:
                before = self._make_beforehand(call, context)
        with ExitStack() as unless_waiting:
            if copies:
                unless_waiting.callback(copies.free)
            with self._collecting(own) if copies or before is not None else nullcontext():
                yield
            for making in before or ():
                self._link(own, making)
            if copies and own.launched and (self._scalar or own.lacking):
                self._waiting[threading.get_ident()].append(_Waiting(own, copies, context))
                unless_waiting.pop_all()
        # Other tensor counters need other sessions, so those calls wait for as long as there is room.
        if self._counter.is_batch_full and not any(each.own.lacking for each in self._all_waiting()):
            self.repeat_waiting()

    def make_room(self) -> None:
        """The program may need the copies' memory, as its activations grow."""
        if self._waiting.get(threading.get_ident()) and time.monotonic() - self._checked_at > _SECONDS_BETWEEN_CHECKS:
            contexts = (each.context for each in self._all_waiting() if each.context)
            if not self._has_room_for((), next(contexts, None)):
                self.repeat_waiting()

    def repeat_waiting(self, *, of_all_threads: bool = False) -> None:
        threads = list(self._waiting) if of_all_threads else [threading.get_ident()]
        batch = [each for thread in threads for each in self._waiting.pop(thread, ())]
        with ExitStack() as held:
            for each in batch:
                held.callback(each.copies.free)
            for each in batch if self._scalar else ():
                self._make_on_copies(each, "scalar", is_last=not each.own.lacking)
            for group in self._counter.groups_for(frozenset().union(*(each.own.lacking for each in batch))):
                for each in batch:
                    if not each.own.lacking.isdisjoint(group):
                        self._make_on_copies(each, group, is_last=False)

    def drop_waiting(self) -> None:
        for each in self._all_waiting():
            each.copies.free()
        self._waiting.clear()

    def _all_waiting(self) -> list[_Waiting]:
        return [each for own in list(self._waiting.values()) for each in own]

    def _has_room_for(self, blocks: Sequence[Block], context: int | None) -> bool:
        self._checked_at = time.monotonic()
        held = [each.copies for each in self._all_waiting()]
        on_gpu = sum(each.gpu_bytes for each in held) + sum(block.size for block in blocks if block.is_on_gpu)
        on_host = sum(each.host_bytes for each in held) + sum(block.size for block in blocks if not block.is_on_gpu)
        if max(on_gpu, on_host) > MOST_BYTES:
            return False
        return not context or on_gpu <= free_gpu_bytes(context) // _SHARE_OF_FREE

    def _make_on_copies(self, waiting: _Waiting, purpose: Group | Literal["scalar"], *, is_last: bool) -> None:
        making, blocks = Making(waiting.own.call, purpose), waiting.copies.blocks
        with suppress(NoRoom), nullcontext() if is_last else preserved(blocks, waiting.context):
            self._make(making, blocks)
        self._link(waiting.own, making)

    def _make_beforehand(self, call: Repeatable, context: int | None) -> list[Making]:
        """Its outputs are dropped before the program's call makes its own, so no more memory is needed than alone."""
        makings: list[Making] = []

        def make(purpose: Group | Literal["scalar"]) -> None:
            makings.append(Making(call, purpose))
            with preserved(call.blocks, context):
                self._make(makings[-1], call.blocks)

        if self._scalar:
            make("scalar")
            # The program's own call counts the tensor work, if one pass is enough for that.
            groups = self._counter.groups_for(makings[0].lacking)
            for group in groups if len(groups) > 1 else ():
                make(group)
        return makings

    def _make(self, making: Making, blocks: Sequence[Block]) -> None:
        try:
            with self._collecting(making):
                making.call.make([block.address for block in blocks])
        except Exception:
            # Its kernels then lack this pass, which the result says.
            _log.debug("a call could not be made again", exc_info=True)
            making.launched.clear()

    @contextmanager
    def _collecting(self, making: Making) -> Iterator[None]:
        self._makings[threading.get_ident()] = making
        try:
            yield
        finally:
            del self._makings[threading.get_ident()]

    def _link(self, own: Making, again: Making) -> None:
        if pairs := [(first.number, second.number) for first, second in _pairs(own, again)]:
            self._counter.link(pairs)


def _pairs(own: Making, again: Making) -> Iterator[tuple[Launched, Launched]]:
    """The launches that are the same in both. A library's first call can launch more than its later ones."""
    for outline in dict.fromkeys(each.outline for each in own.launched):
        first, second = ([each for each in making.launched if each.outline == outline] for making in (own, again))
        if len(first) == len(second):
            yield from zip(first, second, strict=True)
