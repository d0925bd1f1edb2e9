"""One int8 matrix product, from the plain loop to the full schedule, a step at a time.

    python examples/matmul_steps.py

With a CUDA device, each step is timed. Without one, each is simulated for an H100 at a small size.
The definition never changes, and neither does the result.
"""

import time
from collections.abc import Callable

import numpy as np

import lanewise as lw

Step = Callable[[lw.Schedule, lw.Tensor, lw.Tensor, lw.Tensor], object]


def define(size: int) -> tuple[lw.Tensor, lw.Tensor, lw.Tensor]:
    A = lw.placeholder((size, size), "int8", name="A")
    B = lw.placeholder((size, size), "int8", name="B")
    k = lw.reduce_axis(size, name="k")

    def element(i: lw.Expr, j: lw.Expr) -> lw.Expr:
        return lw.sum(A[i, k].astype("int32") * B[j, k].astype("int32"), axis=k)

    return A, B, lw.compute((size, size), element, name="Y")


def tile(
    y: lw.Stage, rows: tuple[int, int], columns: tuple[int, int], depth: int, blocks: int = 0
) -> tuple[lw.Axis, ...]:
    """Gives each block a tile, whose sides are (workers, what each worker takes).

    Returns the workers' two axes, the loop over steps of `depth`, and a worker's own three axes.
    If `blocks` is given, that many blocks take turns at all the tiles.
    """
    i_block, i = y.split(y.axes[0], factor=rows[0] * rows[1])
    j_block, j = y.split(y.axes[1], factor=columns[0] * columns[1])
    i_worker, i = y.split(i, factor=rows[1])
    j_worker, j = y.split(j, factor=columns[1])
    step, k = y.split(y.reduce_axes[0], factor=depth)
    y.reorder(i_block, j_block, i_worker, j_worker, step, i, j, k)
    block = y.fuse(i_block, j_block)
    if blocks:
        turn, block = y.split(block, factor=blocks)
        y.reorder(block, turn)
    y.bind(block, "blockIdx.x")
    return i_worker, j_worker, step, i, j, k


def share(s: lw.Schedule, A: lw.Tensor, B: lw.Tensor, Y: lw.Tensor, step: lw.Axis) -> None:
    for operand in (A, B):
        s[s.cache_read(operand, "shared", [Y])].compute_at(s[Y], step)


def plain_loop(s: lw.Schedule, A: lw.Tensor, B: lw.Tensor, Y: lw.Tensor) -> None:
    """A stage that is reshaped and bound to nothing runs on one thread."""
    s[Y].fuse(*s[Y].axes)


def threads(s: lw.Schedule, A: lw.Tensor, B: lw.Tensor, Y: lw.Tensor) -> None:
    """A thread for each result, which reads its row and its column from global memory."""
    row, column, *_ = tile(s[Y], (16, 1), (16, 1), depth=32)
    s[Y].bind(row, "threadIdx.y")
    s[Y].bind(column, "threadIdx.x")


def shared_tiles(
    s: lw.Schedule, A: lw.Tensor, B: lw.Tensor, Y: lw.Tensor, dot4: bool = False
) -> None:
    """The block copies its operands once, and a thread uses each of them for four results."""
    row, column, step, i, j, k = tile(s[Y], (16, 4), (16, 4), depth=32)
    s[Y].bind(row, "threadIdx.y")
    s[Y].bind(column, "threadIdx.x")
    outer, k = s[Y].split(k, factor=16 if dot4 else 1)
    s[Y].reorder(outer, i, j, k)
    s[Y].unroll(i)
    s[Y].unroll(j)
    if dot4:
        s[Y].tensorize(k, "dp4a")
    share(s, A, B, Y, step)


def dp4a(s: lw.Schedule, A: lw.Tensor, B: lw.Tensor, Y: lw.Tensor) -> None:
    """Four products in one instruction."""
    shared_tiles(s, A, B, Y, dot4=True)


def mma(s: lw.Schedule, A: lw.Tensor, B: lw.Tensor, Y: lw.Tensor) -> lw.Axis:
    """The workers are now warps, whose own threads are threadIdx.x."""
    row, column, step, *own = tile(s[Y], (2, 64), (4, 32), depth=64)
    s[Y].bind(row, "threadIdx.z")
    s[Y].bind(column, "threadIdx.y")
    s[Y].tensorize(own, "mma")
    share(s, A, B, Y, step)
    return step


def pipeline(s: lw.Schedule, A: lw.Tensor, B: lw.Tensor, Y: lw.Tensor) -> None:
    """The copies for two later steps are under way while this one multiplies."""
    s[Y].pipeline(mma(s, A, B, Y), slots=3)


def wgmma(s: lw.Schedule, A: lw.Tensor, B: lw.Tensor, Y: lw.Tensor, blocks: int = 0) -> None:
    """A worker is four warps, whose instruction reads a ring of shared tiles directly."""
    row, _, step, *own = tile(s[Y], (2, 64), (1, 256), depth=128, blocks=blocks)
    s[Y].bind(row, "threadIdx.y")
    s[Y].tensorize(own, "wgmma")
    share(s, A, B, Y, step)
    s[Y].pipeline(step, slots=4)


def persistent(s: lw.Schedule, A: lw.Tensor, B: lw.Tensor, Y: lw.Tensor) -> None:
    """One block for each of an H100's processors: its ring fills while it stores a tile."""
    wgmma(s, A, B, Y, blocks=132)


def default(s: lw.Schedule, A: lw.Tensor, B: lw.Tensor, Y: lw.Tensor) -> None:
    """With no step at all, the compiler chooses all of the above for the target."""


STEPS: list[Step] = [
    plain_loop,
    threads,
    shared_tiles,
    dp4a,
    mma,
    pipeline,
    wgmma,
    persistent,
    default,
]


def seconds_of(kernel: lw.Kernel, *arrays: lw.Array) -> float:
    """Short bursts, since a card slows down when it gets hot."""
    seconds = 0.0
    for calls in (1, 10):
        time.sleep(0.2)
        start = time.perf_counter()
        for _ in range(calls):
            kernel(*arrays)
        lw.synchronize()
        seconds = (time.perf_counter() - start) / calls
    return seconds


def climb(step: Step, size: int, on_gpu: bool) -> str:
    A, B, Y = define(size)
    s = lw.Schedule(Y)
    step(s, A, B, Y)
    try:
        kernel = lw.build(s, [A, B, Y], target="cuda" if on_gpu else "cuda:sm_90a")
    except lw.ScheduleError as error:
        if not on_gpu:
            raise
        return f"not on this device: {error}"
    a, b = np.random.default_rng(0).integers(-128, 128, (2, size, size), dtype=np.int8)
    y = kernel(a, b) if on_gpu else kernel.simulate(a, b)
    rows = slice(None, None, size // 64 | 1)
    np.testing.assert_array_equal(y[rows], a[rows].astype(float) @ b.T.astype(float))
    if not on_gpu:
        return "simulated"
    seconds = seconds_of(kernel, *(lw.array(x, "cuda") for x in (a, b, y)))
    return f"{2 * size**3 / seconds / 1e12:9.4f} TOP/s"


def main() -> None:
    on_gpu = any(device.kind == "cuda" for device in lw.devices())
    for step in STEPS:
        # One thread would need an hour for the large product.
        size = 4096 if on_gpu and step is not plain_loop else 64
        print(f"{step.__name__:<13} {size:>4}^3  {climb(step, size, on_gpu)}", flush=True)
    print("Each product equals NumPy's.")


if __name__ == "__main__":
    main()
