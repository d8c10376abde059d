"""ncu_report and CUPTI each bring a libnvperf_host.so. What is loaded stays, so each case has a process of its own."""

import shutil

import pytest

HEADER = """
import ctypes, pytest, sys, ncu_flops, simulated_cupti
report, own_host = sys.argv[1:]
gpu = simulated_cupti.gpu()

def metered():
    with ncu_flops.Meter(types=["bf16"]) as meter, meter.step():
        gpu.launch(bf16=1024)
    return meter.last.tensor_flops

def profiled():
    return ncu_flops.profile(lambda: gpu.launch(bf16=1024)).total["tensor_flops"]
"""


@pytest.fixture
def check(passes_in_new_process, libcupti, recorded):
    arguments = recorded / "scenarios.ncu-rep", libcupti.with_name("libnvperf_host.so")
    return lambda script: passes_in_new_process(HEADER + script, *arguments)


def test_cupti_keeps_its_own_library_after_a_report_was_read(check):
    check("""
ncu_flops.read_report(report)
assert ctypes.CDLL("libnvperf_host.so")._handle == ctypes.CDLL(own_host)._handle
assert metered() == profiled() == 1024
""")


def test_nothing_is_counted_with_the_library_that_another_tool_loaded_first(check):
    check("""
import ncu_report
[action.metric_names() for stream in ncu_report.load_report(report) for action in stream]
with pytest.warns(UserWarning, match="another tool has loaded .*/ncu_report/libnvperf_host.so"):
    assert metered() is None

from ncu_flops.api.call import profile
def in_worker(*_):
    raise LookupError("in a new process")
profile.profile_program = in_worker
with pytest.warns(UserWarning, match="a copy of the call"), pytest.raises(LookupError, match="in a new process"):
    ncu_flops.profile(int)
assert gpu.sessions == 0
""")


def test_a_copy_of_the_same_library_does_no_harm(check, libcupti, tmp_path):
    copy = shutil.copy(libcupti.with_name("libnvperf_host.so"), tmp_path)
    check(f"ctypes.CDLL({copy!r})\nncu_flops.read_report(report)\nassert metered() == profiled() == 1024")
