"""How a job's arithmetic compares with what the cores do in one large matrix product."""

import re
import sys

from modes import RunFailed, Setup, execute, printed_by_dptlua

PRODUCTS = """
import time, torch
torch.set_num_threads({threads})
a = torch.randn(2048, 2048)
a @ a
count, start = 0, time.perf_counter()
while time.perf_counter() - start < 3:
    a @ a
    count += 1
print(count * 2 * 2048**3 / (time.perf_counter() - start) / 1e9)
"""
GIGA_PREFIXES = {"k": 1e-6, "M": 1e-3, "G": 1.0, "T": 1e3}


def step_gflop(setup: Setup) -> float:
    """Of the direct forms, so a convolution by Winograd's does less than it is credited with."""
    output = printed_by_dptlua(setup, "--dry-run")
    found = re.search(r"A step takes ([\d.]+) ([kMGT])FLOP", output)
    if not found:
        raise RunFailed("the dry run did not give the step's arithmetic")
    return float(found[1]) * GIGA_PREFIXES[found[2]]


def describe(setup: Setup, images_per_second: float) -> str:
    gflop = step_gflop(setup)
    (output,) = execute([[sys.executable, "-c", PRODUCTS.format(threads=len(setup.cores))]])
    share = gflop * images_per_second / setup.job.batch / float(output)
    return (
        f"At {gflop:g} GFLOP a step, dptlua runs at {share:.0%} of the "
        f"{float(output):.0f} GFLOP/s of PyTorch's sgemm."
    )
