"""The formula that a meter takes from PyTorch where it is given none."""

import types

import pytest

from ncu_flops.model.launch import Gpu

torch = pytest.importorskip("torch")
SIZE = 16
PRODUCT = 2 * SIZE**3


def formulas_of(step):
    from ncu_flops.api.meter.formulas import FormulaWatcher

    with (watcher := FormulaWatcher(Gpu())).watching():
        step()
    return watcher.formulas


def matrix():
    return torch.nn.Parameter(torch.randn(SIZE, SIZE))


@pytest.mark.parametrize("how", ["reentrant", "plain", "compiled"])
def test_recomputation_is_not_the_models_work(how):
    a, b = matrix(), matrix()

    def forward():
        return torch.utils.checkpoint.checkpoint(lambda x: (x @ b).sin(), a, use_reentrant=how == "reentrant").sum()

    forward = torch.compile(forward, backend="aot_eager") if how == "compiled" else forward
    for _ in range(2):
        formulas = formulas_of(lambda: forward().backward())
        assert (formulas.model, formulas.executed) == ({"fp32": 3 * PRODUCT}, {"fp32": 4 * PRODUCT})


def lower(queries, keys):
    return torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)


def padded(mask):
    return torch.stack([mask, mask & (torch.arange(mask.shape[1]) < 5)])[:, None]


def but_for(mask, query, key):
    mask[..., query, key] = True
    return mask


@pytest.mark.parametrize(
    ("mask", "pairs"),
    [
        (lower(8, 8), 32),
        (padded(lower(8, 8)), 32),
        (torch.zeros(8, 8).masked_fill(~lower(8, 8), -10_000), 32),
        (lower(3, 8), 6 + 7 + 8),
        (lower(1100, 1100), 1100**2 // 2),
        (but_for(lower(1100, 1100), 1098, 1099), 1100**2),
        (padded(torch.ones(8, 8, dtype=torch.bool)), 64),
        (-torch.ones(8, 8).triu(1), 64),
        (torch.ones(1, 8, dtype=torch.bool), 8),
    ],
)
def test_a_mask_tensor_counts_as_causal_only_if_it_hides_every_later_key(mask, pairs):
    query, key = (torch.ones(2, 3, length, SIZE, requires_grad=True) for length in mask.shape[-2:])
    attention = torch.nn.functional.scaled_dot_product_attention
    formulas = formulas_of(lambda: attention(query, key, key, mask).sum().backward())
    forward = 2 * 3 * pairs * 4 * SIZE
    assert (formulas.model, formulas.executed) == ({"fp32": 3 * forward}, {"fp32": 3.5 * forward})


def test_a_closure_is_the_models_work_and_the_optimizers_products_are_not():
    a = matrix()
    optimizer = torch.optim.Muon([a])
    formulas = formulas_of(lambda: optimizer.step(lambda: (a @ a).sum().backward()))
    assert formulas.model.total() == 3 * PRODUCT < formulas.executed.total()


def test_attentions_backward_is_twice_its_forward():
    q = torch.randn(1, 2, SIZE, SIZE, requires_grad=True)
    formulas = formulas_of(lambda: torch.nn.functional.scaled_dot_product_attention(q, q, q).sum().backward())
    assert formulas.model.total() == 3 * 2 * 2 * PRODUCT


def test_a_custom_operator_is_what_it_calls_and_else_unknown_if_it_is_named_like_a_product():
    with torch.library._scoped_library("meter_test", "FRAGMENT") as library:
        for name, kernel in {"open_gemm": lambda x: x @ x, "flash_attn": torch.clone, "norm": torch.clone}.items():
            library.define(f"{name}(Tensor x) -> Tensor")
            library.impl(name, kernel, "CPU")
        ops, a = torch.ops.meter_test, matrix().detach()
        known = formulas_of(lambda: ops.norm(ops.open_gemm(a)))
        assert (known.model.total(), known.unseen) == (PRODUCT, None)
        assert "meter_test::flash_attn" in formulas_of(lambda: ops.flash_attn(a)).unseen


def test_launches_without_an_operator_are_noticed_only_while_it_watches(monkeypatch):
    jit = pytest.importorskip("triton.runtime.jit")
    kernel = types.SimpleNamespace(fn=matrix)
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", replay := lambda _: None)
    monkeypatch.setattr(jit.JITFunction, "run", lambda _, code: types.SimpleNamespace(asm={"ttir": code}))
    assert formulas_of(lambda: torch.cuda.CUDAGraph.replay(None)).unseen == "a CUDA graph"
    assert formulas_of(lambda: jit.JITFunction.run(kernel, "%c = tt.dot %a, %b")).unseen == "the Triton kernel matrix"
    assert formulas_of(lambda: jit.JITFunction.run(kernel, "%c = arith.addf %a, %b")).unseen is None
    assert torch.cuda.CUDAGraph.replay is replay
