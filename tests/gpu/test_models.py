"""Whole models that have never heard of ncu-flops. They take minutes, and ncu profiles one process at a time."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import ncu_flops
from ncu_flops.engines.ncu import find_ncu
from ncu_flops.model.rows import NO_OPERATOR

pytestmark = pytest.mark.gpu
MODELS = Path(__file__).with_name("models")
AS_ONE_RANGE = """
import runpy, sys, torch
torch.cuda.synchronize()
with torch.cuda.profiler.profile():
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
    torch.cuda.synchronize()
"""


def under_plain_ncu(words, folder, env):
    """The program's bf16 tensor FLOPs, with nothing of ours in the process. Kernel by kernel it takes minutes."""
    flags = ["--replay-mode", "app-range", "--import-sass", "no", "--clock-control", "none", "-o", folder / "plain"]
    flags += ["--metrics", "sm__ops_path_tensor_src_bf16_dst_fp32.sum"]
    command = [find_ncu().path, *flags, sys.executable, "-c", AS_ONE_RANGE, *words]
    subprocess.run(command, env=env, check=True, capture_output=True)
    return ncu_flops.read_report(folder / "plain.ncu-rep").total["flops_by_type"]["tensor_bf16"]


def products_of(result):
    return sum(op["analytic_flops"] for op in result["ops"] if op["name"] in ("aten::convolution", "aten::addmm"))


def assert_the_engines_agree(by_cupti, by_ncu):
    assert (by_cupti["settings"]["engine"], by_ncu["settings"]["level"]) == ("cupti", "exact")
    for op, expected in zip(by_cupti["ops"], by_ncu["ops"], strict=True):
        fields = ("name", "shapes", "phase", "module", "calls", "kernels")
        assert [op[field] for field in fields] == [expected[field] for field in fields]
        assert op["tensor_flops"] == sum(expected["flops_by_type"][f"tensor_{name}"] for name in ("bf16", "tf32"))
    scalar = pytest.approx(by_ncu["total"]["scalar_flops"], abs=1e-4 * by_cupti["total"]["flops"])
    assert by_cupti["total"]["scalar_flops"] == scalar


@pytest.mark.parametrize(
    ("library", "script", "flags"),
    [("torchvision", "resnet50.py", []), ("transformers", "gpt2.py", []), ("transformers", "gpt2.py", ["--compile"])],
    ids=["resnet50", "gpt2", "compiled"],
)
def test_a_model(live, tmp_path, library, script, flags):
    pytest.importorskip(library)
    env = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor")}
    result = live("run", "--keep", tmp_path, MODELS / script, *flags, env=env)
    by_default = live("run", MODELS / script, *flags, env=env)
    (tmp_path / "results.json").write_text(json.dumps([by_default, result]))
    assert_the_engines_agree(by_default, result)
    assert NO_OPERATOR not in {op["name"] for op in result["ops"]}
    assert result["total"]["formula_share"] >= 0.99
    assert ncu_flops.read_report(tmp_path / "report.ncu-rep").total == result["total"]
    fused = [op for op in result["ops"] if op["name"].startswith("triton_")]
    assert bool(fused) == bool(flags)
    assert [op["name"] for op in fused if op["analytic_flops"] != 0 and not op["flops"]] == []
    if script == "resnet50.py":
        assert products_of(live("estimate", "--gpu", "H100", MODELS / script)) == products_of(result)
    # The compile cache is warm now, so plain ncu sees no autotuning either.
    assert result["total"]["tensor_flops"] == under_plain_ncu([MODELS / script, *flags], tmp_path, env)


def test_multiplying_gives_the_totals_of_every_call(live, tmp_path):
    pytest.importorskip("transformers")
    once, every = (
        live("run", "--keep", tmp_path / name, *flags, MODELS / "gpt2.py", "--layers", 2)["total"]
        for name, flags in (("once", []), ("every", ["--every-call"]))
    )
    assert (once["multiplied_kernels"] > 0, every["multiplied_kernels"]) == (True, 0)
    assert (once["kernels"], once["tensor_flops"]) == (every["kernels"], every["tensor_flops"])
    assert once["scalar_flops"] == pytest.approx(every["scalar_flops"], rel=0.001)


def test_one_step_and_its_utilization(live):
    pytest.importorskip("transformers")
    flags = ["--level", "tensor", "--types", "bf16", "--step", 1, "--step-time", "10ms"]
    result = live("run", *flags, MODELS / "gpt2.py", "--layers", 1, "--steps", 10**6)
    tokens, width, words = 4 * 512, 768, 50257
    products = sum(op["analytic_flops"] for op in result["ops"] if op["name"] in ("aten::mm", "aten::addmm"))
    assert products == 3 * 2 * tokens * (12 * width**2 + width * words)
    assert (result["steps"], {op["phase"] for op in result["ops"]}) == (1, {"forward", "backward", "optimizer"})
    assert result["utilization"]["mfu_at_least"] >= products / 0.01 / result["utilization"]["peak_tflops"] / 1e12


def test_two_ranks(live):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    result = live(
        "run",
        "--engine",
        "ncu",
        "--",
        *torchrun,
        MODELS / "data_parallel.py",
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    # The forward and the weight's gradient, on 1024 and 2048 rows.
    each = 2 * 2 * 1024**3
    assert [(rank["rank"], rank["tensor_flops"]) for rank in result["ranks"]] == [(0, each), (1, 2 * each)]
    assert result["total"]["tensor_flops"] == 3 * each
    assert {row["rank"] for row in result["collectives"] if "allreduce" in row["name"]} == {0, 1}
