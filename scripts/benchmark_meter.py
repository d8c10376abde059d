"""Steps of 100 ms under a meter with its defaults, against the loop alone. Needs a GPU."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch

import ncu_flops
from ncu_flops.api.meter.meter import DEFAULT_EVERY

SIZE, STEP_SECONDS, TARGET = 8192, 0.1, 0.005


def seconds_of(steps: int, work: Callable[[], None], mark: Callable[[], AbstractContextManager[None]]) -> float:
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(steps):
        with mark():
            work()
    torch.cuda.synchronize()
    return time.perf_counter() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help=f"of {DEFAULT_EVERY} steps on either side")
    rounds = parser.parse_args().rounds
    # Zeros draw little power, so the GPU's clock does not drift by more than what is being measured.
    a = torch.zeros(SIZE, SIZE, device="cuda", dtype=torch.bfloat16)
    products = 1

    def work() -> None:
        for _ in range(products):
            a @ a

    work()
    products = round(STEP_SECONDS * 200 / seconds_of(200, work, nullcontext))
    alone, metered, set_ups = [], [], []
    for _ in range(rounds):
        alone.append(seconds_of(DEFAULT_EVERY, work, nullcontext) / DEFAULT_EVERY)
        with ncu_flops.Meter() as meter:
            set_ups.append(seconds_of(1, work, meter.step) - alone[-1])
            metered.append(seconds_of(DEFAULT_EVERY, work, meter.step) / DEFAULT_EVERY)
        # cuBLAS may pad the product to its tiles.
        ratio = (meter.last.tensor_flops or 0) / (products * 2 * SIZE**3)
        if meter.last.step != 1 + DEFAULT_EVERY or not 1 <= ratio < 1.05 or meter.last.mfu is None:
            sys.exit(f"the meter gave {meter.last}")
    ours, theirs = statistics.median(metered), statistics.median(alone)
    print(f"the first set-up takes {set_ups[0]:.2f} s, and the meter gives {meter.last.seconds} s for a step")
    slower = f"{ours / theirs - 1:.2%} slower (at most {TARGET:.1%})"
    print(f"a step: {ours * 1e3:.2f} ms against {theirs * 1e3:.2f} ms, {slower}")
    return int(ours / theirs - 1 > TARGET)


if __name__ == "__main__":
    sys.exit(main())
