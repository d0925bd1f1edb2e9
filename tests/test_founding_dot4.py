"""The four-way dot product, in three ways and four pairings of signs (examples/dot4.py)."""

import itertools
import re

import numpy as np
import pytest
from support.code_checks import nvcc_ptx

import dot4
import lanewise as lw

ROWS, DEPTH = 40, 128
PAIRINGS = list(itertools.product(["int8", "uint8"], repeat=2))
WAYS = [dot4.tensorized, dot4.by_hand, dot4.matvec]

every_pairing = pytest.mark.parametrize(("w_dtype", "x_dtype"), PAIRINGS)
every_way = pytest.mark.parametrize("way", WAYS)


def ptx_name(w_dtype, x_dtype):
    """A pattern for the instruction, with the operands in either order."""
    a, b = ("s32" if dtype == "int8" else "u32" for dtype in (w_dtype, x_dtype))
    return rf"dp4a\.({a}\.{b}|{b}\.{a})"


def source_for(target, way, w_dtype, x_dtype):
    return lw.build(*way(ROWS, DEPTH, w_dtype, x_dtype), target=target).source


@every_way
@every_pairing
def test_the_product_equals_numpys(target, way, w_dtype, x_dtype):
    rng = np.random.default_rng(0)
    w, x = rng.integers(0, 256, (ROWS, DEPTH)), rng.integers(0, 256, DEPTH)
    w[:4] = np.array([0x00, 0x7F, 0x80, 0xFF])[:, None]
    x[:16] = np.repeat([0x00, 0x7F, 0x80, 0xFF], 4)
    w, x = w.astype(w_dtype), x.astype(x_dtype)
    expected = w.astype(np.int32) @ x.astype(np.int32)
    if way is dot4.by_hand:
        w, x = w.reshape(ROWS, -1, 4), x.reshape(-1, 4)
    kernel = target.build(*way(ROWS, DEPTH, w_dtype, x_dtype))
    np.testing.assert_array_equal(kernel(w, x), expected)
    if target.kind == "cuda":  # The fixture has put this source through NVRTC.
        assert re.search(ptx_name(w_dtype, x_dtype), kernel.source)
    if target.baseline:
        assert not re.search(r"Op(S|U|SU)Dot|dot4[IU]8Packed", kernel.source)


@pytest.mark.needs("nvcc")
@every_way
@every_pairing
def test_nvcc_keeps_dp4a(way, w_dtype, x_dtype):
    ptx = nvcc_ptx(source_for("cuda:sm_75", way, w_dtype, x_dtype), "sm_75")
    assert re.search(ptx_name(w_dtype, x_dtype), ptx)


@every_way
@every_pairing
def test_spirv_has_the_instruction_for_those_signs(way, w_dtype, x_dtype):
    listing = source_for(lw.Target("vulkan:baseline", enable=["dot4"]), way, w_dtype, x_dtype)
    signs = "SU" if w_dtype != x_dtype else "S" if w_dtype == "int8" else "U"
    assert set(re.findall(r"Op(S|U|SU)Dot", listing)) == {signs}


@every_way
@every_pairing
def test_wgsl_uses_its_built_ins_for_mixed_signs_too(way, w_dtype, x_dtype):
    wgsl = source_for(lw.Target("webgpu:baseline", enable=["dot4"]), way, w_dtype, x_dtype)
    found = set(re.findall(r"dot4([IU])8Packed", wgsl))
    assert found
    if w_dtype == x_dtype:
        assert found == {"I" if w_dtype == "int8" else "U"}
