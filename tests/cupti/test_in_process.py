"""`profile` on a simulated GPU. Its hooks stay in a process, so they run in one of their own."""

import pytest

import ncu_flops

pytestmark = pytest.mark.usefixtures("libcupti")
HEADER = """
import pytest, simulated_cupti, torch, ncu_flops
gpu = simulated_cupti.gpu()
simulated_cupti.launch_for_operators(gpu)
a = torch.ones(8, 8, dtype=torch.bfloat16)
"""


@pytest.fixture
def check(passes_in_new_process):
    return lambda script: passes_in_new_process(HEADER + script)


def test_the_call_runs_here_once_and_leaves_nothing_behind(check):
    check("""
calls = []
def work(x, *, total):
    calls.append(x)
    with ncu_flops.region("inner"):
        x @ x
    total.add_(1)

for x, kind in ((a, "tensor_bf16"), (a.half(), "tensor_fp16"), (a.float(), "fp32")):
    # Its kernels are loaded before anything listens.
    work(x, total=(total := torch.zeros(8, 8)))
    calls.clear()
    result = ncu_flops.profile(work, x, total=total)
    assert len(calls) == 1 and calls[0] is x and total.unique().tolist() == [2]
    assert (result.total["flops"], result.total["ratio"], result.warnings) == (1024 + 64, 1, []), result
    assert result.total["flops_by_type"][kind] >= 1024
    assert result.regions["name"].to_list() == ["work", "inner"]
    assert (result.settings["engine"], result.settings["torch_version"]) == ("cupti", torch.__version__)
    assert result.settings["passes"] == 2
    sessions = gpu.sessions
    work(x, total=total)
    assert gpu.sessions == sessions

mixed = ncu_flops.profile(lambda: (a @ a, a.half() @ a.half()), level="tensor")
assert (mixed.total["tensor_flops"], mixed.settings["passes"]) == (2048, 1)

# The next call finds the counters set up, and starting another program gives them back.
import subprocess
from ncu_flops.engines.cupti.inside import idle
idle._SECONDS = 600
ncu_flops.profile(torch.mm, a, a)
sessions = gpu.sessions
assert (ncu_flops.profile(torch.mm, a, a).total["flops"], gpu.sessions, gpu._is_enabled) == (1024, sessions, True)
subprocess.run("true")
assert not gpu._is_enabled

# A kernel whose code cannot be had is counted for every type.
gpu.can_load_again = False
launch = gpu.launch
gpu.launch = lambda name, grid, **work: launch("unread", grid, int8=5, sparse_fp16=7, tf32=9, **work)
a @ a
result = ncu_flops.profile(torch.mm, a, a)
assert (result.total["flops"], result.total["int_ops"]) == (1024 + 16, 5) and result.settings["passes"] > 2
assert set(result.kernels["basis"][0].values()) <= {"counters", None}
""")


def test_code_that_cannot_be_loaded_again_is_known_if_it_was_learnt_from_the_start(check):
    check("""
from ncu_flops.engines import choice
choice.in_process_engine().learn_kernels()
gpu.can_load_again = False
for name in ("first", "between two counts"):
    gpu.launch(name, ffma=4)
    assert not gpu.is_watched or name != "first"
    basis = ncu_flops.profile(gpu.launch, name, ffma=4).to_dict()["kernels"][0]["basis"]
    assert (basis["fp32"], basis["tensor_fp64"]) == ("counters", "ruled_out"), basis
""")


def test_failures_are_named_and_the_next_call_still_counts(check):
    check("""
from ncu_flops.engines.cupti.inside import idle
with pytest.raises(ncu_flops.ProgramError, match="divmod raised ZeroDivisionError"):
    ncu_flops.profile(divmod, 1, 0)
with pytest.raises(ncu_flops.ProgramError, match="mm raised RuntimeError"):
    ncu_flops.profile(torch.mm, a, a[:3])
with pytest.raises(ncu_flops.ProgramError, match="no kernel was profiled"):
    ncu_flops.profile(int)
with pytest.raises(ncu_flops.ProgramError, match="already counts in this process"):
    ncu_flops.profile(lambda: ncu_flops.profile(int))
for gpu.failure, told in (("cuptiRangeProfilerEnable:35", "administrator"), ("cuptiRangeProfilerStart:26", "DCGM")):
    idle.release()
    with pytest.raises(ncu_flops.MachineError, match=told):
        ncu_flops.profile(torch.mm, a, a)
gpu.failure = ""
assert ncu_flops.profile(torch.mm, a, a).total["flops"] == 1024

# While it counts, torch.profiler is kept off the GPU.
import torch.autograd.profiler as profiler
from ncu_flops.engines.cupti.inside import torch_profiler
asked, kinds = [], profiler.ProfilerActivity
profiler._prepare_profiler = lambda _config, activities: asked.append(activities)
for is_counting in (False, True):
    torch_profiler.keep_off_the_gpu(lambda is_counting=is_counting: is_counting)
    profiler._prepare_profiler(None, {kinds.CUDA})
assert asked == [{kinds.CUDA}, {kinds.CPU}]

# After another tool has taken CUPTI, or has given it another clock, the call is copied.
from ncu_flops.api.call import profile
def in_worker(program, request, engine, progress):
    raise LookupError(f"{program.command[2]} with {engine}")
profile.profile_program = in_worker
for gpu.failure, gpu.ticks_a_nanosecond in (("cuptiSubscribe:39", 1), ("", 3)):
    with pytest.warns(UserWarning, match="a copy of the call"), pytest.raises(LookupError, match="worker with CUPTI"):
        ncu_flops.profile(int)
""")


@pytest.mark.parametrize(("argument", "told"), [({"level": "exact"}, 'level="exact"'), ({"timeout": 5}, "timeout=")])
def test_an_argument_that_needs_ncu_is_refused_by_name(argument, told):
    with pytest.raises(ncu_flops.InputError, match=f"{told} needs ncu"):
        ncu_flops.profile(int, engine="cupti", **argument)
