"""`ncu-flops run` with the cupti engine, on a simulated GPU."""

import json
from pathlib import Path

import pytest
from simulated_cupti import DRAM_BYTES, DURATION_NS

import ncu_flops
from ncu_flops.engines.cupti import following

LOADER = "threading.Thread(target=lambda: (gpu.pin_memory(), time.sleep(60)), daemon=True).start(); time.sleep(0.2)"


def test_kernels_that_no_operator_owns_get_every_count_in_one_run(run):
    done = run("""
with region("outer", flops=100):
    gpu.launch("_Z4gemmIfEvPT_", 7, fp16=100, sparse_fp16=20, ffma=3)
    with region("inner"):
        gpu.launch("other", int8=50, tf32=4, dadd=1)
gpu.launch("outside", bf16=1000)
""")
    assert (done.exit_code, done.codes) == (0, []), done.stderr
    first, second = done.json["kernels"]
    assert (first["name"], first["grid"][0], first["tensor_flops"], first["flops"]) == (
        "void gemm<float>(float*)",
        7,
        120,
        126,
    )
    assert (second["regions"], second["int_ops"], second["flops"]) == (["outer", "inner"], 50, 5)
    outer = done.regions["outer"]
    assert (outer["ratio"], outer["duration_ns"]) == (1.31, 2 * DURATION_NS)
    assert (first["basis"]["tensor_fp16"], first["basis"]["tensor_fp64"]) == ("counters", "ruled_out")
    settings = done.json["settings"]
    assert (settings["engine"], settings["level"], settings["passes"], done.starts) == ("cupti", "counters", 2, 1)
    assert "with CUPTI, the default for a Python program" in done.stderr


def test_dram_bytes_are_the_kernels_own(run):
    done = run('for _ in range(70):\n    gpu.launch("gemm", bf16=2)', "--level", "tensor")
    assert [kernel["dram_bytes"] for kernel in done.json["kernels"]] == 70 * [DRAM_BYTES]
    assert (done.json["total"]["tensor_flops"], done.json["settings"]["passes"]) == (140, 1)


def test_the_usual_types_share_one_pass_and_one_session(run):
    done = run(
        "for kind in ('bf16', 'fp16', 'fp8'): gpu.launch(kind, **{kind: 8})\nprint(gpu.sessions, gpu.replays)",
        "-q",
        "--level",
        "tensor",
    )
    assert (done.json["total"]["tensor_flops"], done.stderr.split()[:2]) == (24, ["1", "0"])


def test_types_all_rules_nothing_out(run):
    done = run("gpu.launch(ffma=5)", "--types", "all", "--level", "tensor")
    assert (done.starts, set(done.json["kernels"][0]["basis"].values())) == (1, {"counters"})


def test_named_types_leave_the_others_unknown(run):
    total = run("gpu.launch(tf32=8, bf16=1)", "--level", "tensor", "--types", "tf32").json["total"]
    assert (total["flops_by_type"]["tensor_tf32"], total["tensor_flops"]) == (8, None)
    assert "tensor_bf16" not in total["flops_by_type"]


def test_half_precision_is_exact_where_the_code_has_one_kind_of_instruction(run):
    done = run("""
gpu.launch("transpose", constant=1000, conversion=500, fadd=7)
gpu.launch("arithmetic", fp16_fma=10, bf16_add=3)
""")
    moved, computed = (kernel["flops_by_type"] for kernel in done.json["kernels"])
    assert (moved["fp16"], moved["bf16"], computed["fp16"], computed["bf16"]) == (0, 0, 40, 6)
    assert (done.json["total"]["flops"], done.json["total"]["flops_at_least"], done.codes) == (53, 53, [])


@pytest.mark.parametrize(("products", "codes"), [(0, ["not_counted"]), (10, [])])
def test_atomic_adds_are_named_where_they_could_matter(run, products, codes):
    done = run(f"gpu.launch('scatter', atomic=1000)\nfor _ in range({products}): gpu.launch(bf16=5 * 10**8)")
    assert (done.codes, "--level exact" in done.stderr) == (codes, bool(codes))


@pytest.mark.parametrize(("others", "codes"), [(0, ["half_upper_bound"]), (10**8, [])])
def test_a_true_mix_is_a_bound_and_is_warned_of_only_where_it_shows(run, others, codes):
    done = run(f"gpu.launch(fp16_fma=10, constant=5, conversion=100, bf16={others})")
    assert (done.json["total"]["flops_by_type"]["half"], done.codes) == (60, codes)


@pytest.mark.parametrize(
    "cause", ["gpu.free_bytes = 20 << 30", "gpu.share_memory()", "os.environ['RANK'] = '0'", LOADER]
)
def test_where_a_replay_is_unsafe_or_too_dear_the_one_launch_gives_tensor_work_and_time(run, cause):
    done = run(f"{cause}\ngpu.launch(bf16=8, fadd=1)\nassert not gpu.replays")
    total = done.json["total"]
    assert (done.exit_code, total["tensor_flops"], total["duration_ns"], total["flops"]) == (0, 8, DURATION_NS, None)
    assert done.codes == ["not_counted"] and "ncu-flops run --engine ncu" in done.json["warnings"][0]["message"]


def test_each_of_many_launches_has_its_row_and_its_own_count(run):
    done = run("""
from ncu_flops.engines.cupti.inside import lone_kernels
lone_kernels.EVERY_KERNEL_SECONDS = 0
for _ in range(1100):
    gpu.launch("sweep", fadd=4)
gpu.launch("sweep", fadd=5)
gpu.launch("product", ffma=100)
assert gpu.replays < 20
""")
    *sweeps, unlike, product = done.json["kernels"]
    assert {(each["flops"], each["duration_ns"]) for each in sweeps} == {(4, DURATION_NS)}
    # No launch that was timed executed the same instructions.
    assert (unlike["flops"], unlike["duration_ns"], done.codes) == (5, None, ["not_counted"])
    assert (product["flops"], product["duration_ns"], done.json["total"]["flops"]) == (200, DURATION_NS, 4605)


def test_the_programs_nvtx_ranges_are_regions_and_xlas_name_operators(run):
    done = run("""
gpu.nvtx("nvtxDomainCreateA", "TSL", answer=5)
gpu.nvtx("nvtxDomainRegisterStringA", 5, "XlaModule:#hlo_module=jit_step#", answer=6)
gpu.nvtx("nvtxDomainRegisterStringA", 5, "Thunk:#name=jit(step)/dot_general,hlo_op=custom-call.3#", answer=7)
gpu.nvtx("nvtxRangeStartA", "epoch", answer=9)
gpu.nvtx("nvtxRangePushA", "forward")
gpu.nvtx("nvtxDomainRangePushEx", 5, (3, 6))
gpu.nvtx("nvtxDomainRangePushEx", 5, (3, 7))
gpu.launch("gemm", bf16=8), gpu.launch("split", fadd=1)
gpu.nvtx("nvtxRangePop")
gpu.nvtx("nvtxDomainRangePop", 5)
gpu.launch("later", fadd=2)
gpu.nvtx("nvtxRangeEnd", 9)
gpu.launch("last", fadd=4)
""")
    assert {name: row["flops"] for name, row in done.regions.items()} == {"epoch": 11, "forward": 9}
    assert [kernel["op"] for kernel in done.json["kernels"]] == [*2 * ["jit(step)/dot_general"], None, None]


def test_a_graph_keeps_its_counts_whole_and_names_its_kernels(run, cli):
    done = run(
        """
with region("r"):
    gpu.launch("before", fadd=1)
    gpu.capture(lambda: gpu.launch("captured", bf16=1000))
    gpu.replay(("gemm", dict(bf16=8)), ("add", dict(fadd=2)), ("gemm", dict(bf16=8)))
""",
        *("--keep", "kept"),
    )
    _, graph = done.json["kernels"]
    assert (graph["flops_at_least"], graph["duration_ns"], done.regions["r"]["kernels"]) == (16, 3 * DURATION_NS, 4)
    assert (graph["tensor_flops"], graph["scalar_flops"], done.codes) == (16, None, ["not_counted"])
    assert [(each["name"], each["calls"]) for each in graph["counted_together"]] == [("gemm", 2), ("add", 1)]
    assert [path.name for path in Path("kept").iterdir()] == ["result.json"]
    assert json.loads(cli("report", "kept/result.json", "--format", "json").stdout) == done.json
    assert "3 kernels together: gemm, add" in cli("report", "kept/result.json", "--by", "kernel").stdout
    assert ncu_flops.read_report("kept/result.json").kernels["counted_together"].list.len().to_list() == [0, 2]


def test_a_kernel_that_could_not_be_patched_has_no_scalar_count(run):
    done = run("gpu.launch(unpatched=1)", "--types", "bf16")
    assert (done.json["total"]["scalar_flops"], "not_counted" in done.codes) == (None, True)


def test_a_second_gpu_is_named_and_its_rows_are_unknown(run):
    script = "with region('first'): gpu.launch(fadd=1)\ngpu.gpu = 1\nwith region('second'): gpu.launch(fadd=1)"
    done = run(script)
    assert (done.exit_code, done.regions["first"]["flops"], done.regions["second"]["flops"]) == (0, 1, None)
    assert (done.regions["second"]["gpu"], done.json["total"]["flops"]) == (1, None)
    assert "a second GPU (number 1)" in done.stderr


@pytest.mark.parametrize(
    ("ending", "told"),
    [
        ("os.kill(os.getpid(), 9)", "Killed"),
        ("raise ValueError", "status 1"),
        ("os._exit(3)", "status 3"),
        ("gpu.launch(crashes=True); sys.exit(1)", "compute-sanitizer"),
    ],
)
def test_a_crash_keeps_what_was_measured(run, ending, told):
    done = run(f"with region('done'): gpu.launch(bf16=8)\nwith region('cut'):\n    gpu.launch(bf16=2)\n    {ending}")
    assert (done.exit_code, done.starts, told in done.stderr) == (1, 1, True)
    assert done.regions["done"]["flops"] == 8
    assert (done.regions["cut"]["complete"], done.json["total"]["complete"]) == (False, False)
    assert "partial_run" in done.codes


def test_a_timeout_keeps_what_was_launched_before_the_program_stalled(run):
    done = run("gpu.launch(bf16=8)\ntime.sleep(60)", "--timeout", 4)
    assert (done.exit_code, done.json["total"]["flops_at_least"], "timed out" in done.stderr) == (1, 8, True)


@pytest.mark.parametrize(
    ("failure", "told"),
    [
        ("cuptiRangeProfilerEnable:35", "NVreg_RestrictProfilingToAdminUsers"),
        ("cuptiRangeProfilerStart:26", "dcgmi profile --pause"),
        ("cuptiRangeProfilerSetConfig:999", "may hold the counters"),
        ("cuptiProfilerInitialize:15", "pip install"),
        ("cuptiProfilerInitialize:43", "MIG_DEVICE_NOT_SUPPORTED"),
    ],
)
def test_where_the_counters_are_refused_the_cause_is_named_and_the_times_remain(run, failure, told):
    done = run("with region('r', flops=500): gpu.launch(bf16=8), gpu.launch(fadd=1)", failure=failure)
    assert (done.exit_code, done.starts, done.stderr.count(told), "Traceback" in done.stderr) == (3, 1, 1, False)
    total = done.json["total"]
    assert (total["duration_ns"], total["analytic_flops"], total["complete"]) == (2 * DURATION_NS, 500, True)
    assert (total["flops"], total["tensor_flops"], total["scalar_flops"], total["dram_bytes"]) == 4 * (None,)
    assert done.json["settings"]["level"] == "time"


def test_where_not_even_kernels_can_be_seen_the_program_is_stopped(run):
    done = run("gpu.launch()\ntime.sleep(60)", "--timeout", 50, failure="cuptiSubscribe:39")
    assert (done.exit_code, done.stdout, done.stderr.count("already uses CUPTI")) == (3, "", 1)


def test_level_time_asks_for_no_counter(run, cli):
    script = """
with region("r", flops=500):
    gpu.launch("gemm", bf16=8)
    gpu.replay(("first", dict(bf16=8)), ("second", dict(fadd=2)))
assert not gpu.sessions
"""
    done = run(script, "--level", "time", "--keep", "kept", failure="cuptiProfilerInitialize:35")
    total = done.json["total"]
    assert (done.exit_code, done.codes, total["kernels"], total["duration_ns"]) == (0, [], 3, 3 * DURATION_NS)
    assert (total["flops"], total["flops_at_least"], total["tflops"]) == (None, 0, 500 / 3000 / 1000)
    table = cli("report", "kept/result.json").stdout
    assert "analytic" in table and "?" not in table and "≥" not in table
    compared = cli("diff", "kept/result.json", "kept/result.json", "--fail-if", "tensor_flops > +1%")
    assert (compared.exit_code, "tensor FLOPs" in compared.stdout) == (1, False)


def test_ranks_that_share_a_gpu_take_turns(run):
    done = run(
        """
if "RANK" in os.environ:
    with region("work"):
        gpu.launch(bf16=int(os.environ["RANK"]) + 1)
    open(f"{sys.argv[1]}.{os.environ['RANK']}", "w").close()
    while not all(os.path.exists(f"{sys.argv[1]}.{rank}") for rank in "01"):
        time.sleep(0.01)
else:
    for child in [subprocess.Popen([sys.executable, "op.py", "done"], env=os.environ | {"RANK": r}) for r in "01"]:
        child.wait()
""",
        *("--types", "bf16", "--timeout", 60),
    )
    assert [(rank["rank"], rank["tensor_flops"]) for rank in done.json["ranks"]] == [(0, 1), (1, 2)]
    assert (done.json["total"]["dram_bytes"], "used this GPU at the same time" in done.stderr) == (None, True)


def test_a_forked_worker_is_counted_although_it_ends_with_no_clean_up(run):
    script = (
        "import multiprocessing\nchild = multiprocessing.get_context('fork').Process(target=lambda: gpu.launch(fadd=3))"
    )
    done = run(script + "\nchild.start(); child.join()", "--types", "bf16")
    assert (done.exit_code, done.json["total"]["scalar_flops"]) == (0, 3)


def test_another_threads_kernels_belong_to_the_region_but_not_to_the_open_call(run):
    done = run(
        """
from ncu_flops.hooks.runtime.current import current
def call():
    gpu.launch("own", fadd=1)
    thread = threading.Thread(target=gpu.launch, args=["foreign"], kwargs={"fadd": 2})
    thread.start(); thread.join()
with region("r"):
    current().calls.run_unknown("op", call)
    gpu.launch("ncclDevKernel_AllReduce", fadd=100)
""",
        *("--types", "bf16"),
    )
    assert [(k["name"], k["op"], k["scalar_flops"]) for k in done.json["kernels"]] == [
        ("own", "op", 1),
        ("foreign", None, 2),
    ]


@pytest.mark.parametrize(
    "flags",
    [
        *("--level exact", "--kernel a", "--skip-kernel a", "--launch-skip 1", "--launch-count 1"),
        *("--replay application", "--clock-control base", "--ncu-args=--set=full", "--ncu ncu"),
    ],
)
def test_a_flag_that_needs_ncu_is_refused_by_name(run, flags):
    done = run("", *flags.split(), engine=("--engine", "cupti"))
    assert (done.exit_code, done.starts) == (2, 0)
    assert flags.split()[0].partition("=")[0] in done.stderr and "needs ncu" in done.stderr


def test_a_program_that_is_not_python_or_launches_nothing(run, cli):
    assert "counts from inside Python" in cli("run", "--engine", "cupti", "--", "true").stderr
    done = run("")
    assert (done.exit_code, done.starts, "no kernel was profiled" in done.stderr) == (1, 1, True)


def test_a_process_that_uses_the_gpu_without_our_hooks_makes_the_result_partial(run, monkeypatch):
    monkeypatch.setattr(following, "GPU_MAPPING", b"bin/sleep")
    done = run("gpu.launch(fadd=1)\nsubprocess.run(['sleep', '2'])")
    assert (done.json["total"]["complete"], done.codes) == (False, ["partial_run"])
    assert "sleep used the GPU too" in done.stderr


def test_mps_is_named(run):
    done = run("os.environ['MPS'] = ''\ngpu.launch()")
    assert (done.exit_code, "under MPS" in done.stderr) == (3, True)
