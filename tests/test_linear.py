"""`lw.ops` on quantized weights: batches, activation types, and weights that need several parts."""

import gguf
import ml_dtypes
import numpy as np
import pytest
from support.formats import activations, assert_is_product, assert_same_bits, gguf_type, sample

import lanewise as lw
from lanewise import _core


@pytest.mark.parametrize(
    ("name", "batch", "dtype", "int8"),
    [
        ("q4_0", 5, np.float16, False),
        ("gptq", 16, ml_dtypes.bfloat16, False),
        ("q6_k", 37, np.float16, False),
        ("q5_k", 3, np.float16, True),
        ("q8_0", 20, np.float32, True),
    ],
)
def test_batches_of_each_activation_type(target, name, batch, dtype, int8):
    it = sample(name, (40, 256), tame=True)
    x = activations((batch, 256), dtype)
    X, W, Y = _core.define_linear(name, 40, 256, batch, dtype, int8, target.name)
    kernel = target.build(Y, [X, W, Y])
    w = kernel.repack(W, it.on(target.for_ops))
    assert_is_product(kernel(x, w), x, it.values, int8=int8)


def test_int8_activations_are_each_blocks_nearest_codes():
    it = sample("q8_0", (8, 64), tame=True)
    x = activations((2, 2, 32))
    x[1, 0] = 0
    scales = np.abs(x).max(axis=2, keepdims=True) / np.float32(127)
    rounded = (np.round(x / np.where(scales > 0, scales, 1)) * scales).reshape(2, 64)
    y = lw.ops.linear(x.reshape(2, 64), it.on(None), activations="int8")
    assert_is_product(y, rounded, it.values)


def test_leading_axes_and_kinds_of_array_carry_over():
    it = sample("q4_0", (10, 64), tame=True)
    w = it.on(None)
    for shape in [(64,), (2, 3, 64), (0, 64)]:
        x = activations(shape)
        assert_is_product(lw.ops.linear(x, w), x, it.values)
    x = activations((64, 6)).T
    assert_is_product(lw.ops.linear(x, w), x, it.values)
    y = lw.ops.linear(lw.array(x, w.device), w)
    assert y.device == w.device
    assert_is_product(y.numpy(), x, it.values)


def test_weights_keep_their_bytes_after_linear_has_repacked_them():
    it = sample("q4_0", (10, 64), tame=True)
    w = it.on(None)
    x = activations((1, 64))
    lw.ops.linear(x, w)
    assert w.tobytes() == it.data.tobytes()
    values = lw.ops.dequantize(w)
    assert values.device == w.device
    assert_same_bits(values.numpy(), it.values)
    W = lw.placeholder(w.shape, w.format, name="W")
    Row = lw.compute((64,), lambda j: W[3, j], name="Row")
    assert_same_bits(lw.build(Row, [W, Row])(w).numpy(), it.values[3])


@pytest.mark.needs("vulkan")
@pytest.mark.parametrize("name", ["q8_0", "gptq:g_idx=1,group=64", "awq", "nvfp4"])
def test_weights_too_large_for_a_binding_are_split_by_rows(name):
    it = sample(name, (200, 128), tame=True)
    w = it.on(lw.Target("vulkan:baseline", limits={"buffer_bytes": 9000}))
    x = activations((2, 128))
    assert_is_product(lw.ops.linear(x, w), x, it.values)
    assert_same_bits(lw.ops.dequantize(w).numpy(), it.values)


@pytest.mark.needs("vulkan")
def test_a_matrix_too_large_for_a_binding_is_quantized_in_parts():
    x = activations((3, 50, 64))
    small = lw.Target("vulkan:baseline", limits={"buffer_bytes": 9000})
    w = lw.ops.quantize(x, "q8_0", small)
    assert w.shape == x.shape
    assert w.tobytes() == gguf.quantize(x, gguf_type("q8_0")).tobytes()
