"""Compiles the kernels of the page beside this file. It needs no GPU.

python examples/browser/export.py
python -m http.server --bind 127.0.0.1 --directory examples/browser
"""

from pathlib import Path

import lanewise as lw

# The page takes the best of these that its device can run.
TARGETS = [
    lw.Target("webgpu:baseline", enable=["dot4", "subgroups"], limits={"subgroup_size": 32}),
    lw.Target("webgpu:baseline", enable=["dot4"]),
    lw.Target("webgpu:baseline"),
]
COLUMNS = 4096


def matmul(target: lw.Target) -> lw.Kernel:
    m, n, depth = (lw.var(name, multiple_of=128) for name in ("m", "n", "depth"))
    X = lw.placeholder((m, depth), "int8", name="X")
    W = lw.placeholder((n, depth), "int8", name="W")
    k = lw.reduce_axis(depth, name="k")
    Y = lw.compute(
        (m, n), lambda i, j: lw.sum(X[i, k].astype("int32") * W[j, k].astype("int32"), k), name="Y"
    )
    return lw.build(Y, [X, W, Y], target)


def gemv(target: lw.Target) -> lw.Kernel:
    rows = lw.var("rows", multiple_of=128)
    X = lw.placeholder((COLUMNS,), "float32", name="X")
    W = lw.placeholder((rows, COLUMNS), "q4_0", name="W", repacked=True)
    k = lw.reduce_axis(COLUMNS, name="k")
    Y = lw.compute((rows,), lambda i: lw.sum(X[k] * W[i, k], k), name="Y")
    return lw.build(Y, [X, W, Y], target)


if __name__ == "__main__":
    folder = Path(__file__).parent / "bundle"
    lw.export(folder, {build.__name__: list(map(build, TARGETS)) for build in (matmul, gemv)})
    print(f"Wrote {folder}")
