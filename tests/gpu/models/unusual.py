"""Uses of torch that any dispatch mode breaks or changes, unless it takes care. It prints a digest of their results."""

import hashlib

import torch
from torch.nn.attention.bias import causal_lower_right

import ncu_flops


@torch.library.custom_op("unusual::product", mutates_args=())
def product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a @ b


torch.manual_seed(0)
square = torch.randn(1024, 1024, device="cuda")
keys = square.bfloat16().view(1, 16, 1024, 64)
with ncu_flops.region("autocast"), torch.autocast("cuda", torch.bfloat16):
    results = [product(square, square)]
with ncu_flops.region("others"), torch.inference_mode():
    results.append(torch.fft.hfft(torch.complex(square, square.T)))
    results.append(
        torch.nn.functional.scaled_dot_product_attention(keys[:, :, :64], keys, keys, causal_lower_right(64, 1024))
    )
with ncu_flops.region("others"):
    results.append(torch.nn.LazyLinear(8).cuda()(square))
print("state", hashlib.sha256(b"".join(each.detach().float().cpu().numpy().tobytes() for each in results)).hexdigest())
