"""A Triton kernel for A @ B.T in int8, and the tilings that suit an H100."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl


class Tiling(NamedTuple):
    rows: int
    columns: int
    warps: int
    slots: int


TILINGS = [
    Tiling(128, 256, warps=8, slots=4),
    Tiling(256, 128, warps=8, slots=4),
    Tiling(128, 128, warps=8, slots=3),
    Tiling(64, 64, warps=4, slots=6),
]
STEP = 128
# Blocks that run together take this many rows of tiles, so that they share operands in L2.
BAND = 8


@triton.jit(do_not_specialize=["m"])  # type: ignore[untyped-decorator]
def product(  # type: ignore[no-untyped-def]
    a,
    b,
    y,
    m,
    n,
    depth,
    rows: tl.constexpr,
    columns: tl.constexpr,
    step: tl.constexpr,
    band: tl.constexpr,
):
    in_band = band * (n // columns)
    top = tl.program_id(0) // in_band * band
    place = tl.program_id(0) % in_band
    height = tl.minimum(tl.cdiv(m, rows) - top, band)
    i = (top + place % height) * rows + tl.arange(0, rows)
    j = place // height * columns + tl.arange(0, columns)
    k = tl.arange(0, step)
    # Rows past the end repeat the last one, so that the loads need no mask.
    left = a + tl.minimum(i, m - 1)[:, None] * depth + k[None, :]
    right = b + j[None, :] * depth + k[:, None]
    total = tl.zeros((rows, columns), tl.int32)
    for _ in range(0, depth, step):
        total = tl.dot(tl.load(left), tl.load(right), total, out_dtype=tl.int32)
        left += step
        right += step
    tl.store(y + i[:, None] * n + j[None, :], total, mask=i[:, None] < m)


def launch(tiling: Tiling, a: torch.Tensor, b: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """The columns and the depth must be whole tiles."""
    (m, depth), n = a.shape, len(b)
    rows, columns, warps, slots = tiling
    grid = (triton.cdiv(m, rows) * (n // columns),)
    product[grid](
        a, b, y, m, n, depth, rows, columns, STEP, BAND, num_warps=warps, num_stages=slots
    )
    return y
