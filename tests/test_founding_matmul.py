"""An int8 matmul whose operands go through shared memory (examples/int8_matmul.py)."""

import re

import numpy as np
import pytest

import int8_matmul
import lanewise as lw


def operands(m, n, depth):
    rng = np.random.default_rng(depth)
    x = rng.integers(-128, 128, (m, depth), dtype=np.int8)
    w = rng.integers(-128, 128, (n, depth), dtype=np.int8)
    x[0], w[0], w[1] = -128, -128, 127  # The largest sums of either sign.
    return x, w


def declarations(wgsl, space):
    return dict(re.findall(rf"var<{space}[^>]*> (\w+): (.*);", wgsl))


@pytest.mark.parametrize("out_dtype", ["int32", "int8"])
@pytest.mark.parametrize(
    ("m", "n", "depth"), [(32, 64, 128), (19, 36, 70), (17, 33, 37), (3, 5, 1)]
)
def test_the_product_equals_numpys(target, m, n, depth, out_dtype):
    x, w = operands(m, n, depth)
    expected = x.astype(np.int32) @ w.astype(np.int32).T
    if out_dtype == "int8":
        expected = np.clip(expected >> 10, -128, 127)
    y = np.full((m, n), 85, out_dtype)
    target.build(*int8_matmul.matmul(m, n, depth, out_dtype))(x, w, y)
    np.testing.assert_array_equal(y, expected)


def test_a_tile_of_57_by_4_bytes_is_57_words(target):
    x, w = operands(57, 16, 128)
    kernel = target.build(*int8_matmul.matmul(57, 16, 128, tile=(57, 16, 4)))
    np.testing.assert_array_equal(kernel(x, w), x.astype(np.int32) @ w.astype(np.int32).T)
    if target.kind == "webgpu":
        shared = declarations(kernel.source, "workgroup")
        assert sorted(shared.values()) == ["array<u32, 16>", "array<u32, 57>"]
        bindings = declarations(kernel.source, "storage")
        assert bindings["X"] == bindings["W"] == "array<u32>"


@pytest.mark.parametrize("out_dtype", ["int32", "int8"])
@pytest.mark.parametrize("depth", [128, 70])
@pytest.mark.parametrize("features", [[], ["dot4"]])
def test_the_wgsl_has_words_and_no_atomics(out_dtype, depth, features):
    target = lw.Target("webgpu:baseline", enable=features)
    wgsl = lw.build(*int8_matmul.matmul(48, 64, depth, out_dtype), target=target).source
    bindings, shared = declarations(wgsl, "storage"), declarations(wgsl, "workgroup")
    assert len(shared) == 2
    for declared in [bindings["X"], bindings["W"], *shared.values()]:
        assert re.fullmatch(r"array<(u32|vec[24]<u32>)(, \d+)?>", declared)
    assert "atomic" not in wgsl
    assert ("dot4I8Packed" in wgsl) == bool(features)


def test_the_copy_moves_whole_words():
    wgsl = lw.build(*int8_matmul.matmul(57, 16, 128, tile=(57, 16, 4)), target="webgpu:baseline")
    wgsl = wgsl.source
    for name in declarations(wgsl, "workgroup"):
        # What is stored is what was loaded, with no shift or mask between.
        (stored,) = re.findall(rf"^ *{name}\[.*\] = (.*);", wgsl, re.MULTILINE)
        loaded = r"[XW]\[[^;\]]*\]"
        assert re.fullmatch(loaded, stored) or re.search(rf"let {stored} = {loaded};", wgsl)
