"""Constant tables, and the one-bit type: what block formats are decoded with."""

import ml_dtypes
import numpy as np

import lanewise as lw


def test_a_constant_vector_is_a_table_that_gives_zero_outside(target):
    entries = np.array([-127, 5, 0, 99, -1, 64, -64, 7, 8, -9, 10])
    codes = np.arange(-16, 48).astype(np.int8)
    Codes = lw.placeholder(codes.shape, "int8", name="Codes")
    types = ["int8", "int4", "float16", "float32"]
    tables = [lw.vector(*entries).astype(dtype) for dtype in types]
    outputs = [lw.compute(codes.shape, lambda i, table=table: table[Codes[i]]) for table in tables]
    inside = (codes >= 0) & (codes < len(entries))
    wanted = np.where(inside, entries[codes % len(entries)], 0)
    for found in target.build(outputs, [Codes, *outputs])(codes):
        np.testing.assert_array_equal(found, wanted.astype(found.dtype))


def test_single_bits_load_compute_and_store(target):
    a, b = np.random.default_rng(0).integers(0, 2, (2, 3, 77), np.uint8)
    A = lw.placeholder(a.shape, "uint1", name="A")
    B = lw.placeholder(a.shape, "uint1", name="B")
    Sum = lw.compute(a.shape, lambda *i: A[i] + B[i], name="Sum")
    Wide = lw.compute(a.shape, lambda *i: A[i].astype("float32") - B[i].astype("float32"))
    Turned = lw.compute((77, 3), lambda j, i: ~A[i, j], name="Turned")
    outputs = [Sum, Wide, Turned]
    total, wide, turned = target.build(outputs, [A, B, *outputs])(
        a.astype(ml_dtypes.uint1), b.astype(ml_dtypes.uint1)
    )
    np.testing.assert_array_equal(total.astype(np.uint8), a ^ b)
    np.testing.assert_array_equal(wide, a.astype(np.float32) - b)
    np.testing.assert_array_equal(turned.astype(np.uint8), 1 - a.T)
