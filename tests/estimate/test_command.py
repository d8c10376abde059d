import json
import os
import subprocess
import sys

import pytest

from ncu_flops.model.events.estimate import ScriptRaised

MM = 2 * 32 * 64 * 64
PRODUCT = "import torch\nx = torch.randn(8, 8, device='cuda')\nx = x @ x\n"
TRAINING = """
import torch
from torch.nn import functional as F

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(64, 64, bias=False)

    def forward(self, x):
        assert x.is_cuda and x.device.type == "cuda"
        query = self.linear(x + torch.arange(64, device=x.device).to(x.device)).view(2, 2, 8, 64)
        return F.scaled_dot_product_attention(query, query, query, dropout_p=0.1, is_causal=True)


torch.ones(500, 500) @ torch.ones(500, 500)
net = torch.compile(Net().to(device))
optimizer, scaler = torch.optim.SGD(net.parameters(), lr=0.1), torch.amp.GradScaler()
for batch in torch.utils.data.DataLoader(list(torch.randn(96, 64)), batch_size=32, shuffle=True):
    with torch.autocast("cuda", dtype=torch.bfloat16):
        loss = net(batch.cuda(non_blocking=True)).float().mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    torch.cuda.synchronize()
    print(f"{loss:.2f}", loss.item(), loss.detach().cpu().numpy())
torch.save(net.state_dict(), "checkpoint.pt")
"""
OPERATORS = """
import torch, ncu_flops

with torch.device("cuda"):
    a = torch.empty(2048, 2048, dtype=torch.bfloat16)
a @ a
with ncu_flops.region("product"):
    a @ a
with ncu_flops.region("unknown branch"):
    torch.cond(a.sum() > 0, lambda x: x @ x, lambda x: x @ x @ x, (a,))
with ncu_flops.region("known branch"):
    torch.cond(True, lambda x: x @ x, lambda x: x @ x @ x, (a,))
with ncu_flops.region("no formula"):
    torch.special.i0(a @ a)
"""


@pytest.fixture
def estimate(cli, tmp_path, monkeypatch):
    def run(script, *flags):
        monkeypatch.chdir(tmp_path)
        (tmp_path / "op.py").write_text(script)
        return cli("estimate", "--gpu", "H100", *flags, "op.py")

    return run


def flops_of(document, name):
    return sum(op["analytic_flops"] for op in document["ops"] if name in op["name"])


@pytest.mark.parametrize(("flags", "steps", "causal_share"), [((), 3, 0.5), (("--step", 1, "--full-causal"), 1, 1)])
def test_a_training_script_written_for_cuda(estimate, tmp_path, flags, steps, causal_share):
    document = json.loads(estimate(TRAINING, "--format", "json", *flags).stdout)
    # The forward, and the weight's gradient. The product on the CPU is not the GPU's work.
    assert flops_of(document, "::mm") == steps * 2 * MM
    assert flops_of(document, "attention") == steps * 3.5 * causal_share * 4 * 2 * 2 * 8 * 8 * 64
    assert {op["shapes"][:4] for op in document["ops"] if op["name"] == "aten::mm"} == {"bf16"}
    assert [warning["code"] for warning in document["warnings"]] == ["made_up_values"]
    assert document["total"]["complete"]
    assert not (tmp_path / "checkpoint.pt").exists()


def test_regions_rooflines_and_branches(estimate, cli, tmp_path):
    done = estimate(OPERATORS, "--output", "estimate.json")
    document = json.loads((tmp_path / "estimate.json").read_text())
    regions, gemm = {region["name"]: region for region in document["regions"]}, 2 * 2048**3
    assert done.exit_code == 0
    assert (regions["product"]["analytic_flops"], regions["product"]["analytic_bytes"]) == (gemm, 3 * 2 * 2048**2)
    assert regions["product"]["roofline_ns"] == pytest.approx(gemm / 989.4e3)
    assert regions["unknown branch"]["analytic_flops"] == 2 * gemm + 2048**2
    assert ([warning["code"] for warning in document["warnings"]], document["total"]["complete"]) == (
        ["steered"],
        False,
    )
    assert regions["known branch"]["analytic_flops"] == gemm
    assert (regions["no formula"]["analytic_flops"], regions["no formula"]["analytic_flops_at_least"]) == (None, gemm)
    assert (document["total"]["flops"], document["total"]["duration_ns"], document["time_base"]) == (
        None,
        None,
        "roofline",
    )
    table = cli("report", tmp_path / "estimate.json").stdout
    assert "No formula: aten::i0." in table
    assert "17.4 µs" in table
    products = json.loads(cli("report", tmp_path / "estimate.json", "--filter", "::mm", "--format", "json").stdout)
    assert (products["total"]["analytic_flops"], products["total"]["calls"]) == (5 * gemm, 5)


def test_a_step_time_gives_mfu_and_no_hfu(estimate):
    script = "import torch\nx = torch.empty(8192, 8192, device='cuda', dtype=torch.bfloat16)\nx @ x\n"
    found = json.loads(estimate(script, "--step-time", "10ms", "--format", "json").stdout)["utilization"]
    assert (found["mfu"], found["hfu"]) == (pytest.approx(2 * 8192**3 / 0.01 / 989.4e12), None)


@pytest.mark.parametrize(("script", "told"), [("raise SystemExit(4)", "status 4"), ("print()", "no PyTorch operator")])
def test_a_program_that_fails_or_does_nothing(estimate, script, told):
    done = estimate(script)
    assert (done.exit_code, told in done.stderr) == (1, True)


FAILURES = {
    "x[x > 0]": "gives depends on data, which fake tensors do not have",
    "assert x.sum().item() == 7": "It checks a value that depends on data",
    "torch.export.export(torch.nn.ReLU(), (x,)).graph": "torch.export makes no graph",
    "torch.onnx.export(torch.nn.ReLU(), (x,))": "torch.onnx.export cannot run",
    "with torch.cuda.graph(torch.cuda.CUDAGraph()): x @ x": "It needs a real GPU",
    "torch.nested.nested_tensor([x, x[:3]], layout=torch.jagged)": "nested tensors",
    "x.as_subclass(type('Image', (torch.Tensor,), {}))": "a subclass of Tensor",
    "type('Image', (torch.Tensor,), {})([1.0]) * 2": "a subclass of Tensor",
    "print(x.sum().item()); x @ x[:3]": None,
    "print(x.sum().item()); import no_such_module": None,
}


def test_the_fake_gpu_is_blamed_only_when_it_is_the_cause_and_a_thread_that_fails_is_told(estimated, tmp_path):
    each = "def fail():\n    {}\n(thread := threading.Thread(target=fail)).start(), thread.join()\n"
    (script := tmp_path / "op.py").write_text(PRODUCT + "import threading\n" + "".join(map(each.format, FAILURES)))
    document, error, messages = estimated(script)
    for event, cause in zip(messages.events_of(ScriptRaised), FAILURES.values(), strict=True):
        assert cause in event.cause if cause else event.cause is None
    assert (error, document.warnings[0].code, document.total.complete) == (None, "partial_run", False)


def test_what_cannot_run_gets_one_line_and_the_work_so_far(estimate):
    done = estimate(PRODUCT + "x[x > 0]", "--format", "json")
    document = json.loads(done.stdout)
    assert (done.exit_code, "Traceback" in done.stderr) == (1, False)
    assert "error: the program ended at op.py:4: The shape that aten.nonzero" in done.stderr
    assert (flops_of(document, "::mm"), document["total"]["complete"]) == (2 * 8**3, False)


def test_a_thread_from_before_torch_is_not_left_out_in_silence(estimate):
    pool = "import concurrent.futures as futures\npool = futures.ThreadPoolExecutor(1)\npool.submit(int).result()\n"
    done = estimate(pool + PRODUCT + "pool.submit(lambda: x @ x).result()", "--format", "json")
    (warning,) = json.loads(done.stdout)["warnings"]
    assert (warning["code"], "before torch was imported" in warning["message"]) == ("partial_run", True)


def test_a_timeout_ends_the_program(estimate):
    done = estimate("import time\ntime.sleep(600)", "--timeout", 0.5)
    assert (done.exit_code, "timed out after 0.5 s" in done.stderr) == (1, True)


def test_sigterm_ends_the_program_too(tmp_path):
    (script := tmp_path / "op.py").write_text("import os, time\nprint(os.getpid())\ntime.sleep(600)")
    command = [sys.executable, "-m", "ncu_flops", "estimate", "--gpu", "H100", script]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as runner:
        child = next(int(line) for line in runner.stderr if line.strip().isdecimal())
        runner.terminate()
        assert runner.wait(60) == 130
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


def test_without_torch_it_says_so(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    (script := tmp_path / "op.py").write_text("import torch")
    done = cli("estimate", "--gpu", "H100", script)
    assert (done.exit_code, "estimate needs torch" in done.stderr) == (3, True)
