"""Twenty launches of one library's kernel, ten for each of two sizes. Each does one add for every element."""

import sys

import numpy as np

from ncu_flops import region

SIZES, BLOCK = (1 << 16, 1 << 17), 256
CUDA_SOURCE = """
extern "C" __global__ void add(const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = x[i] + y[i];
}
"""

if sys.argv[1] == "triton":
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def add(x, y, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(y + i, tl.load(x + i) + tl.load(y + i))

    to_gpu, launch = lambda x: torch.from_numpy(x).cuda(), lambda blocks, x, y: add[(blocks,)](x, y, BLOCK)
elif sys.argv[1] == "numba":
    # numba-cuda still reads this alias, which NumPy 2.5 has removed.
    np.row_stack = np.vstack
    from numba import cuda

    @cuda.jit(lineinfo=True)
    def add(x, y):
        i = cuda.grid(1)
        y[i] = x[i] + y[i]

    to_gpu, launch = cuda.to_device, lambda blocks, x, y: add[blocks, BLOCK](x, y)
else:
    import cupy

    add = cupy.RawKernel(CUDA_SOURCE, "add", options=("-lineinfo",))
    to_gpu, launch = cupy.asarray, lambda blocks, x, y: add((blocks,), (BLOCK,), (x, y))

arrays = {size: [to_gpu(np.ones(size, np.float32)) for _ in "xy"] for size in SIZES}
with region("all"):
    for size in 10 * SIZES:
        launch(size // BLOCK, *arrays[size])
