"""Pages of several ranks or processes."""

import json
import sys

import pytest
from browsing import VIEW, cells, choose_tab, names, search, tabs
from made_up import counted, document_of
from made_up_trace import Recorder

from ncu_flops import read_report

DATA_PARALLEL = """
import simulated_cupti, torch
simulated_cupti.launch_for_operators(simulated_cupti.gpu())
torch.distributed.init_process_group("gloo")
net = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64, bias=False).bfloat16())
batch = torch.ones(64 * (torch.distributed.get_rank() + 1), 64, dtype=torch.bfloat16)
net(batch).backward(batch)
torch.distributed.destroy_process_group()
"""
# Each rank's product is 2 · rows · 64 · 64, on 64 and 128 rows.
RANKS = {"rank 0": "524.3 kFLOP", "rank 1": "1.049 MFLOP"}


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    """One trace for each of two ranks, as in two containers: both have one process id and use GPU 0."""
    folder = tmp_path_factory.mktemp("traces")
    for rank in (0, 1):
        trace = Recorder(distributedInfo={"rank": rank})
        for step in (1, 2):
            with trace.step(step):
                trace.mm(1024)
                trace.now += 100
        trace.save(folder / f"host_{'ab'[rank]}.1700000000.pt.trace.json")
    return lambda: read_report(*sorted(folder.iterdir())).to_dict()


def test_a_chart_names_the_rank_of_a_trace_and_not_its_file(opened, traces):
    labels = opened(traces).locator(".key .label").all_inner_texts()
    assert sorted(label.rpartition(" · ")[2] for label in labels) == ["rank 0", "rank 1"]


@pytest.mark.parametrize("width", [320, 390, 1280])
def test_steps_keep_their_ranks_and_their_idle_time(opened, traces, width):
    choose_tab(page := opened(traces, width=width), "Steps")
    assert sorted(names(page)) == [f"ProfilerStep#{step} rank {rank}" for step in (1, 2) for rank in (0, 1)]
    assert {"time", "idle"} <= set(cells(page.locator(VIEW))[0])
    search(page, "rank 1")
    assert names(page) == ["ProfilerStep#1 rank 1", "ProfilerStep#2 rank 1"]


def test_several_processes_have_their_totals(opened):
    page = opened(document_of(*(counted(ns=ns, process=pid) for pid, ns in ((7, 1000), (7, 2000), (9, 5000)))))
    assert tabs(page) == ["Kernels (2)", "Processes (2)", "Launches (3)"]
    choose_tab(page, "Processes")
    assert [(row["name"], row["time"]) for row in cells(page.locator(VIEW))] == [
        ("process 7", "3.00 µs"),
        ("process 9", "5.00 µs"),
    ]


@pytest.fixture(scope="module")
def job(simulate_machine, cli, tmp_path_factory):
    """What `run` makes of two ranks that torchrun starts and DDP joins. Only their GPU is simulated."""
    folder = tmp_path_factory.mktemp("job")
    (script := folder / "train.py").write_text(DATA_PARALLEL)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    with pytest.MonkeyPatch.context() as patch:
        simulated = [*simulate_machine(patch, folder), "GLOO_SOCKET_IFNAME=lo"]
        flags = ["--engine", "cupti", "--timeout", 300, "--format", "json"]
        done = cli("run", *flags, "--", *simulated, *torchrun, "--nproc-per-node", 2, script)
    assert done.exit_code == 0, done.stderr
    return lambda: json.loads(done.stdout)


@pytest.mark.parametrize("width", [320, 1280])
def test_the_ranks_of_a_real_job(opened, job, width):
    page = opened(job, width=width)
    in_chart = {label.rpartition(" · ")[2] for label in page.locator(".key .label").all_inner_texts()}
    assert in_chart and in_chart <= set(RANKS)
    choose_tab(page, "Ranks")
    assert names(page) == list(RANKS)
    choose_tab(page, "Operators")
    for rank, product in RANKS.items():
        search(page, rank)
        rows = cells(page.locator(VIEW))
        assert "Ranks (1 of 2)" in tabs(page) and {row["name"].rpartition(" · ")[2] for row in rows} == {rank}
        # The forward and the weight's gradient.
        assert [row["hardware"] for row in rows if row["name"].startswith("mm ")] == [product, product]
