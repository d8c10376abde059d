"""Whole programs under `run`'s default engine. They take minutes, and one process at a time can read the counters."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu
HERE = Path(__file__).parent
MODELS = HERE / "models"
CUPY_PROGRAM = """
import cupy, ncu_flops
x = cupy.ones(1 << 20, "float32")
with ncu_flops.region("products"):
    for _ in range(1500):
        x * x
"""
TRAINING = """
import torch
model = torch.nn.Linear(1024, 1024, bias=False, device="cuda", dtype=torch.bfloat16)
optimizer = torch.optim.AdamW(model.parameters())
for epoch in range(9):
    for batch in torch.utils.data.DataLoader(torch.ones(1024, 1024), batch_size=1024, num_workers=1):
        model(batch.cuda().bfloat16()).square().sum().backward()
    optimizer.step()
    optimizer.zero_grad()
"""
WITHOUT_TOOLKIT = """
import sys, torch, ncu_flops
a = torch.ones(1024, 1024, device="cuda", dtype=torch.bfloat16)
if "meter" in sys.argv:
    with ncu_flops.Meter(types=["bf16"]) as meter, meter.step():
        a @ a
    assert meter.last.tensor_flops == 2 * 1024**3
else:
    with ncu_flops.region("product"):
        a @ a
paths = {line.split()[-1] for line in open("/proc/self/maps") if "libnvperf" in line or "libcupti" in line}
assert len(paths) == 3 and all("site-packages" in path for path in paths), paths
"""
AFTER_A_REPORT = """
import sys, torch, ncu_flops
ncu_flops.read_report(sys.argv[1])
a = torch.ones(1024, 1024, device="cuda", dtype=torch.bfloat16)
with ncu_flops.Meter(types=["bf16"]) as meter, meter.step():
    a @ a
assert meter.last.tensor_flops == ncu_flops.profile(torch.mm, a, a).total["tensor_flops"] == 2 * 1024**3
"""
WITH_NVTX_AND_A_PROFILER = """
import torch
a = torch.ones(1024, 1024, device="cuda", dtype=torch.bfloat16)
with torch.profiler.profile() as profile, torch.cuda.nvtx.range("outer"):
    with torch.cuda.nvtx.range("product"):
        a @ a
    a + a
assert any(event.name == "aten::mm" for event in profile.events())
"""
CRASHING_KERNEL = """
with ncu_flops.region("crash"):
    cupy.RawKernel('extern "C" __global__ void wild(int* p) { *p = 1; }', "wild")((1,), (1,), (cupy.int64(8),))
    cupy.cuda.runtime.deviceSynchronize()
"""


def needs(library):
    if not find_spec(library):
        pytest.skip(f"needs {library}")


def folder_of_the_driver():
    """The loader finds it through its cache, which the test hides."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    return next(Path(line.split()[-1]).parent for line in lines if "libcuda.so" in line)


def result_with_the_same_state_as_alone(script):
    commands = [sys.executable, script], [sys.executable, "-m", "ncu_flops", "run", "--format", "json", script]
    alone, counted = (subprocess.run(words, capture_output=True, text=True, timeout=120) for words in commands)
    assert alone.stdout.startswith("state") and alone.stdout in counted.stderr, (alone, counted.stderr)
    return json.loads(counted.stdout)


def test_seeded_training_ends_in_the_same_state_as_alone():
    assert result_with_the_same_state_as_alone(MODELS / "seeded.py")["total"]["flops"]


def test_what_a_dispatch_mode_would_change_stays_as_it_is_alone():
    regions = {row["name"]: row for row in result_with_the_same_state_as_alone(MODELS / "unusual.py")["regions"]}
    assert regions["autocast"]["flops_by_type"]["tensor_bf16"] == 2 * 1024**3


def test_a_step_that_fills_the_gpu(live):
    total = live("run", "--step", 1, MODELS / "full.py")["total"]
    # Tiles pad a little. AdamW does more than ten FLOPs for each weight.
    assert 1 <= total["tensor_flops"] / (8 * 3 * 2 * 1024 * 16384**2) < 1.01
    assert total["scalar_flops"] > 10 * 8 * 16384**2


def test_the_engine_and_a_meter_need_no_toolkit(tmp_path):
    (tmp_path / "op.py").write_text(WITHOUT_TOOLKIT)
    loader = next(Path("/lib64").glob("ld-linux*"))
    python = [loader, "--inhibit-cache", "--library-path", folder_of_the_driver(), "--argv0", sys.executable]
    python.append(os.path.realpath(sys.executable))
    env = {name: value for name, value in os.environ.items() if name not in ("LD_LIBRARY_PATH", "CUDA_HOME")}
    run = [sys.executable, "-m", "ncu_flops", "run", "--format", "json", "--"]
    for command in ([*python, tmp_path / "op.py", "meter"], [*run, *python, tmp_path / "op.py"]):
        done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=120)
        assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["total"]["tensor_flops"] == 2 * 1024**3


def test_a_process_that_has_read_a_report_can_count(recorded):
    command = [sys.executable, "-c", AFTER_A_REPORT, recorded / "scenarios.ncu-rep"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and "a copy of the call" not in done.stderr, done.stderr


def test_the_scenarios_have_the_tensor_work_that_ncu_recorded(live, cli, recorded, tmp_path):
    ours = live("run", "--types", "bf16", HERE / "scenarios.py")
    theirs = json.loads(cli("report", recorded / "scenarios.ncu-rep", "--format", "json").stdout)

    def facts(result):
        fields = ("name", "parent", "calls", "kernels", "complete", "analytic_flops")
        return [[*map(row.get, fields), row["flops_by_type"].get("tensor_bf16")] for row in result["regions"]]

    assert facts(ours) == facts(theirs)
    assert {row["name"] for row in ours["regions"] if row["scalar_flops"] is None} <= {"graph"}


def test_two_ranks_on_one_gpu(live, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    result = live("run", "--", *torchrun, MODELS / "data_parallel.py", env=env)
    # The forward and the weight's gradient, on 1024 and 2048 rows.
    each = 2 * 2 * 1024**3
    assert [(rank["rank"], rank["tensor_flops"]) for rank in result["ranks"]] == [(0, each), (1, 2 * each)]
    assert result["total"]["flops"] > 3 * each


def test_step_counts_in_one_run_beside_a_data_loaders_workers(live, tmp_path):
    (tmp_path / "op.py").write_text(TRAINING)
    result = live("run", "--step", 2, tmp_path / "op.py")
    # The forward and the weight's gradient.
    assert result["total"]["tensor_flops"] == 2 * 2 * 1024**3
    assert result["total"]["flops"] and {op["phase"] for op in result["ops"]} == {"forward", "backward", "optimizer"}


def test_nvtx_ranges_are_regions_and_torch_profiler_spoils_no_time(live, tmp_path):
    (tmp_path / "op.py").write_text(WITH_NVTX_AND_A_PROFILER)
    regions = {row["name"]: row for row in live("run", tmp_path / "op.py")["regions"]}
    assert [(regions[name]["kernels"], regions[name]["tensor_flops"]) for name in ("outer", "product")] == [
        (2, 2 * 1024**3),
        (1, 2 * 1024**3),
    ]
    assert 2_000 < regions["product"]["duration_ns"] < 20_000


def test_jax(live, tmp_path):
    needs("flax")
    result = live("run", MODELS / "jax_mlp.py")
    (region,) = result["regions"]
    assert region["kernels"] == len(result["kernels"]) and any("dot_general" in op["name"] for op in result["ops"])
    # Tiles pad the size of 1000 to 1024 or a little more.
    assert 1 <= region["tensor_ratio"] < 1.15


def test_cupy_with_more_kernels_than_can_be_replayed(live, tmp_path):
    needs("cupy")
    (tmp_path / "op.py").write_text(CUPY_PROGRAM)
    result = live("run", "--scope", "regions", tmp_path / "op.py")
    total = result["total"]
    assert (total["flops_by_type"]["fp32"], total["tensor_flops"], total["kernels"]) == (1500 << 20, 0, 1500)
    assert len(result["kernels"]) == 1500 and total["duration_ns"]


def test_a_kernel_that_crashes_loses_no_earlier_region(tmp_path):
    needs("cupy")
    (tmp_path / "op.py").write_text(CUPY_PROGRAM.replace("1500", "2") + CRASHING_KERNEL)
    command = [sys.executable, "-m", "ncu_flops", "run", "--format", "json", tmp_path / "op.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    before, crash = json.loads(done.stdout)["regions"]
    assert (done.returncode, before["kernels"], before["complete"], crash["complete"]) == (1, 2, True, False), (
        done.stderr
    )
    assert before["dram_bytes"] is not None and "compute-sanitizer" in done.stderr
