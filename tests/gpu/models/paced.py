"""A checkpointed MLP that times itself. Its arguments are a file for its time of a step, and a compile mode."""

import sys
import time
from pathlib import Path

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

WIDTH, TOKENS, LAYERS = 4096, 8192, 6


class Net(nn.ModuleList):
    def forward(self, x):
        for block in self:
            x = checkpoint(block, x, use_reentrant=False)
        return x.float().square().mean()


net = Net(nn.Sequential(nn.Linear(WIDTH, WIDTH, bias=False), nn.GELU()) for _ in range(LAYERS))
net.to("cuda", torch.bfloat16)
model = torch.compile(net, mode=sys.argv[2]) if sys.argv[2:] else net
optimizer = torch.optim.AdamW(net.parameters(), fused=True)
batch = torch.randn(TOKENS, WIDTH, device="cuda", dtype=torch.bfloat16, requires_grad=True)

for step in range(40):
    if step in (10, 30):
        torch.cuda.synchronize()
        if step == 10:
            began = time.perf_counter()
        else:
            Path(sys.argv[1]).write_text(str((time.perf_counter() - began) / 20))
    model(batch).backward()
    optimizer.step()
    optimizer.zero_grad()
    batch.grad = None
