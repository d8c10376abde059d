"""`advise` with real calls on the CPU, and a clock whose every time is chosen here."""

import csv
import itertools
import json

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from ncu_flops.advise import job, measuring
from ncu_flops.model.document import GpuModel
from ncu_flops.model.errors import MachineError

H100 = GpuModel("NVIDIA H100 80GB HBM3", "9.0", 132)


class Clock(TorchDispatchMode):
    """1,000 multiply-adds take 1 ns, or 3 with a size that is no multiple of 8. A copy takes 4 µs."""

    ns = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten.mm.default:
            m, k, n = *args[0].shape, args[1].shape[1]
            self.ns += m * n * k / 1000 * (3 if m % 8 or n % 8 or k % 8 else 1)
        elif not func.is_view:
            self.ns += 4000
        return func(*args, **(kwargs or {}))


def by_the_clock(trial):
    with Clock() as clock:
        trial.fn()
    return clock.ns / 1e6


@pytest.fixture(autouse=True)
def _stand_ins(monkeypatch):
    def refuse(*_):
        raise MachineError("no permission to read the counters.\nAsk for it.")

    monkeypatch.setattr(job, "_find_gpu", lambda _: (torch.device("cpu"), H100))
    monkeypatch.setattr(measuring, "time_when_queued", by_the_clock)
    monkeypatch.setattr(measuring, "count_block", refuse)


def output_layer(steps=1):
    layer, x, gradient = nn.Linear(64, 1001, bias=False), torch.ones(256, 64, requires_grad=True), torch.ones(256, 1001)
    return lambda: [torch.autograd.grad(layer(x), (x, layer.weight), gradient) for _ in range(steps)]


def square():
    torch.ones(256, 256) @ torch.ones(256, 256)


def edited(path, edit):
    edit(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document))
    return path


@pytest.fixture
def advice(cli):
    def run(*words):
        done = cli("advise", "--format", "json", *words)
        assert done.exit_code == 0, done.stderr
        return json.loads(done.stdout)

    return run


def verdicts(found):
    return {(change["description"], change["scope"]): change["verdict"] for change in found["changes"]}


def codes(found):
    return [warning["code"] for warning in found["warnings"]]


def test_the_best_size_is_proposed_once_and_its_gain_is_that_of_all_its_calls(saved, advice):
    path = edited(saved(output_layer(steps=2)), lambda document: document.update(steps=2))
    found = advice(path)
    (proposed,) = (change for change in found["changes"] if change["verdict"] == "proposed")
    assert (proposed["size"], proposed["new_size"], len(proposed["calls"])) == (1001, 1008, 3)
    assert found["gain_ns"] == pytest.approx(3 * 256 * 64 * (3 * 1001 - 1008) / 1000)
    assert found["gain_share"] == found["gain_ns"] / found["step_ns"]
    assert [verdicts(found)[each] for each in (("N 1,001 → 1,024", "model"), ("pad 1,001 → 1,004", "call"))] == [
        "faster",
        "slower",
    ]
    assert found["no_gain_for"] == []


def test_an_aligned_product_gets_no_proposal_and_its_copies_are_timed(saved, advice, cli):
    found = advice(path := saved(square))
    assert [change["gain_ns"] for change in found["changes"]] == pytest.approx([-4000, -4000])
    assert (found["gain_ns"], found["no_gain_for"]) == (0, ["mm f32[256,256] [256,256]"])
    text = cli("advise", path).stdout
    assert "Nothing measured faster for mm f32[256,256] [256,256]." in text
    assert "No change is proposed." in text


@pytest.mark.parametrize(
    ("today", "changed", "verdict"),
    [
        ([100], [97], "proposed"),
        ([100], [98.5], "no gain"),
        ([4], [3.6], "no gain"),
        ([90, 100, 110], [80, 90, 100], "no gain"),
        ([90, 100, 110], [50], "proposed"),
    ],
)
def test_a_gain_must_be_more_than_the_noise(saved, advice, monkeypatch, today, changed, verdict):
    in_turns = itertools.chain.from_iterable(zip(itertools.cycle(today), itertools.cycle(changed)))
    monkeypatch.setattr(measuring, "time_when_queued", lambda _: next(in_turns) / 1000)
    assert advice(saved(square))["changes"][0]["verdict"] == verdict


def test_gains_of_different_calls_add_up_and_top_takes_the_most_at_stake(saved, advice):
    def program():
        torch.ones(256, 64) @ torch.ones(64, 1001)
        for _ in range(2):
            torch.ones(256, 64) @ torch.ones(64, 511)

    first, second = (count * 256 * 64 * (3 * old - new) / 1000 for count, old, new in ((1, 1001, 1008), (2, 511, 512)))
    assert advice(path := saved(program))["gain_ns"] == pytest.approx(first + second)
    # Each simulated call took 1 µs.
    assert advice(path, "--top", 1)["gain_ns"] == pytest.approx(second)


def test_what_the_budget_left_untimed_is_not_said_to_have_no_gain(saved, advice):
    found = advice(saved(square), "--budget", 1e-9)
    assert (set(verdicts(found).values()), found["no_gain_for"], codes(found)) == ({"out of time"}, [], ["out_of_time"])


def test_counters_that_cannot_be_read_cost_only_the_counts(saved, advice):
    found = advice(saved(output_layer()))
    assert {(change["today_flops"], change["changed_flops"]) for change in found["changes"]} == {(None, None)}
    assert "no permission" in next(each["message"] for each in found["warnings"] if each["code"] == "not_counted")
    assert "unlike_result" in codes(found)


def test_a_change_that_cannot_run_says_why(saved, cli):
    x = torch.ones(1, 2, 64, 64)
    text = cli("advise", saved(lambda: nn.functional.scaled_dot_product_attention(x, x, x))).stdout
    assert "cudnn backend cannot run for attention f32[1,2,64,64] [1,2,64,64]: No " in text


def test_an_interrupt_keeps_what_was_timed(saved, cli, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(measuring, "count_block", interrupt)
    done = cli("advise", saved(output_layer()))
    assert (done.exit_code, "N 1,001 → 1,008 in the model saves 98.1 µs" in " ".join(done.stdout.split())) == (
        130,
        True,
    )


def test_a_result_from_another_gpu_gives_no_share(saved, advice, monkeypatch):
    monkeypatch.setattr(job, "_find_gpu", lambda _: (torch.device("cpu"), GpuModel("NVIDIA L4", "8.9", 58)))
    found = advice(saved(output_layer()))
    assert (found["gain_share"], "different_devices" in codes(found)) == (None, True)


def test_every_format(saved, cli, tmp_path):
    path = saved(output_layer())
    rows = list(csv.DictReader(cli("advise", path, "--format", "csv").stdout.splitlines()))
    assert [row["new_size"] for row in rows if row["verdict"] == "proposed"] == ["1008"]
    assert "| proposed | 98.1 µs |" in cli("advise", path, "--format", "markdown").stdout
    assert cli("advise", path, "-o", tmp_path / "a.html", "--plot", tmp_path / "a.svg").exit_code == 0
    assert "in the model saves 98.1 µs" in (tmp_path / "a.html").read_text()
    assert "Time today and with each change" in (tmp_path / "a.svg").read_text()


def test_a_result_with_nothing_to_try_says_what_it_lacks(saved, cli, recorded):
    def renamed(document):
        next(op for op in document["ops"] if op["signatures"])["name"] = "aten::_grouped_mm"

    def unsigned(document):
        for op in document["ops"]:
            del op["signatures"]

    for path, told in (
        (recorded / "micro_raw.csv", "names no operators"),
        (saved(lambda: torch.ones(4) + 1), "has no matrix product"),
        (edited(saved(square), renamed), "can be made again (aten::_grouped_mm)"),
        (edited(saved(square), unsigned), "with this version"),
    ):
        done = cli("advise", path)
        assert (done.exit_code, told in done.stderr) == (2, True), done.stderr


def test_without_a_gpu_it_says_so(saved, cli, monkeypatch):
    path = saved(square)
    monkeypatch.undo()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    done = cli("advise", path)
    assert (done.exit_code, "torch finds none" in done.stderr) == (3, True)


COUNTING = f"""
import sys, simulated_cupti, torch
from ncu_flops.advise import job, measuring
from ncu_flops.cli import main
from ncu_flops.model.document import GpuModel
simulated_cupti.launch_for_operators(simulated_cupti.gpu())
job._find_gpu = lambda _: (torch.device("cpu"), {H100!r})
measuring.time_when_queued = lambda _: 0.001  # In ms, as long as the saved call took.
main(["advise", "--format", "json", "--budget", "600", sys.argv[1]])
"""


def test_each_form_is_counted(saved, passes_in_new_process):
    """The hooks stay in a process, so this has one of its own."""
    a, b = torch.ones(32, 32, dtype=torch.bfloat16), torch.ones(32, 63, dtype=torch.bfloat16)
    output = passes_in_new_process(COUNTING, saved(lambda: (a @ b, a @ b)))
    changes = {change["description"]: change for change in json.loads(output)["changes"]}
    assert {change["today_flops"] for change in changes.values()} == {2 * 2 * 32 * 32 * 63}
    assert changes["N 63 → 64"]["changed_flops"] == 2 * 2 * 32 * 32 * 64
    # A simulated copy does an add for each element.
    assert changes["A column-major"]["changed_flops"] == 2 * (2 * 32 * 32 * 63 + 32 * 32)
