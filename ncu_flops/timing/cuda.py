"""The timers for CUDA. All of them start each call with a cold L2 cache."""

import statistics
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import torch

from ncu_flops.model.errors import MachineError
from ncu_flops.timing.registry import Trial, register_timer

# The timers whose samples include any time that the GPU spends waiting for the host.
SEE_HOST_GAPS = ("cuda_events", "do_bench")
_FLUSH_BYTES = 256 << 20
# No operator is likely to fill a tensor of this type, so in a trace the flush is known by its kernel's name.
_FLUSH_TYPE, _FLUSH_KERNEL = torch.complex128, "FillFunctor<c10::complex<double>"
# Reading a trace is slow.
_MOST_TRACED_CALLS = 200
_CYCLES_A_MS = 2e6
_NEGLIGIBLE_WAIT_MS = 0.02


def _flusher(device: torch.device) -> Callable[[], object]:
    size = max(_FLUSH_BYTES, 2 * torch.cuda.get_device_properties(device).L2_cache_size)
    buffer = torch.empty(size // _FLUSH_TYPE.itemsize, dtype=_FLUSH_TYPE, device=device)
    return lambda: buffer.fill_(1)


def _between_events(trial: Trial, count: int, before_each: Callable[[], object]) -> list[float]:
    pairs = [(torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)) for _ in range(count)]
    stream = torch.cuda.current_stream()
    for start, end in pairs:
        trial.reset_gradients()
        before_each()
        start.record(stream)
        trial.fn()
        end.record(stream)
    trial.synchronize()
    return [start.elapsed_time(end) for start, end in pairs]


@register_timer("cuda_events", "cuda")
def cuda_events(trial: Trial) -> list[float]:
    flush = _flusher(trial.device)
    return _between_events(trial, trial.warm_up(flush), flush)


@register_timer("do_bench", "cuda")
def triton_do_bench(trial: Trial) -> list[float]:
    try:
        from triton.testing import do_bench
    except ImportError as error:
        raise MachineError("the timer do_bench needs Triton. Install it, or choose cuda_events.") from error
    return list(do_bench(trial.fn, trial.warmup, trial.rep, grad_to_none=trial.grad_to_none, return_mode="all"))


@register_timer("cuda_graph", "cuda")
def graph_replay(trial: Trial) -> list[float]:
    # The default stream cannot be captured. Any other is kept, since a backward pass runs on its forward's stream.
    current = torch.cuda.current_stream()
    stream = torch.cuda.Stream() if current == torch.cuda.default_stream() else current
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        # Libraries set themselves up for each new stream, which a capture does not allow.
        trial.fn()
        trial.reset_gradients()
        with torch.cuda.graph(graph, stream=stream):
            trial.fn()
        return list(cuda_events(replace(trial, fn=graph.replay, grad_to_none=())))


@register_timer("profiler", "cuda")
def kernel_time(trial: Trial) -> list[float]:
    flush = _flusher(trial.device)
    count = min(trial.warm_up(flush), _MOST_TRACED_CALLS)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*Profiler clears events")
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            _between_events(trial, count, flush)
            flush()
            trial.synchronize()
    on_gpu = [e for e in profile.events() if e.device_type.name == "CUDA"]
    if samples := busy_times(event for event in on_gpu if not event.is_user_annotation):
        return samples
    raise MachineError("torch.profiler recorded no kernel, as happens under another profiler. Choose cuda_events.")


def busy_times(events: Iterable[Any]) -> list[float]:
    """For how many ms some kernel or copy was running, between each flush and the next."""
    totals: list[float] = []
    busy_until = 0.0
    for event in sorted(events, key=lambda event: event.time_range.start):
        if _FLUSH_KERNEL in event.name:
            totals.append(0)
        elif totals and event.time_range.end > busy_until:
            totals[-1] += (event.time_range.end - max(event.time_range.start, busy_until)) / 1e3
            busy_until = event.time_range.end
    return totals[:-1]


def with_overhangs(trial: Trial, most_calls: int) -> list[tuple[float, float]]:
    """For each call, its ms on the caller's stream, and the ms for which other streams go on after that."""
    flush, stream, samples = _flusher(trial.device), torch.cuda.current_stream(), []

    def call(held_ms: float = 0) -> tuple[float, float]:
        """Its ms on the caller's stream, and those of then waiting for the whole GPU."""
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        flush()
        start.record(stream)
        trial.fn()
        if held_ms:
            with torch.cuda.stream(stream):
                hold_back(held_ms)
        end.record(stream)
        end.synchronize()
        waited = _ms_of(trial.synchronize)
        return start.elapsed_time(end), waited

    for _ in range(min(trial.warm_up(flush), most_calls)):
        own, waited = call()
        # A second wait finds the GPU idle, so it shows the least that waiting itself costs.
        overhang = waited - _ms_of(trial.synchronize)
        if overhang > _NEGLIGIBLE_WAIT_MS:
            # The first wait after a call can cost more than that although no stream is busy. It then costs as much
            # when the caller's stream is held for longer than the others could need.
            overhang = waited - call(held_ms=2 * waited)[1]
        samples.append((own, max(overhang, 0)))
    return samples


def _ms_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def time_when_queued(trial: Trial) -> float:
    """The ms that a call takes when the GPU is held back until the host has queued all of it."""
    flush = _flusher(trial.device)
    host_ms = _ms_of(trial.fn)

    def hold_back_and_flush() -> None:
        hold_back(2 * host_ms + 0.2)
        flush()

    return statistics.median(_between_events(trial, 3, hold_back_and_flush))


def hold_back(ms: float) -> None:
    """Keeps the current stream busy for about this long."""
    torch.cuda._sleep(int(ms * _CYCLES_A_MS))
