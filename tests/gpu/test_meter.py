"""`ncu_flops.Meter` on work that is known by construction."""

import time

import pytest

from ncu_flops import Meter, profile

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("error:ncu_flops")]
SIZE = 2048
PRODUCT = 2 * SIZE**3


@pytest.fixture
def a():
    matrix = torch.randn(SIZE, SIZE, device="cuda", dtype=torch.bfloat16)
    matrix @ matrix
    return matrix


def counts(work, steps=3, **options):
    with Meter(**{"types": ["bf16"], "every": 1} | options) as meter:
        for _ in range(steps):
            with meter.step(flops=PRODUCT):
                work()
            yield meter.last.tensor_flops


def test_a_cuda_graph(a):
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        a @ a @ a
    assert list(counts(graph.replay)) == [2 * PRODUCT] * 3


def test_with_the_gpu_nearly_full(a):
    ballast = torch.empty(torch.cuda.mem_get_info()[0] * 4 // 5, dtype=torch.uint8, device="cuda")
    print(f"{ballast.numel() / 2**30:.1f} GiB allocated")
    assert list(counts(lambda: a @ a)) == [PRODUCT] * 3
    del ballast
    torch.cuda.empty_cache()


def test_only_the_measured_steps_count_and_the_backward_pass_with_them(a):
    a.requires_grad_()
    assert list(counts(lambda: torch.autograd.grad(a @ a, a, a.detach()), steps=5, every=2)) == [3 * PRODUCT] * 5


def test_a_mix_is_counted_from_the_first_step_and_pytorch_gives_its_formula(a):
    half = a.half()
    half @ half
    with Meter(every=1) as meter:
        for products in (1, 3, 2):
            with meter.step():
                for _ in range(products):
                    a @ a, half @ half
            assert (meter.last.tensor_flops, meter.last.ratio) == (2 * products * PRODUCT, 1)
            assert meter.last.mfu == pytest.approx(meter.last.hfu)


def test_no_count_is_carried_over_where_a_type_takes_more_than_one_pass(a):
    half, products = a.half(), iter((1, 3, 2))
    half @ half
    found = counts(lambda: [half @ half for _ in range(next(products))], types=["fp16"])
    assert list(found) == [PRODUCT, 3 * PRODUCT, 2 * PRODUCT]


@pytest.mark.parametrize("backend", ["EFFICIENT_ATTENTION", "CUDNN_ATTENTION"])
def test_a_causal_mask_tensor_halves_the_formula(a, backend):
    query, mask = a.view(4, 8, 1024, 128).requires_grad_(), torch.ones(1024, 1024, device="cuda").tril().bool()

    def step():
        with torch.nn.attention.sdpa_kernel(getattr(torch.nn.attention.SDPBackend, backend)):
            torch.nn.functional.scaled_dot_product_attention(query, query, query, mask).sum().backward()

    step()
    with Meter() as meter, meter.step():
        step()
    forward = 4 * 8 * 1024**2 // 2 * 4 * 128
    assert meter.last.model_tflops * 1e12 * meter.last.seconds == pytest.approx(3 * forward)
    assert (
        sum(op["analytic_flops"] for op in profile(step).to_dict()["ops"] if "attention" in op["name"]) == 3.5 * forward
    )


def test_work_outside_the_first_pass_is_found(a):
    wide = a.double()
    wide @ wide
    assert list(counts(lambda: wide @ wide, steps=5, types=None))[::4] == [None, PRODUCT]


def test_a_steps_time_is_the_loops_where_the_host_runs_ahead(a):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    with Meter(every=50) as meter:
        for number in range(1, 52):
            if number in (11, 41):
                (start if number == 11 else end).record()
            with meter.step():
                time.sleep(0.002)
                for _ in range(300):
                    a @ a
    assert meter.last.seconds * 1e3 == pytest.approx(start.elapsed_time(end) / 30, rel=0.05)


def logged(folder, *tags):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    (file,) = folder.rglob("events.out.tfevents.*")
    return [[event.value for event in events.EventAccumulator(str(file)).Reload().Scalars(tag)] for tag in tags]


def test_the_callback_logs_hfu_and_mfu_in_transformers(a, tmp_path):
    transformers = pytest.importorskip("transformers")
    from ncu_flops.integrations.transformers import MeterCallback

    class Model(torch.nn.Linear):
        def forward(self, labels):
            return {"loss": (a @ self.weight).float().mean()}

    arguments = transformers.TrainingArguments(
        tmp_path, max_steps=6, gradient_accumulation_steps=2, logging_steps=1, report_to="tensorboard"
    )
    model, callback = Model(SIZE, SIZE, bias=False).bfloat16(), MeterCallback()
    transformers.Trainer(model, arguments, train_dataset=[{"labels": 0}] * 200, callbacks=[callback]).train()
    (hfu,), (mfu,) = logged(tmp_path, "train/hfu", "train/mfu")
    assert 0 < hfu == pytest.approx(mfu)
    assert callback.result().total["flops_at_least"] == 4 * PRODUCT


def test_the_callback_logs_hfu_and_mfu_in_lightning(a, tmp_path):
    lightning = pytest.importorskip("lightning")
    from ncu_flops.integrations.lightning import MeterCallback

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(a.clone())

        def training_step(self, _batch):
            return (a @ self.weight).mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)

    trainer = lightning.Trainer(devices=1, max_steps=6, default_root_dir=tmp_path, callbacks=[MeterCallback()])
    trainer.fit(Model(), range(10))
    (hfu,), (mfu,) = logged(tmp_path, "hfu", "mfu")
    assert 0 < hfu == pytest.approx(mfu)


def test_a_step_has_its_own_time(a):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    with Meter(types=["bf16"], every=1) as meter:
        for _ in range(2):
            with meter.step(flops=1000 * PRODUCT):
                start.record()
                for _ in range(1000):
                    a @ a
                end.record()
    assert meter.last.seconds * 1e3 == pytest.approx(start.elapsed_time(end), rel=0.05)
    assert pytest.approx(meter.last.hfu) == meter.last.mfu < meter.last.ratio == 1


def test_a_graph_can_be_captured_inside_a_measured_step(a):
    def work():
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            a @ a
        graph.replay()

    assert list(counts(work)) == [PRODUCT] * 3
