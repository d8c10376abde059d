"""PyTorch programs under the cupti engine, on a simulated GPU. Their calls are made again for the further passes."""

import pytest

WITH_TORCH = """
import torch
simulated_cupti.launch_for_operators(gpu)
a = torch.ones(8, 8, dtype=torch.bfloat16)
"""
TRAINING = """
import hashlib
from torch import nn
def train():
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.Dropout(0.5), nn.RReLU(), nn.Linear(16, 8))
    optimizer, own = torch.optim.AdamW(net.parameters(), fused=True), torch.Generator().manual_seed(1)
    for _ in range(3):
        x = torch.randn(32, 8) + torch.rand(32, 8, generator=own)
        x[1:].add_(x[:1])
        net(x).square().mean().backward()
        optimizer.step(), optimizer.zero_grad()
    states = [value for state in optimizer.state.values() for value in state.values()]
    tensors = (*net.state_dict().values(), *states, torch.get_rng_state(), own.get_state())
    return [tensor.tolist() for tensor in tensors]
alone = train()
from ncu_flops.engines.cupti.inside import repeater
for repeater.MOST_BYTES in (1 << 30, 3000, 0):
    with region(str(repeater.MOST_BYTES)):
        assert train() == alone, repeater.MOST_BYTES
assert not gpu.replays
"""


def test_training_ends_as_it_does_alone_whether_all_some_or_none_of_the_inputs_can_be_copied(run):
    done = run(WITH_TORCH + TRAINING, "--every-call")
    assert (done.exit_code, done.starts, done.codes) == (0, 1, []), done.stderr
    counts = {row["flops"] for row in done.regions.values()}
    assert len(done.regions) == 3 and len(counts) == 1 and None not in counts


@pytest.fixture
def calls(run):
    return run(
        WITH_TORCH
        + """
with region("equal"):
    for _ in range(3):
        (a @ a).add_(1)
with region("many"):
    for size in range(1, 101):
        torch.ones(size).neg_()

@torch.library.custom_op("test::noisy", mutates_args=())
def noisy(x: torch.Tensor) -> torch.Tensor:
    print("the custom operator ran")
    gpu.launch("extension", fmul=5)
    return x + 1
with region("custom"):
    noisy(a)

from torch.utils.flop_counter import FlopCounterMode
b = torch.ones(4, 4)
with FlopCounterMode(display=False) as counter, torch.autocast("cpu", enabled=False), region("watched"):
    b @ b
assert counter.get_total_flops() == 128

with region("data"):
    mask = torch.tensor([1, 0, 1, 1])
    mask.nonzero()
    mask.zero_()
"""
    )


def test_each_call_gets_its_scalar_pass_with_its_own_data_and_no_other_effect(calls):
    assert (calls.exit_code, calls.starts, calls.stderr.count("the custom operator ran")) == (0, 1, 1), calls.stderr
    flops = {name: row["flops"] for name, row in calls.regions.items()}
    assert flops == {"equal": 3 * (1024 + 64), "many": 2 * 5050, "custom": 5 + 64, "watched": 128, "data": 3 + 4}
    basis = calls.json["kernels"][0]["basis"]
    assert (basis["tensor_bf16"], basis["tensor_int8"], basis["fp64"]) == ("counters", "ruled_out", "counters")
    assert (calls.regions["equal"]["multiplied_kernels"], calls.json["settings"]["passes"]) == (4, 2)


def test_a_call_that_launches_other_kernels_when_it_is_made_again_has_unknown_counts(run):
    done = run(
        WITH_TORCH
        + """
launch, grids = gpu.launch, iter(range(1, 99))
gpu.launch = lambda name, grid, **work: launch(name, next(grids) if name == "gemm" else grid, **work)
with region("changes"): a @ a
with region("stays"): a + a
"""
    )
    changes, stays = done.regions.values()
    assert (changes["tensor_flops"], changes["scalar_flops"], stays["flops"]) == (1024, None, 64)
    assert done.codes == ["not_counted"] and "could not be made again" in done.stderr


def test_step_counts_one_step_and_ends_the_program_there(run):
    done = run(
        WITH_TORCH
        + """
optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], lr=1)
for step in range(1, 9):
    x = torch.empty(8 * step, 8, dtype=torch.bfloat16)
    (x @ a).add_(1)
    optimizer.step()
    print("after step", step)
""",
        *("--step", 2, "--quiet"),
    )
    total = done.json["total"]
    assert (done.exit_code, done.starts, done.codes) == (0, 1, []), done.stderr
    assert (total["flops"], total["complete"], done.json["steps"]) == (3 * (1024 + 64), True, 1)
    assert done.stderr.rpartition("after step ")[2].split()[0] == "2"


def test_generate_has_its_stages(run):
    done = run(
        WITH_TORCH
        + """
import transformers
sizes = dict(hidden_size=16, intermediate_size=24, num_hidden_layers=1, num_attention_heads=2)
config = transformers.LlamaConfig(vocab_size=50, eos_token_id=None, **sizes)
transformers.LlamaForCausalLM(config).bfloat16().generate(torch.full((1, 10), 7), max_new_tokens=4)
"""
    )
    assert (done.exit_code, done.starts, "not_counted" in done.codes) == (0, 1, False), done.stderr
    layer, head = 2 * 16 * (4 * 16 + 3 * 24), 2 * 16 * 50
    stages = [done.regions[name] for name in ("prefill", "decode")]
    assert [(row["calls"], row["tokens"], row["flops_by_type"]["tensor_bf16"]) for row in stages] == [
        (1, 10, 10 * layer + head),
        (3, 3, 3 * (layer + head)),
    ]


def test_by_line_gives_each_kernel_to_the_line_that_called_it(run):
    done = run(WITH_TORCH + 'with region("r"):\n    b = a @ a\n    c = a @ a @ a\n', "--by", "line")
    found = [(row["source_text"], row["tensor_flops"]) for row in done.json["view"]]
    assert (found, done.codes) == ([("c = a @ a @ a", 4 * 8**3), ("b = a @ a", 2 * 8**3)], [])
    assert "because ncu is not installed" in done.stderr


def test_spare_calls_are_left_out_and_stand_for_their_equals(run):
    done = run(
        WITH_TORCH
        + """
from ncu_flops.hooks.runtime.current import current
with current().spare_calls():
    a @ a, a @ a, a + a
with region("r"):
    a @ a
"""
    )
    total = done.json["total"]
    assert (total["kernels"], total["multiplied_kernels"], total["flops"], done.codes) == (1, 1, 1024, [])


def test_calls_that_differ_only_in_what_their_masks_hide_have_their_own_formulas(run):
    script = """
query, every = torch.ones(1, 1, 8, 4), torch.zeros(8, 8)
for name, mask in dict(causal=torch.full((8, 8), -torch.inf).triu(1), full=every).items():
    with region(name):
        for _ in range(3): torch.nn.functional.scaled_dot_product_attention(query, query, query, mask)
"""
    found = run(WITH_TORCH + script).json
    assert [each["analytic_flops"] for each in found["regions"]] == [3 * 32 * 4 * 4, 3 * 64 * 4 * 4]
    assert (found["total"]["kernels"], found["total"]["multiplied_kernels"]) == (6, 4), "the masks are read unseen"


def test_a_captured_call_has_the_mask_and_the_counts_of_its_warm_up(run):
    script = """
from ncu_flops.hooks.runtime.current import current
query, mask, calls = torch.ones(1, 1, 8, 4), torch.full((8, 8), -torch.inf).triu(1), current().calls
with region("r"):
    torch.nn.functional.scaled_dot_product_attention(query, query, query, mask)
    mask.zero_()  # During a capture, nothing has written it yet.
    with calls.capturing() as captured:
        torch.nn.functional.scaled_dot_product_attention(query, query, query, mask)
    assert [(each.facts.work.flops, each.key in calls._samples) for each in captured] == [(32 * 4 * 4, True)]
"""
    done = run(WITH_TORCH + script)
    assert done.exit_code == 0, done.stderr
