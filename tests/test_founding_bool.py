"""`bool` buffers, one byte for each element (examples/bool_buffers.py)."""

import itertools

import numpy as np
import pytest

import bool_buffers
import lanewise as lw

LENGTHS = [1, 32, 101, 1024]


def kernels(target, definition):
    """The target as it is, and without 8-bit storage if it may have some."""
    yield target.build(*definition)
    if target.kind in ("cuda", "vulkan") and not target.baseline:
        yield target.build(*definition, disable=["storage8"])


def raw_flags(shape):
    """Any byte but zero is true."""
    return np.random.default_rng(0).choice(np.array([0, 0, 0, 1, 2, 0x80, 0xFF], np.uint8), shape)


@pytest.mark.parametrize("lanes", [1, 3, 4, 16])
def test_flags_are_read_and_written_as_bytes(target, lanes):
    definition = bool_buffers.positive_where_kept(lanes)
    for kernel, length in itertools.product(kernels(target, definition), LENGTHS):
        shape = (length, lanes) if lanes > 1 else (length,)
        keep = raw_flags(shape)
        x = np.random.default_rng(1).normal(size=shape).astype(np.float32)
        y = np.full(shape, 0xAA, np.uint8)
        kernel(keep.view(bool), x, y.view(bool))
        np.testing.assert_array_equal(y, (keep != 0) & (x > 0))


def test_each_thread_reads_one_flag(target):
    definition = bool_buffers.thread_by_thread("bool", "int32")
    for kernel, length in itertools.product(kernels(target, definition), LENGTHS):
        flags = raw_flags(length)
        np.testing.assert_array_equal(kernel(flags.view(bool)), flags != 0)


def test_each_thread_writes_one_flag_and_nothing_past_the_end(target):
    definition = bool_buffers.thread_by_thread("int32", "bool")
    for kernel, length in itertools.product(kernels(target, definition), LENGTHS):
        x = raw_flags(length).astype(np.int32) << 8
        guarded = np.full(length + 8, 0xAA, np.uint8)
        kernel(x, guarded[:length].view(bool))
        np.testing.assert_array_equal(guarded, [*(x != 0), *[0xAA] * 8])


def test_flags_on_the_device_are_one_byte_each(target):
    x = np.array([5, 0, -1, 0, 256], np.int32)
    y = target.build(*bool_buffers.thread_by_thread("int32", "bool"))(lw.array(x, target.device))
    assert y.tobytes() == bytes([1, 0, 1, 0, 1])


@pytest.mark.parametrize("features", [[], ["storage8"]])
def test_spirv_asks_for_8_bit_storage_only_where_there_is_some(features):
    target = lw.Target("vulkan:baseline", enable=features)
    listing = lw.build(*bool_buffers.thread_by_thread("int32", "bool"), target=target).source
    assert ("StorageBuffer8BitAccess" in listing) == bool(features)
    assert ("OpAtomic" in listing) != bool(features)
