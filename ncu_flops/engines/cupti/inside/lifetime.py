"""Starts and ends the counting in a process: for the whole program under a runner, or for a block of its own."""

import atexit
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from types import ModuleType
from typing import NoReturn

from ncu_flops.engines.cupti.inside import torch_profiler
from ncu_flops.engines.cupti.inside.callbacks import ModuleSubscription
from ncu_flops.engines.cupti.inside.code_book import CodeBook
from ncu_flops.engines.cupti.inside.library import CuptiError, library, load_companions
from ncu_flops.engines.cupti.inside.nvtx_ranges import INJECTION
from ncu_flops.engines.cupti.inside.recorder import Recorder
from ncu_flops.hooks import needs
from ncu_flops.hooks.runtime import current as sessions
from ncu_flops.hooks.runtime import regions
from ncu_flops.hooks.runtime.environment import Counting, Options
from ncu_flops.hooks.runtime.imports import when_imported
from ncu_flops.hooks.runtime.installer import install_hooks, report_version
from ncu_flops.hooks.runtime.session import Session
from ncu_flops.model.events.session import HookFault

_XLA_GRAPHS = "--xla_gpu_enable_command_buffer"
_block_lock = threading.Lock()
# Both are for the blocks that a process counts itself. The subscription is open between them, if there is one.
_code_book = CodeBook(from_start=False)
_between_blocks: ModuleSubscription | None = None


def count_until_exit(session: Session, counting: Counting) -> None:
    recorder = Recorder(session, counting, CodeBook(from_start=True))
    session.use_recorder(recorder)
    # At once, since CUPTI hands a kernel's code over only as its module is loaded.
    recorder.attach()
    if not recorder.failure:
        # A parent process may have set it to the CUPTI of another Python.
        if "libcupti" in os.environ.get(INJECTION, "libcupti"):
            os.environ[INJECTION] = str(library()._name)
        when_imported("jax", _launch_xla_kernels_singly)
        torch_profiler.keep_off_the_gpu(lambda: True)
    exit_at_once = os._exit

    @wraps(exit_at_once)
    def finish_and_exit(status: int) -> NoReturn:
        """A forked worker of `multiprocessing` ends this way."""
        try:
            recorder.close()
        finally:
            exit_at_once(status)

    os._exit = finish_and_exit
    atexit.register(recorder.close)
    os.register_at_fork(after_in_child=recorder.after_fork)


def _launch_xla_kernels_singly(_jax: ModuleType) -> None:
    """XLA would put the same kernels into CUDA graphs, which can be counted only as a whole."""
    if _XLA_GRAPHS not in (flags := os.environ.get("XLA_FLAGS", "")):
        os.environ["XLA_FLAGS"] = f"{flags} {_XLA_GRAPHS}=".strip()


def learn_code_from_now_on() -> None:
    """Some of cuBLAS's and cuDNN's kernels cannot be loaded a second time, and unknown code takes every tensor pass."""
    global _code_book, _between_blocks
    code_book = CodeBook(from_start=True)
    subscription = ModuleSubscription(code_book.add_module)
    # A failure comes again when the counting begins.
    with suppress(CuptiError):
        subscription.open()
        _code_book, _between_blocks = code_book, subscription


@contextmanager
def counting_here(folder: str, counting: Counting) -> Iterator[None]:
    """Counts the regions that are entered in this block, and writes to the channel in `folder`.

    Raises `CuptiError` before the block if this process cannot count.
    """
    if not _block_lock.acquire(blocking=False):
        raise CuptiError("busy", "ncu-flops already counts in this process.\nLet that count end first.")
    session, recorder = _own_session(), None
    try:
        if _between_blocks:
            _between_blocks.close()
        session.channel.folder = folder
        for name in needs.LIBRARY_NAMES.keys() & sys.modules.keys():
            report_version(session, name, sys.modules[name])
        for message in session.faults.messages:
            session.channel.send(HookFault(message))
        recorder = Recorder(session, counting, _code_book)
        session.use_recorder(recorder)
        recorder.attach()
        if recorder.failure:
            raise recorder.failure
        torch_profiler.refuse_if_it_has_run()
        if counting.uses_counters:
            load_companions()
        sessions.in_process, regions._IS_PROFILED = session, True
        yield
    finally:
        try:
            if recorder:
                recorder.close()
        finally:
            sessions.in_process, regions._IS_PROFILED = None, False
            session.channel.folder = ""
            session.use_recorder(None)
            with suppress(CuptiError):
                if _between_blocks:
                    _between_blocks.open()
            _block_lock.release()
    # Ctrl-C can arrive inside the driver's callback, out of which nothing can be raised.
    if isinstance(recorder.failure, KeyboardInterrupt):
        raise recorder.failure


@cache
def _own_session() -> Session:
    """Its hooks stay installed, and do nothing while no region is open."""
    session = Session("", Options("regions", label_operators=True, once_per_signature=True))
    session.use_recorder(None)
    install_hooks(session)
    torch_profiler.keep_off_the_gpu(lambda: session.is_active)
    return session
