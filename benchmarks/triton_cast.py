"""Triton's time to compile a saturating cast from float32 to e4m3."""

import functools

import torch
import triton
import triton.language as tl

from benchmarks.cuda import download, upload
from benchmarks.results import check
from benchmarks.timing import time_on_host
from benchmarks.workloads import Workload, data


@triton.jit  # type: ignore[untyped-decorator]
def cast(x, y, length: tl.constexpr, block: tl.constexpr):  # type: ignore[no-untyped-def]
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(y + i, tl.load(x + i, i < length).to(tl.float8e4nv), i < length)


def time_compile(casts: list[Workload], block: int) -> float:
    """Each workload's length is a multiple of `block`."""
    inputs = [upload(data(workload)[0][0]) for workload in casts]
    pairs = [(x, torch.empty_like(x, dtype=torch.float8_e4m3fn)) for x in inputs]
    # `warmup` compiles, and neither loads nor launches.
    microseconds = time_on_host(
        [functools.partial(cast.warmup, x, y, len(x), block, grid=(1,)) for x, y in pairs]
    )
    for (x, y), workload in zip(pairs, casts, strict=True):
        cast[(len(x) // block,)](x, y, len(x), block)
        check(download(y), data(workload)[1][0])
    return microseconds
