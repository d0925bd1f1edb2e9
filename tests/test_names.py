"""A name is any text: it changes no result, and reaches generated code only as an identifier."""

import itertools
import re

import numpy as np
import pytest
from support.code_checks import nvcc_ptx

import lanewise as lw

NAMES = {
    "hostile": [
        'x"); asm("trap;',
        "*/ } fn main() { /*",
        "// \\",
        "a\n#include <none>",
        "{} {0} %s %n",
        "nul\0byte",
        "??/",
        "x" * 5000,
    ],
    "cuda": ["int", "threadIdx", "max", "NULL", "uint4", "__syncthreads", "shared_memory", "linux"],
    "wgsl": ["loop", "i32", "select", "array", "target", "words", "bitcast", "dot4I8Packed"],
    "generated": ["t0", "t1", "thread", "block", "result", "group_id", "local_index", "t0_kernel"],
    "unicode": ["重み", "größe", "😀", "a\u202eb", "é", "é", " ", "٣"],
    "empty": ["", " ", "_", "__", "0", "1x", ".", ""],
    "duplicate": ["same"] * 8,
}


def definition(names):
    """Eight names: of inputs, stages, an axis, an extent, a scalar and a thread's own things."""
    name = itertools.cycle(names).__next__
    n = lw.var(name())
    offset = lw.scalar(name(), "int32")
    X = lw.placeholder((n, 8), "int8", name=name())
    W = lw.placeholder((8,), "int8", name=name())
    k = lw.reduce_axis(8, name=name())
    Dots = lw.compute(
        (n,),
        lambda i: lw.sum(X[i, k].astype("int32") * W[k].astype("int32"), axis=k) + offset,
        name=name(),
    )

    def reverse_and_repeat(b, dots, out):
        thread = b.index("threadIdx.x", 4)
        shared = b.shared((4,), "int32", name=name())
        total = b.local((1,), "int32", name=name())
        shared[thread] = lw.maximum(dots[thread], -500)
        total[0] = 0
        b.barrier()
        with b.loop(n, name=name()):
            total[0] = total[0] + shared[3 - thread]
        out[thread] = total[0]

    Out = lw.extern((4,), "int32", [Dots], reverse_and_repeat, name=name())
    return Out, [X, W, offset, Out]


@pytest.mark.parametrize("kind", NAMES)
def test_names_do_not_change_the_result(target, kind):
    rng = np.random.default_rng(0)
    x, w = rng.integers(-20, 20, (5, 8), dtype=np.int8), rng.integers(-20, 20, 8, dtype=np.int8)
    kernel = target.build(*definition(NAMES[kind]))
    dots = x.astype(np.int32) @ w + 7
    np.testing.assert_array_equal(kernel(x, w, 7), 5 * np.maximum(dots[3::-1], -500))
    if target.kind != "reference":
        assert re.fullmatch(r"[ -~\n]*", kernel.source)
        assert not re.search(r'#include|/\*|//|"trap|x{100}', kernel.source)


@pytest.mark.parametrize("name", ["cuda:sm_90a", "vulkan:baseline", "webgpu:baseline"])
def test_names_can_be_recognised_in_the_code(name):
    X = lw.placeholder((lw.var("tokens"),), "float32", name="layer.0/weight")
    Y = lw.compute(X.shape, lambda i: X[i] + 1.0, name="Shifted")
    source = lw.build(Y, [X, Y], target=name).source
    for word in ("layer_0_weight", "Shifted", "Shifted_kernel", "tokens"):
        assert word in source


@pytest.mark.needs("nvcc")
def test_names_of_the_c_library_are_safe_under_nvcc():
    names = "EOF errno stdin M_PI NAN INFINITY HUGE_VAL CUDART_VERSION cudaStreamLegacy unix"
    names += " assert offsetof size_t printf y0 gamma dim3 M_E L_tmpnam P_tmpdir FP_NAN M_PIf"
    inputs = [lw.placeholder((4,), "int32", name=name) for name in names.split()]
    Y = lw.compute((4,), lambda i: sum(X[i] for X in inputs), name="exit")
    source = lw.build(Y, [*inputs, Y], target="cuda:sm_90a").source
    assert nvcc_ptx(source, "sm_90a").count("ld.param") == len(inputs) + 1
