"""The operators inside the CUDA graphs of torch.compile."""

import os
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu
PROGRAM = Path(__file__).parent / "models/compiled_graph.py"


@pytest.mark.parametrize("mode", ["reduce-overhead", "max-autotune"])
@pytest.mark.parametrize("engine", ["auto", "ncu"])
def test_each_product_has_its_row_and_its_padding(live, mode, engine):
    # The autotuner may otherwise choose cuBLAS, and leave Inductor's own products untested.
    env = os.environ | {"TORCHINDUCTOR_MAX_AUTOTUNE_GEMM_BACKENDS": "TRITON"}
    result = live("run", "--engine", engine, PROGRAM, mode, env=env)
    products = [op for op in result["ops"] if op["tensor_flops"]]
    assert [(op["calls"], op["analytic_flops"]) for op in products] == 2 * [(2, 2 * 2 * 600 * 1000 * 3000)]
    assert all(op["name"].startswith("triton_tem") == (mode == "max-autotune") for op in products)
    assert all(1 < op["ratio"] < 1.4 for op in products)
    assert sum(finding["cause"] == "tile_padding" for finding in result["findings"]) == 2
