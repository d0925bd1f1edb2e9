"""Repacked weights that CUDA's matrix units take from registers, decoded on the way."""

import re

import ml_dtypes
import numpy as np
import pytest
from support.formats import activations, assert_is_product, sample
from support.matrix_units import AMPERE, MNEMONICS, on_both, on_hopper
from support.products import assert_equal, times
from support.products import sample as small_numbers

import lanewise as lw

BF16 = ml_dtypes.bfloat16


def f32(x):
    return x.astype("float32")


def layer(format, shape, batch, dtype, finish=lambda total, n: total):
    X = lw.placeholder((batch, shape[1]), dtype, name="X")
    W = lw.placeholder(shape, format, name="W", repacked=True)
    k = lw.reduce_axis(shape[1], name="k")

    def element(m, n):
        return finish(lw.sum(f32(X[m, k]) * f32(W[n, k].astype(dtype)), axis=k), n)

    return X, W, lw.compute((batch, shape[0]), element, name="Y")


def repacked(target, kernel, W, it):
    return kernel.repack(W, it.on(target.device))


@on_hopper
@pytest.mark.parametrize(
    ("format", "dtype"),
    [
        ("gptq:bfloat16=1,group=32", BF16),
        ("gptq:group=32", BF16),
        ("gptq:bits=2,group=32", np.float16),
        ("awq:bits=8,group=32", np.float16),
        ("q4_0", BF16),
        ("q4_0", np.float16),
        ("q5_0", BF16),
        ("q8_0", np.float16),
        ("ocp_mxfp4", BF16),
        ("ocp_mxfp8", BF16),
    ],
)
def test_each_weight_is_rounded_once(units, target, format, dtype):
    """The scales are any bits, and each row of X picks one column of the weights."""
    it = sample(format, (96, 32))
    X, W, Y = layer(it.format, (96, 32), 32, dtype)
    kernel = units.build(Y, [X, W, Y])
    y = kernel(np.eye(32, dtype=dtype), repacked(target, kernel, W, it)).T
    with np.errstate(all="ignore"):
        expected = f32(it.values.astype(dtype))
    finite = np.isfinite(expected).all(axis=1)
    assert finite.sum() > 24
    np.testing.assert_array_equal(y[finite], expected[finite])
    assert not np.isfinite(y[~finite]).any()


@on_both
@pytest.mark.parametrize(
    ("format", "shape", "batch"),
    [
        ("gptq", (40, 1152), 1),
        ("q4_0", (21, 576), 5),
        ("q3_k", (32, 512), 16),
        ("nvfp4", (72, 256), 24),
        ("iq4_nl", (16, 96), 70),
    ],
)
def test_sizes_that_no_tile_divides(units, target, format, shape, batch):
    it = sample(format, shape, tame=True)
    X, W, Y = layer(it.format, shape, batch, BF16, lambda total, n: total.astype(BF16))
    kernel = units.build(Y, [X, W, Y], unit="mma" if batch <= 8 else "best")
    x = activations((batch, shape[1]), BF16)
    assert_is_product(kernel(x, repacked(target, kernel, W, it)), x, it.values)


@on_hopper
@pytest.mark.parametrize(
    "choices",
    [
        {"wgmma": 0, "rows": 16, "row_groups": 7, "depth_groups": 2, "slots": 2},
        {"wgmma": 0, "rows": 64, "row_groups": 1, "depth_groups": 2, "parts": 2},
        {"wgmma": 1, "row_groups": 1, "depth_groups": 2, "parts": 2, "slots": 2},
    ],
)
def test_groups_and_blocks_share_the_sum(target, choices):
    it = sample("gptq", (72, 1280), tame=True)
    X, W, Y = layer(it.format, (72, 1280), 12, BF16, lambda total, n: total.astype(BF16))
    kernel = target.build(Y, [X, W, Y], choices=choices)
    assert "computed by producer" not in kernel.report()
    x = activations((12, 1280), BF16)
    assert_is_product(kernel(x, repacked(target, kernel, W, it)), x, it.values)


@pytest.mark.parametrize(("depth", "is_alone"), [(1024, False), (4096, True)])
def test_a_long_thin_product_leaves_no_room_for_a_second_block(depth, is_alone):
    X, W, Y = layer("gptq:bfloat16=1", (14336, depth), 1, BF16)
    kernel = lw.build(Y, [X, W, Y], "cuda:sm_90a", choices={})
    used = int(re.search(r"shared memory: (\d+)", kernel.report())[1])
    assert (2 * used > kernel.target.limits["shared_bytes"]) == is_alone


@on_hopper
def test_one_repacking_serves_every_batch(target):
    it = sample("q4_0", (24, 128), tame=True)
    X, W, Y = layer("q4_0", (24, 128), lw.var("m"), BF16, lambda total, n: total.astype(BF16))
    kernel = target.build(Y, [X, W, Y], choices={"Y.wgmma@16": 0})
    assert all(mnemonic in kernel.source for mnemonic in MNEMONICS.values())
    w = repacked(target, kernel, W, it)
    for batch in (0, 3, 17, 100, 300):
        x = activations((batch, 128), BF16)
        assert_is_product(kernel(x, w), x, it.values)
    X, W, Y = layer("q4_0", (24, 128), 1, BF16, lambda total, n: total.astype(BF16))
    x = activations((1, 128), BF16)
    assert_is_product(target.build(Y, [X, W, Y])(x, w), x, it.values)


@pytest.mark.parametrize("target", [AMPERE], indirect=True)
def test_variants_agree_on_the_planes_when_only_small_batches_fit(units, target):
    it = sample("q4_0", (16, 512), tame=True)
    X, W, Y = layer("q4_0", (16, 512), lw.var("m"), BF16, lambda total, n: total.astype(BF16))
    kernel = units.build(Y, [X, W, Y], shared_bytes=32 << 10)
    w = repacked(target, kernel, W, it)
    for batch in (3, 260):
        x = activations((batch, 512), BF16)
        assert_is_product(kernel(x, w), x, it.values)


@pytest.mark.parametrize("target", [AMPERE], indirect=True)
def test_few_rows_keep_a_ring_in_the_shared_memory_of_a_desktop_card(units, target):
    it = sample("q4_0", (16, 2048), tame=True)
    X, W, Y = layer("q4_0", (16, 2048), lw.var("m"), BF16, lambda total, n: total.astype(BF16))
    kernel = units.build(Y, [X, W, Y], shared_bytes=lw.Target("cuda:sm_89").limits["shared_bytes"])
    slots = [value for name, value in kernel.choices.items() if "slots" in name]
    assert len(slots) == 6 and min(slots) >= 2
    x = activations((20, 2048), BF16)
    assert_is_product(kernel(x, repacked(target, kernel, W, it)), x, it.values)


@on_hopper
def test_other_stages_read_the_same_planes(target):
    it = sample("q4_0", (20, 64), tame=True)
    X, W, Y = layer("q4_0", (20, 64), 2, BF16, lambda total, n: total.astype(BF16))
    Values = lw.compute((20, 64), lambda n, k: W[n, k], name="Values")
    kernel = target.build([Y, Values], [X, W, Y, Values])
    x = activations((2, 64), BF16)
    y, values = kernel(x, repacked(target, kernel, W, it))
    assert_is_product(y, x, it.values)
    np.testing.assert_array_equal(values, it.values)


@on_hopper
@pytest.mark.parametrize(
    ("unit", "a_type", "b_type", "slots"),
    [
        ("wgmma", "int4", "bfloat16", 2),
        ("wgmma", "int8", "int8", None),
        ("mma", "float16", "float16", 3),
    ],
)
def test_a_hand_schedule_shares_a_sum_among_groups(units, unit, a_type, b_type, slots):
    A = lw.placeholder((136, 192), a_type, name="A")
    B = lw.placeholder((16, 192), b_type, name="B")
    k = lw.reduce_axis(192, name="k")
    total = "int32" if b_type == "int8" else "float32"
    Y = lw.compute(
        (136, 16), lambda i, j: lw.sum(A[i, k].astype(total) * B[j, k].astype(total), axis=k)
    )
    s = lw.Schedule(Y)
    stage = s[Y]
    rounds, rows = stage.split(stage.axes[0], factor=64)
    steps, depth = stage.split(stage.reduce_axes[0], factor=32)
    steps, groups = stage.split(steps, factor=2)
    stage.reorder(rounds, steps, groups, rows, stage.axes[1], depth)
    stage.bind(groups, "threadIdx.z")
    stage.tensorize([rows, stage.axes[1], depth], unit)
    s[s.cache_read(B, "shared", [Y])].compute_at(stage, steps)
    if slots:
        stage.pipeline(steps, slots)
    a, b = small_numbers(a_type, 136, 192), small_numbers(b_type, 16, 192)
    assert_equal(units.build(s, [A, B, Y], unit=unit)(a, b), times(a, b))


def saturated(block, e):
    return f32(lw.maximum(block["q", e], 1)) - f32(block["zero"])


def test_codes_that_cannot_change_a_weight_leave_a_valid_default():
    fields = [("zero", 0, "int8"), ("q", 1, "int2", 32)]
    lw.declare_format(lw.BlockFormat("saturated", 32, 9, fields, saturated))
    data = np.random.default_rng(0).integers(0, 100, (16, 9), np.uint8)
    X, W, Y = layer("saturated", (16, 32), 8, BF16)
    kernel = lw.build(Y, [X, W, Y], AMPERE)
    w = kernel.repack(W, lw.quantized(data, "saturated", W.shape, "reference"))
    assert (kernel.simulate(np.eye(8, 32, dtype=BF16), w) == 1 - f32(data[:, 0])).all()
