"""`ncu_flops.Meter` on a simulated H100, with a clock that the tests move."""

import gc
import json
import sys
import types

import pytest
import simulated_cupti

import ncu_flops
from ncu_flops import Meter
from ncu_flops.api.meter import activity, clock
from ncu_flops.cuda import driver
from ncu_flops.engines.cupti.inside import counters
from ncu_flops.engines.cupti.inside.groups import ChipName
from ncu_flops.engines.cupti.inside.host import MetricConfig
from ncu_flops.engines.cupti.step_groups import StepGroups
from ncu_flops.engines.cupti.steps import BUSY_METRICS

pytestmark = [pytest.mark.usefixtures("libcupti"), pytest.mark.filterwarnings("error:ncu_flops")]
TERA, BF16_PEAK, TF32_PEAK, FP8_PEAK = 10**12, 989.4, 494.7, 1978.9


def near(value):
    return pytest.approx(value, rel=1e-3)


@pytest.fixture
def gpu(monkeypatch):
    """`gpu.step(meter, ...)` runs one step, and returns `meter.last`. Each push and pop takes 1 s.

    The host spends `gap` before the step and `host` in it. Then the GPU has `seconds` of work, and the host goes on.
    """
    simulation = simulated_cupti.install(monkeypatch.setattr)
    simulation.now = simulation.idle_at = 0.0
    for module in (clock, activity):
        monkeypatch.setattr(module, "time", types.SimpleNamespace(perf_counter=lambda: simulation.now))
    monkeypatch.setattr(counters, "_open_sessions", {})
    monkeypatch.setattr(activity, "_library", object)
    synchronize = simulated_cupti.Simulation._cuCtxSynchronize

    def wait(self):
        self.now = max(self.now, self.idle_at)
        return synchronize(self)

    def slow(method):
        def call(self):
            simulation.now += 1
            method(self)

        return call

    monkeypatch.setattr(simulated_cupti.Simulation, "_cuCtxSynchronize", wait)
    for name in ("push", "pop"):
        monkeypatch.setattr(counters.CounterSession, name, slow(getattr(counters.CounterSession, name)))

    def step(meter, flops=None, seconds=0.1, gap=0.0, host=0.0, call=tuple, **work):
        simulation.now += gap
        with meter.step(flops=flops):
            call()
            simulation.launch(**work)
            simulation.now += host
            simulation.idle_at = max(simulation.now, simulation.idle_at) + seconds
        return meter.last

    simulation.step = step
    yield simulation
    gc.collect(1)


@pytest.fixture
def product(monkeypatch):
    """`product(rows)` has PyTorch multiply in bf16, with 2 * rows * 8 * 8 FLOPs, and counts the watched calls."""
    torch = pytest.importorskip("torch")
    from torch.utils._python_dispatch import _get_current_dispatch_mode

    from ncu_flops.api.meter.formulas import FormulaWatcher

    monkeypatch.setattr(FormulaWatcher, "is_on_gpu", lambda *_: True)

    def of(rows, dtype=torch.bfloat16):
        def call():
            of.watched += isinstance(_get_current_dispatch_mode(), FormulaWatcher)
            return torch.ones(rows, 8, dtype=dtype) @ torch.ones(8, 8, dtype=dtype)

        return call

    of.watched = 0
    return of


def test_a_step_has_plain_numbers_that_leave_out_the_cost_of_measuring(gpu):
    with Meter(types=["bf16"], every=1) as meter:
        assert set(meter.last) == {None, False}
        last = gpu.step(meter, flops=40 * TERA, bf16=50 * TERA, ffma=7)
    expected = {"step": 1, "seconds": 0.1, "tensor_flops": 50 * TERA, "tensor_flops_at_least": 50 * TERA}
    expected |= {"is_whole": True, "tflops": 500, "hfu": 500 / BF16_PEAK, "mfu": 400 / BF16_PEAK, "ratio": 1.25}
    expected |= {"model_tflops": 400}
    logged = json.loads(json.dumps(last._asdict()))
    assert (logged.pop("tensor_activity_estimate"), logged) == (None, near(expected))


def test_every_nth_step_after_the_warm_up_is_measured_in_one_session(gpu):
    with Meter(types="BF16", every=3, warmup=1, peak_tflops=1) as meter:
        seen = [gpu.step(meter, bf16=number * 10**9) for number in range(1, 10)][1:]
    assert [(last.step, last.tensor_flops // 10**9) for last in seen] == [(2, 2)] * 3 + [(5, 5)] * 3 + [(8, 8)] * 2
    assert (gpu.sessions, seen[-1].mfu, seen[-1].ratio, seen[-1].hfu) == (1, None, None, near(0.08))


@pytest.mark.parametrize("fp8", [0, 20, 30, 50])
def test_the_first_step_of_any_mix_has_one_figure_with_each_type_at_its_own_peak(gpu, fp8):
    work = {"fp8": fp8 * TERA, "bf16": (50 - fp8) * TERA, "mma_bf16": TERA, "fp16": TERA, "wgmma_fp16": TERA}
    with Meter() as meter:
        last = gpu.step(meter, flops=53 * TERA, **work)
    share = near((fp8 / FP8_PEAK + (53 - fp8) / BF16_PEAK) / 0.1)
    shown = meter.result().to_dict()["utilization"]
    assert (last.tensor_flops, last.hfu, last.mfu, shown["hfu"], shown["mfu"]) == (53 * TERA, *[share] * 4)
    # No pass of an H100 holds every instruction.
    assert (last.is_whole, [each["code"] for each in meter.result().warnings]) == (False, ["missing_passes"])


def test_work_that_moves_to_another_type_is_counted_at_once(gpu):
    with Meter(every=1) as meter:
        totals = [gpu.step(meter, flops=8, bf16=8 - fp8, fp8=fp8).tensor_flops for fp8 in (0, 0, 0, 4, 4)]
    assert (totals, gpu.sessions) == ([8] * 5, 1)


def test_no_count_is_carried_over(gpu):
    with Meter(types=["fp16"], every=1) as meter:
        seen = [gpu.step(meter, fp16=products) for products in (1, 3, 2)]
    assert [(last.tensor_flops, last.is_whole) for last in seen] == [(1, False), (3, False), (2, False)]


@pytest.mark.parametrize("rare", ["tf32", "fp64", "sparse_fp16"])
def test_counts_that_fall_short_of_the_formula_are_no_total_until_the_rest_is_found(gpu, rare):
    with Meter() as meter:
        first, *later = (gpu.step(meter, flops=10, bf16=4, **{rare: 6}) for _ in range(101))
    assert (first.tensor_flops, first.tensor_flops_at_least, first.hfu, first.mfu) == (None, 4, None, None)
    assert {last.tensor_flops for last in later[:4]} <= {None, 10} == {None} | {last.tensor_flops for last in later[4:]}
    assert later[-1].step == 101


@pytest.mark.parametrize("work", [{"bf16": 8}, {"mma_bf16": 4, "fp16": 4}], ids=["with room", "a full pass"])
def test_a_formula_that_is_too_high_costs_one_search(gpu, work):
    with Meter(every=1) as meter:
        totals = [gpu.step(meter, flops=10, **work).tensor_flops for _ in range(5)]
        sessions = gpu.sessions
        assert [gpu.step(meter, flops=flops, **work).tensor_flops for flops in (10, 8, 10, 8, 10)] == [8] * 5
        assert (set(totals), totals[-1], gpu.sessions) == ({None, 8}, 8, sessions)
        assert [gpu.step(meter, flops=10, bf16=4, tf32=4).tensor_flops for _ in range(5)][-1] == 8


def test_a_step_with_no_formula_and_no_count_is_searched_too(gpu):
    with Meter() as meter:
        assert [gpu.step(meter, tf32=7).tensor_flops for _ in range(2)] == [None, 7]


def test_types_that_fit_no_pass_together_give_the_tensor_pipes_activity(gpu):
    with Meter(every=1) as meter:
        # The simulated clock has 1,024 cycles a second.
        work = {"mma_bf16": 1, "fp16": 1, "tf32": 1, "busy_cycles": 256}
        seen = [gpu.step(meter, flops=3, seconds=1, **work) for _ in range(4)]
    assert ({last.tensor_flops for last in seen}, seen[-1].tensor_activity_estimate) == ({None}, near(0.25))


@pytest.mark.parametrize(
    "chip", [("TU104", "7.5"), ("GA100", "8.0"), ("AD102", "8.9"), ("GB100", "10.0"), ("GB202", "12.0")]
)
def test_on_other_chips_a_search_tries_every_counter_and_ends(chip):
    groups, tried = StepGroups(ChipName(*chip), ["bf16", "fp16", "tf32", "fp8", "fp64"]), set()
    for _ in groups.wanted:
        tried.update(groups.group)
        groups.add({f"{name}.sum": 0 for name in groups.group})
        if not groups.look_further(with_sparse=True):
            break
    assert tried >= set(groups.wanted) != set()
    assert MetricConfig(chip[0], BUSY_METRICS).passes == 1


@pytest.mark.parametrize(
    ("loop", "seconds"),
    [
        pytest.param({"host": 0.02}, 0.1 + 0.02 / 99, id="the host runs ahead"),
        pytest.param({"host": 0.02, "gap": 0.05}, 0.1 + 0.02 / 99, id="and hides the data loader"),
        pytest.param({"host": 0.02, "gap": 0.28}, 0.3, id="the data loader is the limit"),
    ],
)
def test_a_steps_time_is_the_loops(gpu, loop, seconds):
    for flops in (TERA, None):
        with Meter() as meter:
            last = [gpu.step(meter, flops=flops, bf16=TERA, **loop) for _ in range(101)][-1]
        assert (last.step, last.seconds) == (101, near(seconds))


def test_an_evaluation_between_two_steps_is_not_their_time(gpu):
    with Meter(every=10) as once:
        last = [gpu.step(once, flops=1, bf16=1, gap=9 * (number == 5)) for number in range(11)][-1]
    assert last.seconds == near(0.1)
    with Meter(every=10) as often:
        for _ in range(11):
            last = gpu.step(often, flops=1, bf16=1, gap=9)
            often.pause()
    assert last.seconds == near(0.1)


@pytest.mark.parametrize("declares", [True, False])
def test_steps_that_differ_have_their_own_times(gpu, declares):
    with Meter(every=4) as meter:
        for size in [1, 9, 2, 7, 3, 8, 2, 1, 9, 1, 2, 2, 5]:
            last = gpu.step(meter, flops=size * TERA if declares else None, bf16=size * TERA, seconds=size / 100)
            assert last.tflops == near(100)


def test_pytorchs_formulas_are_watched_only_until_the_counts_repeat(gpu, product):
    with Meter(every=1) as meter:
        ratios = [gpu.step(meter, call=product(2), bf16=320).ratio for _ in range(5)]
        assert (ratios, product.watched) == ([1.25] * 5, 2)
        ratios = [gpu.step(meter, call=product(rows), bf16=128 * rows).ratio for rows in (3, 4, 5)]
    assert ratios == [None, 1, 1]
    assert meter.result().to_dict()["utilization"]["mfu"] is not None


def test_a_watched_step_that_the_host_limits_has_the_time_of_the_others(gpu, product):
    with Meter(every=10, warmup=5) as meter:
        for number in range(1, 7):
            last = gpu.step(meter, call=product(2), bf16=256, seconds=0, host=0.001 + 0.0002 * (number == 6))
    assert (last.seconds, last.ratio) == (near(0.001), 1)


def test_products_on_the_cuda_cores_have_their_peak_and_raise_no_doubt(gpu, product):
    import torch

    with Meter() as meter:
        last = gpu.step(meter, call=product(2, torch.float32), ffma=128)
    assert (last.tensor_flops, last.mfu, gpu.sessions) == (0, pytest.approx(2560 / 67e12, rel=0.01, abs=0), 1)
    assert last.hfu is None


@pytest.mark.parametrize(("tensor_rows", "has_hfu"), [(2, False), (200, True)])
def test_an_hfu_is_given_only_if_nearly_all_products_were_counted(gpu, product, tensor_rows, has_hfu):
    import torch

    def both():
        product(tensor_rows)(), product(2, torch.float32)()

    with Meter() as meter:
        last = gpu.step(meter, call=both, bf16=128 * tensor_rows, ffma=128)
    assert (last.tensor_flops, last.hfu is not None, last.mfu is not None) == (128 * tensor_rows, has_hfu, True)


def test_work_that_pytorch_does_not_explain_gives_no_mfu(gpu, product):
    with Meter(every=1) as meter, pytest.warns(UserWarning, match="much more tensor work.*flops=") as caught:
        seen = [gpu.step(meter, call=product(2), bf16=TERA) for _ in range(4)]
    assert ({last.mfu for last in seen}, seen[-1].hfu) == ({None}, near(10 / BF16_PEAK))
    assert (len(caught), product.watched) == (1, 2)


def test_the_result_has_a_row_for_each_measured_step_and_a_mean_without_the_warm_up(gpu, tmp_path):
    with Meter(types=["bf16"], every=1) as meter:
        with pytest.raises(ncu_flops.ProgramError, match="no step"):
            meter.result()
        for seconds, done in [(5, 90), (1, 11), (0.1, 11), (0.1, 11), (0.1, 11)]:
            gpu.step(meter, flops=10 * TERA, bf16=done * TERA, seconds=seconds)
    meter.result().save(tmp_path / "steps.json")
    result = ncu_flops.read_report(tmp_path / "steps.json")
    rows = result.regions.select("name", "duration_ns", "counted_tensor_ratio", "tflops").rows()
    assert (len(rows), rows[0], rows[-1]) == (5, ("step 1", 5 * 10**9, 9, 2), ("step 5", 10**8, near(1.1), 100))
    assert (result.time_base, result.warnings) == ("step_time", [])
    mean = result.to_dict()["utilization"]
    assert (mean["steps"], mean["mfu"], mean["hfu"]) == (3, near(100 / BF16_PEAK), near(110 / BF16_PEAK))
    assert "5 measured steps" in str(result) and "kernel" not in str(result)


def test_a_share_above_one_is_not_given(gpu):
    with Meter(types=["bf16"]) as meter, pytest.warns(UserWarning, match="formula is too high"):
        last = gpu.step(meter, flops=500 * TERA, bf16=50 * TERA)
    assert (last.mfu, last.model_tflops, last.hfu) == (None, None, near(500 / BF16_PEAK))


def test_a_type_that_is_left_out_still_decides_the_formulas_peak(gpu):
    with Meter(types=["bf16"]) as meter, pytest.warns(UserWarning, match="work in fp8, which types= leaves out"):
        last = gpu.step(meter, flops=100 * TERA, bf16=40 * TERA, fp8=60 * TERA)
    assert (last.tensor_flops, last.hfu, last.mfu) == (40 * TERA, None, near(400 / BF16_PEAK + 600 / FP8_PEAK))


def test_where_counters_are_refused_nvml_gives_an_estimate(gpu, monkeypatch):
    taken, freed, handles = {}, [], iter(range(1, 99))

    def metrics_get(pointer):
        request = pointer._obj
        assert (request.version, request.numMetrics, request.metrics[0].metricId) == (1, 1, 5)
        assert taken[request.sample2] - taken[request.sample1] > 0.1 and request.sample1 not in freed
        request.metrics[0].value = 42.0

    nvml = types.SimpleNamespace(
        nvmlDeviceGetHandleByUUID=lambda name, _: name != b"GPU-00000000-0000-0000-0000-000000000000",
        nvmlGpmSampleAlloc=lambda answer: setattr(answer._obj, "value", next(handles)),
        nvmlGpmSampleGet=lambda _, sample: taken.update({sample.value: gpu.now}),
        nvmlGpmSampleFree=lambda sample: freed.append(sample.value),
        nvmlGpmMetricsGet=metrics_get,
    )
    monkeypatch.setattr(activity, "_library", lambda: nvml)
    gpu.failure = "cuptiRangeProfilerStart:26"
    with Meter(every=10) as meter, pytest.warns(UserWarning, match="DCGM"):
        seen = [gpu.step(meter, bf16=TERA) for _ in range(21)][::10]
    assert [(last.hfu, last.tensor_activity_estimate) for last in seen] == [(None, None), (None, 0.42), (None, 0.42)]
    assert freed == [1, 2]


def test_where_counters_are_refused_pytorch_names_the_type_of_a_declared_formula(gpu, product):
    gpu.failure = "cuptiRangeProfilerEnable:35"
    with Meter(every=1) as meter, pytest.warns(UserWarning, match="administrator"):
        shares = [gpu.step(meter, flops=TERA, call=product(2)).mfu for _ in range(3)]
    assert (shares, product.watched) == ([near(10 / BF16_PEAK)] * 3, 1)


def test_a_rank_counts_its_own_gpu(gpu, monkeypatch):
    gpu.gpus_in_use = {0, 1}
    yes, cuda = lambda: True, {"current_device": lambda: 0, "is_current_stream_capturing": lambda: False}
    job = types.SimpleNamespace(is_available=yes, is_initialized=yes, get_world_size=lambda: 2)
    monkeypatch.setitem(sys.modules, "torch.distributed", job)
    monkeypatch.setitem(sys.modules, "torch.cuda", types.SimpleNamespace(is_initialized=yes, **cuda))
    with Meter() as meter:
        assert gpu.step(meter, flops=1, bf16=1).tensor_flops == 1


@pytest.mark.parametrize(
    ("failure", "told"),
    [
        ("cuptiRangeProfilerEnable:35", "administrator"),
        ("cuptiRangeProfilerStart:26", "DCGM"),
        ("cuptiRangeProfilerStop:999", "cuptiRangeProfilerStop"),
        ("cuCtxSynchronize:700", "compute-sanitizer"),
    ],
)
def test_a_failure_warns_once_and_the_loop_goes_on_with_times_and_mfu(gpu, failure, told):
    gpu.failure = failure
    with Meter(types=["bf16"], every=1) as meter, pytest.warns(UserWarning, match=told) as caught:
        last = [gpu.step(meter, flops=TERA, bf16=TERA, host=0.1, seconds=0) for _ in range(3)][-1]
    assert (len(caught), last.step, last.tensor_flops, last.tensor_flops_at_least, last.hfu) == (1, 3, None, None, None)
    assert last.mfu == pytest.approx(10 / BF16_PEAK, rel=1e-3)
    assert [warning["code"] for warning in meter.result().warnings] == ["not_counted"]


def test_a_machine_with_no_driver_warns_once(monkeypatch):
    def no_library():
        raise driver.DriverError("no NVIDIA driver is installed")

    monkeypatch.setattr(driver, "_library", no_library)
    with Meter(every=1) as meter, pytest.warns(UserWarning, match="no NVIDIA driver") as caught:
        for _ in range(3):
            with meter.step(flops=1):
                pass
    assert (len(caught), meter.last.step, meter.last.hfu, meter.last.mfu) == (1, 3, None, None)
    assert meter.result().total["tensor_flops"] is None and "3 measured steps" in str(meter.result())


def test_a_first_step_that_starts_the_gpu_passes_its_turn_on(gpu):
    gpu.gpus_in_use = set()
    with Meter(types=["bf16"], every=4) as meter:
        with meter.step():
            gpu.gpus_in_use = {0}
        assert [gpu.step(meter, bf16=1).step for _ in range(4)] == [2, 2, 2, 5]


def test_of_several_gpus_one_must_be_named(gpu):
    gpu.gpus_in_use = {0, 1}
    with Meter(types=["bf16"]) as meter, pytest.warns(UserWarning, match="GPUs 0, 1.*device=N"):
        last = gpu.step(meter, flops=1, bf16=1)
    assert (last.tensor_flops, last.mfu) == (None, None)
    with Meter(types=["bf16"], device=0) as meter:
        assert gpu.step(meter, bf16=1).tensor_flops == 1
    with Meter(every=1, device=5) as meter, pytest.warns(UserWarning, match="not used GPU 5"):
        gpu.step(meter), gpu.step(meter)


def test_a_step_that_raises_is_dropped_and_a_nested_one_is_part_of_the_outer(gpu):
    with Meter(types=["bf16"], every=10) as meter:
        with pytest.raises(KeyError), meter.step():
            gpu.launch(bf16=100)
            raise KeyError
        with meter.step():
            gpu.step(meter, bf16=1)
            gpu.step(meter, bf16=2)
    assert (meter.last.step, meter.last.tensor_flops) == (2, 3)


def test_a_type_that_the_loop_does_not_use_is_doubted_once(gpu):
    with Meter(types=["bf16"], every=1) as meter, pytest.warns(UserWarning, match="no tensor work in bf16") as caught:
        gpu.step(meter, fp16=1), gpu.step(meter, fp16=1, flops=1)
    assert (len(caught), meter.last.hfu) == (1, None)


def test_a_formula_of_zero_gives_no_mfu_beside_tensor_work(gpu):
    with Meter(types=["bf16"]) as meter:
        last = gpu.step(meter, flops=0, bf16=1)
    assert (last.mfu, last.ratio, meter.result().warnings[0]["code"]) == (None, None, "wrong_formula")


def test_a_dropped_meter_frees_the_counters_and_a_second_one_is_told(gpu):
    first = Meter(types=["bf16"])
    gpu.step(first, bf16=1)
    with pytest.warns(UserWarning, match="already counts"):
        gpu.step(Meter(), bf16=1)
    del first
    with Meter(types=["bf16"]) as meter:
        assert gpu.step(meter, bf16=2).tensor_flops == 2


@pytest.mark.parametrize(
    "arguments",
    [
        {"types": ["int8"]},
        {"types": []},
        {"every": 0},
        {"every": 1.5},
        {"warmup": -1},
        {"device": "cuda"},
        {"peak_tflops": 0},
    ],
)
def test_a_wrong_argument_is_named(arguments):
    with pytest.raises(ncu_flops.InputError, match=f"{next(iter(arguments))}= takes"):
        Meter(**arguments)
