"""Formulas that need a real GPU to read masks and offsets from, and Inductor's real kernels."""

import os
from pathlib import Path

import pytest

from ncu_flops.formulas.built_in import is_product

pytestmark = pytest.mark.gpu
MODELS = Path(__file__).with_name("models")
TENSOR_WORK = ("--level", "tensor", "--types", "bf16,fp16")


def is_attention_or_product(op):
    return is_product(op["name"]) or op["name"].startswith(("flex_attention", "triton_tem_"))


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


def test_masks_and_fused_layers_with_a_cold_and_a_warm_compile_cache(live, tmp_path):
    for _ in ("cold", "warm"):
        result = live(
            "run", *TENSOR_WORK, MODELS / "masks.py", env=os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
        )
        assert "hook_failed" not in codes(result)
        expected = {row["name"]: int(row["name"].rpartition(" ")[2]) for row in result["regions"]}
        products = [op for op in result["ops"] if is_attention_or_product(op)]
        assert [op["name"] for op in products if op["analytic_flops"] is None] == []
        assert sum(op["analytic_flops"] for op in products) == sum(expected.values())
        # The rest is elementwise work, such as adding up gradients.
        found = {row["name"]: row["analytic_flops_at_least"] for row in result["regions"]}
        assert found == pytest.approx(expected, rel=0.02)


def test_a_step_of_a_mixture_of_experts_has_its_formulas_and_an_mfu(live):
    pytest.importorskip("transformers")
    flags = ("--step", 1, MODELS / "mixtral.py")
    result, estimate = live("run", "--step-time", "10ms", *flags), live("estimate", "--gpu", "H100", *flags)
    experts = sum(op["analytic_flops"] for op in result["ops"] if "grouped_mm" in op["name"])
    assert (experts, "hook_failed" in codes(result)) == (3 * 2048 * 2 * 6 * 1024 * 2048, False)
    assert result["total"]["formula_share"] >= 0.99
    assert result["utilization"]["mfu"] is not None
    products = [
        sum(op["analytic_flops"] for op in each["ops"] if is_product(op["name"])) for each in (result, estimate)
    ]
    assert products[0] == products[1]


# ncu takes minutes for the example's 32 tokens.
@pytest.mark.parametrize(("engine", "steps"), [("ncu", 3), ("cupti", 31)])
def test_prefill_and_decode_are_shown_apart(live, tmp_path, engine, steps):
    pytest.importorskip("transformers")
    example = (Path(__file__).parents[2] / "examples/generate.py").read_text()
    (tmp_path / "op.py").write_text(example.replace("new_tokens=32", f"new_tokens={steps + 1}"))
    result = live("run", "--engine", engine, *TENSOR_WORK, tmp_path / "op.py")
    assert [(row["name"], row["calls"], row["tokens"], row["complete"]) for row in result["regions"]] == [
        ("prefill", 1, 200, True),
        ("decode", steps, steps, True),
    ]
    layers, head = 2 * 2 * 1024 * (2 * 1024 + 2 * 256 + 3 * 2816), 2 * 1024 * 8000
    formulas = [row["analytic_flops_at_least"] for row in result["regions"]]
    # The rest is attention and elementwise work.
    assert formulas == pytest.approx([200 * layers + head, steps * (layers + head)], rel=0.05)
    assert not {"hook_failed", "different_passes"} & set(codes(result))
