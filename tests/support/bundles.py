"""Kernels that between them use all that a manifest can say, and edits of manifests."""

import json
import zlib
from pathlib import Path

import numpy as np

import lanewise as lw
from support.formats import sample

# As Lanewise 0.1 exported it. Every later release must run it, so never write it again.
VERSION_1 = Path(__file__).parent.parent / "bundle_v1"


def widen():
    """(X[n], step, Y[n]), as in the manual."""
    n = lw.var("n")
    X, step = lw.placeholder((n,), "int8", name="X"), lw.scalar("step", "float32")
    Y = lw.compute((n,), lambda i: X[i].astype("float32") * step, name="Y")
    return Y, [X, step, Y]


def check_widen(kernel):
    assert kernel(np.int8([1, -2, 127]), 0.5).tolist() == [0.5, -1, 63.5]


def scale():
    """(X[n], step, shift, Y[n]): scalars of one and of two words."""
    n = lw.var("n")
    X = lw.placeholder((n,), "int8", name="X")
    step, shift = lw.scalar("step", "float32"), lw.scalar("shift", "int64")
    high = (shift >> 32).astype("float32")
    Y = lw.compute((n,), lambda i: X[i].astype("float32") * step + high, name="Y")
    return Y, [X, step, shift, Y]


def check_scale(kernel, n=1001):
    x = np.random.default_rng(n).integers(-128, 128, n, dtype=np.int8)
    np.testing.assert_array_equal(kernel(x, 0.5, -3 << 32), x * np.float32(0.5) - 3)


def product():
    """(X[m, 256], W[64, 256], Y[m, 64]): tensor maps on sm_90a."""
    m, k = lw.var("m"), lw.reduce_axis(256, name="k")
    X = lw.placeholder((m, 256), "int8", name="X")
    W = lw.placeholder((64, 256), "int8", name="W")
    Y = lw.compute(
        (m, 64), lambda i, j: lw.sum(X[i, k].astype("int32") * W[j, k].astype("int32"), k), name="Y"
    )
    return Y, [X, W, Y]


def check_product(kernel, m=37):
    x, w = np.split(np.random.default_rng(m).integers(-128, 128, (m + 64, 256), dtype=np.int8), [m])
    np.testing.assert_array_equal(kernel(x, w), x.astype(np.int32) @ w.T.astype(np.int32))


def tally():
    """(Keys[n], Totals[8]), with n even: a workspace that starts as zeros, and an update."""
    n = lw.var("n", multiple_of=2)
    Keys = lw.placeholder((n,), "uint8", name="Keys")
    Totals = lw.placeholder((8,), "int32", name="Totals")

    def count(b, keys, counts):
        i = b.index("blockIdx.x", (n + 63) // 64) * 64 + b.index("threadIdx.x", 64)
        with b.when(i < n):
            b.atomic_add(counts, keys[i].astype("int32") % 8, 1)

    Counts = lw.extern((8,), "int32", [Keys], count, name="Counts")
    Added = lw.update(Totals, (8,), lambda i: ((i,), Totals[i] + Counts[i]))
    return Added, [Keys, Totals]


def check_tally(kernel, n=300):
    keys = np.random.default_rng(n).integers(0, 256, n, dtype=np.uint8)
    totals = np.arange(8, dtype=np.int32)
    kernel(keys, totals)
    kernel(keys, totals)
    np.testing.assert_array_equal(totals, np.arange(8) + 2 * np.bincount(keys % 8, minlength=8))


def blend():
    """(A[8, n], B[8, n], gain, Y[8, n]): A in repacked q4_0, and B in q8_0 as it comes."""
    n, gain = lw.var("n", multiple_of=32), lw.scalar("gain", "float32")
    A = lw.placeholder((8, n), "q4_0", name="A", repacked=True)
    B = lw.placeholder((8, n), "q8_0", name="B")
    Y = lw.compute((8, n), lambda i, j: lw.maximum(A[i, j], B[i, j]) * gain, name="Y")
    return Y, [A, B, gain, Y]


def blend_samples(n=96):
    """The weights, and the result for a gain of 2."""
    a, b = (sample(name, (8, n), tame=True) for name in ("q4_0", "q8_0"))
    return a, b, np.maximum(a.values, b.values) * 2


def check_blend(kernel):
    a, b, expected = blend_samples()
    device = kernel.target.device
    y = kernel(kernel.repack("A", a.on(device)), b.on(device), 2)
    np.testing.assert_array_equal(y.numpy(), expected)


KERNELS = {
    "blend": (blend, check_blend),
    "widen": (widen, check_widen),
    "scale": (scale, check_scale),
    "product": (product, check_product),
    "tally": (tally, check_tally),
}


def build_all(*targets):
    return {
        name: [lw.build(*define(), target=target) for target in targets]
        for name, (define, _) in KERNELS.items()
    }


def edit_manifest(folder, edit):
    """Changes a manifest, and gives it the checksum that its documentation asks for."""
    path = folder / "manifest.json"
    manifest = json.loads(path.read_text())
    edit(manifest)
    manifest["checksum"] = f"{zlib.crc32(json.dumps(manifest | {'checksum': ''}).encode()):08x}"
    path.write_text(json.dumps(manifest))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
