"""Brief stages that need nothing of each other run in one launch, and the others in order."""

import numpy as np
import pytest
from support.reports import launches
from support.seeded import RNG

import lanewise as lw


def lowered(target):
    return target.kind != "reference"


def scaled(X, factor, name):
    return lw.compute(X.shape, lambda i: X[i] * factor, name=name)


def test_independent_outputs_share_a_launch(target):
    inputs = [lw.placeholder((n,), "int32", name=f"X{n}") for n in (1024, 3001, 1500)]
    outputs = [scaled(X, 3 + at, f"Y{at}") for at, X in enumerate(inputs)]
    kernel = target.build(outputs, [*inputs, *outputs])
    arrays = [RNG.integers(-99, 99, X.shape, np.int32) for X in inputs]
    for at, (y, x) in enumerate(zip(kernel(*arrays), arrays, strict=True)):
        np.testing.assert_array_equal(y, x * (3 + at))
    assert not lowered(target) or launches(kernel) == 1
    assert not lowered(target) or "3 of its blocks compute Y1" in kernel.report()


def test_a_launch_takes_no_more_buffers_than_the_target_binds(target):
    inputs = [lw.placeholder((1024,), "int32", name=f"X{at}") for at in range(3)]
    outputs = [scaled(X, 2, f"Y{at}") for at, X in enumerate(inputs)]
    limits = {"limits": {"buffers": 5}} if lowered(target) else {}
    kernel = target.build(outputs, [*inputs, *outputs], **limits)
    arrays = [np.full(1024, at, np.int32) for at in range(3)]
    assert [set(y) for y in kernel(*arrays)] == [{0}, {2}, {4}]
    assert not lowered(target) or launches(kernel) == 2


def test_a_stage_passes_no_launch_that_writes_what_it_reads_or_reads_what_it_writes(target):
    X, Z = (lw.placeholder((1024,), "int32", name=name) for name in "XZ")
    Before = lw.compute(X.shape, lambda i: X[1023 - i], name="Before")
    Changed = lw.update(X, X.shape, lambda i: (i, Z[i] + 1), name="Changed")
    After = lw.compute(X.shape, lambda i: Changed[1023 - i], name="After")
    Apart = scaled(Z, 5, "Apart")
    kernel = target.build([Before, After, Apart], [X, Z, Before, After, Apart])
    x, z = RNG.integers(-99, 99, (2, 1024), np.int32)
    old = x.copy()
    np.testing.assert_array_equal(kernel(x, z), [old[::-1], z[::-1] + 1, z * 5])
    assert not lowered(target) or launches(kernel) == 3


@pytest.mark.parametrize("rows", [(48, 16, 32), (16, 80, 20)])
def test_products_with_one_vector_share_a_launch_and_its_shared_memory(target, rows):
    X = lw.placeholder((2048,), "float32", name="X")
    k = lw.reduce_axis(2048)
    Codes = [lw.placeholder((n, 2048), "int8", name=f"W{n}") for n in rows]
    Y = [
        lw.compute(W.shape[:1], lambda i, W=W: lw.sum(W[i, k].astype("float32") * X[k], axis=k))
        for W in Codes
    ]
    kernel = target.build(Y, [X, *Codes, *Y])
    x = RNG.integers(-4, 4, 2048).astype(np.float32)
    codes = [RNG.integers(-128, 128, W.shape, np.int8) for W in Codes]
    for y, w in zip(kernel(x, *codes), codes, strict=True):
        np.testing.assert_array_equal(y, w @ x)
    assert not lowered(target) or launches(kernel) == 1


def test_kernels_whose_shared_memory_passes_the_limit_only_together_run(target):
    """Vulkan counts all that a module declares, and an H100 then lost the device."""
    size = 3 * lw.Target(target.name).limits["shared_bytes"] // 16 if lowered(target) else 64

    def reverse(b, x, y, name):
        tile, thread = b.shared((size,), "int32", name), b.index("threadIdx.x", 64)
        tile[size - 1 - thread] = x[thread]
        b.barrier()
        y[thread] = tile[size - 64 + thread]

    Y = X = lw.placeholder((64,), "int32", name="X")
    for name in "abc":
        Y = lw.extern((64,), "int32", [Y], lambda b, x, y, name=name: reverse(b, x, y, name))
    x = np.arange(64, dtype=np.int32)
    np.testing.assert_array_equal(target.build(Y, [X, Y])(x), x[::-1])


def test_a_brief_cuda_kernel_prefetches_only_before_its_wait_and_loads_only_after():
    W = lw.placeholder((4096, 1024), "bfloat16", name="W")
    X = lw.placeholder((1024,), "float32", name="X")
    k = lw.reduce_axis(1024)
    Y = lw.compute((4096,), lambda i: lw.sum(W[i, k].astype("float32") * X[k], axis=k), name="Y")
    body = lw.build(Y, [W, X, Y], "cuda:sm_90a").source.partition("Y_kernel(")[2]
    before, _, after = body.partition("ptx_await_launch();")
    assert "prefetch_line_by_2(W," in before and "prefetch" not in after
    assert "W[" in after and "W[" not in before and "X[" not in before
    assert "griddepcontrol" not in lw.build(Y, [W, X, Y], "cuda:sm_80").source
