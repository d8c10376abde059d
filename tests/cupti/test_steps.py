"""`run --step` times the steps before the profiled ones. The programs' clock moves only when they say so."""

import pytest

LOOP = """
import torch
from torch import nn
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack
simulated_cupti.launch_for_operators(gpu)
now = 0
def spend(ms):
    global now
    now += round(ms * 10**6)
time.perf_counter_ns = lambda: now
net = nn.Linear(64, 32, bias=False, dtype=torch.bfloat16)
optimizer, x = torch.optim.SGD(net.parameters(), lr=0.1), torch.ones(16, 64, dtype=torch.bfloat16)
def train(ms=10):
    net(x).sum().backward()
    spend(ms)
    optimizer.step(), optimizer.zero_grad()
"""
# The input needs no gradient, so a step has two products. The sum adds the rest.
PRODUCTS, MODEL_FLOPS, BF16_PEAK = 2 * 2 * 16 * 64 * 32, 2 * 2 * 16 * 64 * 32 + 16 * 32, 989.4e12


def told(done, cli):
    assert done.exit_code == 0, done.stderr
    return " ".join(cli("report", "kept/result.json").stdout.split())


def test_the_steps_before_run_unwatched_and_give_mfu_without_their_warm_up(run, cli):
    script = """
for ms in (900, 300, 12, 10, 10, 10, 70, 10, 5000, 1):
    modes = [type(mode).__name__ for mode in _get_current_dispatch_mode_stack()]
    print("watched:", gpu.is_watched, "OperatorLabeller" in modes)
    train(ms)
"""
    done = run(LOOP + script, "--step", 8, "--quiet", "--keep", "kept")
    watched = [line.split()[1:] for line in done.stderr.splitlines() if line.startswith("watched:")]
    assert watched == [["True", "True"], *7 * [["False", "False"]], ["True", "True"]]
    assert (done.json["pace"]["timed_steps"], done.json["total"]["tensor_flops"]) == (4, PRODUCTS)
    assert done.json["utilization"]["mfu"] == pytest.approx(MODEL_FLOPS / 0.010 / BF16_PEAK)
    assert "step 9 profiled (counting from 1)" in told(done, cli) and "warming" not in told(done, cli)


def test_a_range_gives_the_mean_and_a_given_time_goes_first(run, cli):
    done = run(LOOP + "for _ in range(9): train()", "--step", "2-4", "--step-time", "20ms", "--keep", "kept")
    assert (done.json["steps"], done.json["total"]["tensor_flops"]) == (3, 3 * PRODUCTS)
    assert done.json["utilization"]["mfu"] == pytest.approx(MODEL_FLOPS / 0.020 / BF16_PEAK)
    assert "steps 3 to 5 profiled" in told(done, cli) and "may still have been warming up" in told(done, cli)


def test_the_first_step_is_never_timed(run, cli):
    done = run(LOOP + "for _ in range(3): train()", "--step", 1, "--keep", "kept")
    assert not done.json.get("utilization") and "pass --step 10" in told(done, cli)


def test_an_evaluation_is_in_neither_the_time_nor_the_flops(run):
    script = """
for step in range(1, 9):
    if step in (3, 5):
        net.eval()
        with torch.no_grad():
            net(x), net(x), spend(3)
        net.train()
    train()
"""
    done = run(LOOP + script, "--step", 4)
    assert (done.json["steps"], done.json["pace"]["timed_steps"]) == (2, 2)
    assert done.json["utilization"]["mfu"] == pytest.approx(MODEL_FLOPS / 0.010 / BF16_PEAK)


def test_idle_time_is_put_down_to_what_the_host_did(run):
    script = """
class Data(torch.utils.data.Dataset):
    def __len__(self): return 9
    def __getitem__(self, index): return spend(50) or index
@torch.library.custom_op("test::plans", mutates_args=())
def plans(x: torch.Tensor) -> None:
    spend(30), gpu.launch("planned", fadd=1)
for _ in torch.utils.data.DataLoader(Data()):
    plans(x)
    gpu.wait(lambda: spend(15))
    train(5)
"""
    first = run(LOOP + script, "--step", 4).json["findings"][0]
    spent = {each["name"] or each["kind"]: round(each["duration_ns"] / 1e6) for each in first["details"]["host_times"]}
    assert (first["cause"], spent) == ("idle", {"data_loader": 50, "test::plans": 30, "wait": 15, "python": 5})


def test_a_measured_cause_goes_before_the_time_that_is_left_over(run):
    loop = "for _ in torch.utils.data.DataLoader(range(9), collate_fn=lambda _: spend(40)): train(60)"
    message = run(LOOP + loop, "--step", 4).json["findings"][0]["message"]
    assert "40% in the data loader, 60% in Python" in message and "more workers" in message


QUEUE = """
from ncu_flops.hooks.torch import step_timer
class Event:
    latest = 0
    def __init__(self, _optimizer):
        self.at = Event.latest = max(Event.latest + GPU_NS, now)
    def query(self): return self.at <= now
    def synchronize(self): globals().update(now=max(now, self.at))
    def elapsed_time(self, other): return (other.at - self.at) / 1e6
step_timer._mark = Event
for _ in range(20): train(HOST_NS / 1e6)
"""


@pytest.mark.parametrize(
    ("host", "gpu", "idle", "said"),
    [(0.1, 1.1, 0, None), (0.1, 2, 0.5, "The host stayed ahead"), (2, 1.1, 0.5, "100% in Python")],
)
def test_the_host_is_blamed_only_where_the_gpu_waited_for_it(run, host, gpu, idle, said):
    """The host's and the GPU's time for a step are multiples of that of its kernels under the profiler."""
    kernels_ns = run(LOOP + "for _ in range(9): train()", "--step", 2).json["total"]["duration_ns"]
    times = round(host * kernels_ns), round(gpu * kernels_ns)
    found = run(f"{LOOP}HOST_NS, GPU_NS = {times}{QUEUE}", "--step", 10).json
    assert found["utilization"]["shares"]["idle"] == pytest.approx(idle, abs=1e-3)
    messages = [each["message"] for each in found["findings"] if each["cause"] == "idle"]
    assert [said in message for message in messages] == [True] * bool(said)


def test_ending_the_program_raises_no_error_about_a_loaders_workers(run):
    script = """
class Slow:
    write = len
    def flush(self): time.sleep(0.3)
for _ in torch.utils.data.DataLoader(range(9), num_workers=1):
    sys.stdout = Slow()
    train()
"""
    done = run(f"import sys{LOOP}{script}", "--step", 1)
    assert (done.exit_code, done.codes) == (0, []), done.stderr


def test_a_mode_of_the_programs_keeps_working(run):
    script = """
from torch.utils.flop_counter import FlopCounterMode
with FlopCounterMode(display=False) as counter:
    train(), train()
assert counter.get_total_flops() == 2 * 2 * 2 * 16 * 64 * 32
for _ in range(9): train()
"""
    done = run(LOOP + script, "--step", 4)
    assert (done.exit_code, done.codes, done.json["total"]["tensor_flops"]) == (0, [], PRODUCTS), done.stderr
    assert done.json["pace"]["step_seconds"] == 0.010


def test_code_that_was_compiled_unwatched_stays_compiled_in_the_profiled_step(run):
    script = """
def backend(graph, inputs):
    print("compiled")
    return lambda *args: gpu.launch("fused", fadd=1) or graph(*args)
net = torch.compile(net, backend=backend)
train()
optimizer.step = torch.compile(optimizer.step, backend=backend)
for step in range(9):
    print("step", step)
    train()
"""
    # The simulated kernels of operators are a mode, which the compiler would not pass over.
    done = run(LOOP.replace("simulated_cupti.launch_for_operators(gpu)", "") + script, "--step", 5)
    assert (done.exit_code, done.codes, done.json["pace"]["step_seconds"]) == (0, [], 0.010), done.stderr
    assert (done.json["total"]["flops"], "compiled" in done.stderr.partition("step 1")[2]) == (2, False)


TRAINERS = {
    "transformers": """
from transformers import Trainer, TrainingArguments
class Model(nn.Linear):
    def forward(self, x, labels=None): return {"loss": super().forward(x).sum()}
def fit(steps, **resuming):
    arguments = TrainingArguments("out", max_steps=steps, save_steps=5, report_to=[], use_cpu=True, disable_tqdm=True)
    Trainer(Model(4, 4), arguments, train_dataset=80 * [{"x": torch.ones(4)}]).train(**resuming)
fit(5)
fit(20, resume_from_checkpoint=True)
""",
    "lightning": """
import gc, lightning
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Linear(4, 4)
    def training_step(self, batch, index): return self.net(batch).sum()
    def configure_optimizers(self): return torch.optim.SGD(self.parameters(), lr=0.1)
for steps in (5, 20):
    trainer = lightning.Trainer(max_steps=steps, logger=False, enable_checkpointing=False, accelerator="cpu")
    gc.collect()
    trainer.fit(Model(), torch.utils.data.DataLoader(80 * [torch.ones(4)]))
""",
}


# Five steps of an earlier fit come first. The Trainer then resumes, and Lightning starts again from its step 0.
@pytest.mark.parametrize(
    ("package", "heading"),
    [("transformers", "step 8 profiled (as Trainer"), ("lightning", "step 2 profiled (as Lightning")],
)
def test_the_heading_has_the_trainers_own_number(run, cli, package, heading):
    pytest.importorskip(package)
    assert heading in told(run(f"{LOOP}del optimizer\n{TRAINERS[package]}", "--step", 7, "--keep", "kept"), cli)


@pytest.mark.parametrize("text", ["0", "5-3", "x", "1-", "2,4"])
def test_what_is_no_step_is_refused(run, text):
    done = run("", "--step", text)
    assert (done.exit_code, done.starts, "10-14" in done.stderr) == (2, 0, True)
