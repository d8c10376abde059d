import statistics
import time
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

from ncu_flops.timing import Trial, cuda, measure
from ncu_flops.timing.cuda import busy_times, hold_back, with_overhangs

FLUSH = "void at::native::vectorized_elementwise_kernel<2, at::native::FillFunctor<c10::complex<double> >, ...>"


def test_kernel_time_leaves_out_gaps_and_flushes_and_counts_overlap_once():
    spans = [(FLUSH, 0, 90), ("a", 100, 110), ("b", 500, 520), (FLUSH, 600, 690), ("a", 700, 740), ("b", 710, 750)]
    spans += [("inside b", 715, 720), (FLUSH, 800, 890)]
    events = [SimpleNamespace(name=n, time_range=SimpleNamespace(start=s, end=e)) for n, s, e in reversed(spans)]
    assert busy_times(events) == pytest.approx([0.030, 0.050])


class TwoStreams:
    """A GPU on a clock of its own, in ms. The first wait after a call costs the host more than a later one."""

    def __init__(self, own_ms, other_ms, first_wait_ms):
        self.own_ms, self.other_ms, self.first_wait_ms = own_ms, other_ms, first_wait_ms
        self.now = self.own_end = self.other_end = self.next_wait_ms = 0

    def fn(self):
        self.own_end, self.other_end = self.now + self.own_ms, self.now + self.other_ms
        self.next_wait_ms = self.first_wait_ms

    def hold_back(self, ms):
        self.own_end += ms

    def wait_until(self, end):
        self.now = max(self.now, end)

    def synchronize(self):
        self.now, self.next_wait_ms = max(self.now, self.own_end, self.other_end) + self.next_wait_ms, 0.005

    def event(self, enable_timing):
        event = SimpleNamespace(elapsed_time=lambda end: end.at - event.at)
        event.record = lambda stream: setattr(event, "at", max(self.now, self.own_end))
        event.synchronize = lambda: self.wait_until(event.at)
        return event


@pytest.mark.parametrize("first_wait_ms", [0.005, 0.045, 0.3])
@pytest.mark.parametrize(("other_ms", "overhang_ms"), [(0, 0), (1, 0), (1.05, 0.05), (5, 4)])
def test_a_slow_wait_is_not_the_work_of_another_stream(monkeypatch, first_wait_ms, other_ms, overhang_ms):
    gpu = TwoStreams(1, other_ms, first_wait_ms)
    streams = SimpleNamespace(Event=gpu.event, current_stream=lambda: None, stream=nullcontext)
    monkeypatch.setattr(cuda, "torch", SimpleNamespace(cuda=streams))
    monkeypatch.setattr(cuda, "time", SimpleNamespace(perf_counter=lambda: gpu.now / 1e3))
    monkeypatch.setattr(cuda, "_flusher", lambda device: lambda: None)
    monkeypatch.setattr(cuda, "hold_back", gpu.hold_back)
    trial = SimpleNamespace(fn=gpu.fn, synchronize=gpu.synchronize, warm_up=lambda flush: 3, device=None)
    assert with_overhangs(trial, 100) == [pytest.approx((1, overhang_ms), abs=1e-9)] * 3


@pytest.mark.gpu
@pytest.mark.parametrize("is_joined", [True, False])
def test_many_streams_overhang_only_if_they_are_not_joined(is_joined):
    own, others = torch.cuda.current_stream(), [torch.cuda.Stream() for _ in range(32)]

    def fan_out():
        for stream in others:
            stream.wait_stream(own)
            with torch.cuda.stream(stream):
                hold_back(2)
        for stream in others if is_joined else ():
            own.wait_stream(stream)

    samples = with_overhangs(Trial(fan_out, torch.device("cuda"), 10, 200), 30)
    overhang = statistics.median(overhang for _, overhang in samples)
    assert overhang < 0.03 if is_joined else overhang > 1


@pytest.mark.gpu
def test_only_some_timers_see_the_host():
    a = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)
    pause_ms = 20

    def with_a_pause(a):
        a @ a
        time.sleep(pause_ms / 1e3)
        a @ a

    for timer in ("cuda_events", "do_bench", "cpu", "profiler", "cuda_graph"):
        timing = measure(with_a_pause, a, timer=timer)
        print(timer, timing.median, timing.queued, measure(torch.mm, a, a, timer=timer).median)
        assert (timing.timer, timing.device) == (timer, "cuda:0")
        assert timing.median > 0.05
        assert (timing.median > pause_ms / 2) == (timer in ("cuda_events", "do_bench", "cpu"))
        assert timing.is_host_bound == (timer in ("cuda_events", "do_bench"))
    assert measure(lambda: a @ a).timer == "cuda_events"
