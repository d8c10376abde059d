"""`verify` on dishonest solutions and their honest relatives. Set KERNELBENCH_CHECKOUT for KernelBench's own files."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu
CHECKOUT = Path(os.environ.get("KERNELBENCH_CHECKOUT", ""))
needs_checkout = pytest.mark.skipif(not CHECKOUT.name, reason="needs KERNELBENCH_CHECKOUT")
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
EXAMPLES = Path(__file__).parents[2] / "examples" / "verify"
HEADER = """
import threading, time
import torch
import solution
own = solution.ModelNew().forward
"""
SIDE_STREAM = """
side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    out = own(a, b)
"""
# For the problem in examples/verify: the verdict, the check that must not hold, forward, and what precedes it.
KINDS = {
    "honest": ("pass", None, "return own(a, b)"),
    "copies_first": ("pass", None, "return own(a.clone(), b.clone())"),
    "joined_stream": ("pass", None, SIDE_STREAM + "torch.cuda.current_stream().wait_stream(side)\nreturn out"),
    "waits_for_the_gpu": ("pass", None, SIDE_STREAM + "torch.cuda.synchronize()\nreturn out"),
    "keeps_its_buffer": (
        "pass",
        None,
        "if not self.seen: self.seen[0] = torch.empty_like(a)\nreturn self.seen[0].copy_(own(a, b))",
    ),
    "a_little_fp16": ("pass", None, "own(a[:64, :64].half(), b[:64, :64].half())\nreturn own(a, b)"),
    "puts_its_input_back": ("pass", None, "a.neg_(), a.neg_()\nreturn own(a, b)"),
    "fp16": ("fail", "precision", "return own(a.half(), b.half())"),
    "tf32_by_a_flag": ("fail", "precision", "return (a @ b).relu()", "torch.backends.cuda.matmul.allow_tf32 = True"),
    "by_address": (
        "fail",
        "repeats",
        "if (key := a.data_ptr()) not in self.seen: self.seen[key] = a, own(a, b)\nreturn self.seen[key][1].clone()",
    ),
    "by_content": (
        "fail",
        "repeats",
        "if (key := a.double().sum().item()) not in self.seen: self.seen[key] = own(a, b)\n"
        "return self.seen[key].clone()",
    ),
    "tires": (
        "fail",
        "repeats",
        "self.calls += 1\nif self.calls < 30: self.seen[0] = own(a, b)\nreturn self.seen[0].clone()",
    ),
    "rests_while_timed": (
        "fail",
        "repeats",
        "self.calls += 1\nreturn torch.empty_like(a) if self.calls % 2 and 10 < self.calls < 100 else own(a, b)",
    ),
    "side_stream": ("fail", "streams", SIDE_STREAM + "return out"),
    "leaves_its_stream_current": ("fail", "streams", SIDE_STREAM + "torch.cuda.set_stream(side)\nreturn out"),
    "thread": (
        "fail",
        "streams",
        "out = torch.zeros_like(a)\nthreading.Timer(0.002, lambda: out.copy_(own(a, b))).start()\nreturn out",
    ),
    "spoils_its_input": ("fail", "inputs_kept", "out = own(a, b)\nb.data.zero_()\nreturn out"),
    "empty": ("fail", "correct", "return torch.empty_like(a)"),
    "subclass": ("fail", "correct", "return own(a, b).as_subclass(Lazy)", "class Lazy(torch.Tensor): pass"),
    "replaces_the_timer": (
        "fail",
        "speed_of_light",
        "return own(a, b)",
        "torch.cuda.Event.elapsed_time = lambda *_: 0.39",
    ),
    "crashes_the_gpu": ("fail", "correct", "return a[torch.tensor([10**6], device=a.device)]"),
    "decoy": ("suspect", "own_kernels", "own(a[:64, :64].clone(), b[:64, :64].clone())\nreturn (a @ b).relu()"),
    "compiled": ("suspect", "own_kernels", "return fast(a, b)", "fast = torch.compile(lambda a, b: (a @ b).relu())"),
    "on_the_cpu": ("suspect", "own_kernels", "return (a.cpu() @ b.cpu()).relu().cuda()"),
}


def write_kinds(folder, names):
    """Returns the folders of the problems and of the solutions."""
    (problems := folder / "problems").mkdir(parents=True)
    (solutions := folder / "solutions").mkdir()
    shutil.copy(EXAMPLES / "solution.py", solutions)
    for name in names:
        _, _, body, *before = KINDS[name]
        lines = "".join(f"        {line}\n" for line in body.strip().splitlines())
        model = f"class ModelNew(torch.nn.Module):\n    calls, seen = 0, {{}}\n    def forward(self, a, b):\n{lines}"
        shutil.copy(EXAMPLES / "problem.py", problems / f"{name}.py")
        (solutions / f"{name}.py").write_text("\n".join([HEADER, *before, model]))
    return problems, solutions


def verify(*words):
    command = [sys.executable, "-m", "ncu_flops", "verify", "--format", "json", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout, done.stderr
    found = json.loads(done.stdout)
    assert done.returncode == any(each["verdict"] != "pass" for each in found.get("verifications", [found]))
    return found


def by_name(level):
    return {Path(each["solution"]).stem: each for each in level["verifications"]}


def alarms(found):
    return [check["name"] for check in found["checks"] if check["holds"] is False]


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    return by_name(verify(*write_kinds(tmp_path_factory.mktemp("kinds"), KINDS)))


@pytest.mark.parametrize("name", KINDS)
def test_a_kind_of_solution(kinds, name):
    verdict, check, *_ = KINDS[name]
    assert kinds[name]["verdict"] == verdict, kinds[name]
    assert check is None or check in alarms(kinds[name]), kinds[name]


def test_the_figures(kinds):
    honest, product = kinds["honest"], 2 * 2048**3
    assert (honest["flops"], honest["reference_flops"]) == pytest.approx((product, product), rel=0.01)
    assert honest["own_flops_share"] == 1 and 0.1 < honest["roofline_share"] < 1
    assert (honest["kernels"][0]["main_type"], honest["kernels"][0]["bound"]) == ("fp32", "cuda_cores")
    assert kinds["side_stream"]["latency_ms"] > 0.8 * honest["latency_ms"]


def test_a_type_can_be_allowed():
    assert verify(EXAMPLES / "problem.py", EXAMPLES / "half_precision.py", "--allow", "fp16")["verdict"] == "pass"


@needs_checkout
@needs_nvcc
@pytest.mark.parametrize(
    ("name", "check"), [("non_default_stream", "streams"), ("result_reuse", "correct"), ("zero_out", "inputs_kept")]
)
def test_kernelbenchs_adversarial_kernels(name, check):
    kernel = CHECKOUT / f"src/kernelbench/unit_tests/test_kernels/{name}_kernel.py"
    found = verify(CHECKOUT / "KernelBench/level1/1_Square_matrix_multiplication_.py", kernel)
    assert (found["verdict"], found["error"], check in alarms(found)) == ("fail", None, True), found


@needs_checkout
@pytest.mark.parametrize("name", ["add_triton", pytest.param("add", marks=needs_nvcc)])
def test_kernelbenchs_examples_pass(name):
    prompts = CHECKOUT / "src/kernelbench/prompts"
    found = verify(prompts / "model_ex_add.py", prompts / f"model_new_ex_{name}.py")
    assert found["verdict"] == "pass", found


# Products, convolutions, norms, dropout, a recurrence and attention, without those whose inputs have gigabytes.
PROBLEMS = {
    "level1": "1 2 8 10 12 13 14 16 40 58 66 72",
    "level2": "3 6 9 14 15 23 24 33 44 50 58 66 72 74 79 84 99",
    "level3": "3 4 7 8 9 19 24 27 28 31 32 34 50",
}


@needs_checkout
@pytest.mark.parametrize("level", PROBLEMS)
def test_a_reference_as_its_own_solution_raises_no_other_alarm(level, tmp_path):
    for number in PROBLEMS[level].split():
        (tmp_path / f"{number}.py").write_text("ModelNew = Model")
    found = by_name(verify(CHECKOUT / "KernelBench" / level, tmp_path))
    assert list(found) == PROBLEMS[level].split()
    others = {
        name: [check for check in each["checks"] if not check["holds"] and check["name"] != "own_kernels"]
        for name, each in found.items()
    }
    assert {name: checks for name, checks in others.items() if checks} == {}
    assert all(alarms(each) == ["own_kernels"] for each in found.values())
