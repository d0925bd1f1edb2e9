"""What a kernel takes and returns: NumPy arrays, device arrays, DLPack and scalars."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lanewise as lw

BASE = np.arange(120, dtype=np.int32).reshape(10, 12)
VIEWS = {
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, ::-1],
    "stepped": lambda x: x[1::3, ::2],
    "offset": lambda x: x.reshape(-1)[1:78].reshape(7, 11),
    "empty": lambda x: x[:, :0],
}


def successor(target, dtype="int32"):
    shape = lw.var("n"), lw.var("m")
    X = lw.placeholder(shape, dtype, name="X")
    Y = lw.compute(shape, lambda i, j: X[i, j] + 1, name="Y")
    return target.build(Y, [X, Y])


class Foreign:
    """An array of some other library, known by DLPack alone."""

    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __array_namespace__(self):
        return self

    def from_dlpack(self, array):
        return Foreign(np.from_dlpack(array))


def test_numpy_arrays_may_have_any_strides(target):
    kernel = successor(target)
    for view in VIEWS.values():
        assert_array_equal(kernel(view(BASE)), view(BASE) + 1)
        memory, expected = np.full_like(BASE, -7), np.full_like(BASE, -7)
        assert kernel(view(BASE), view(memory)) is None
        view(expected)[...] = view(BASE) + 1
        assert_array_equal(memory, expected)
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(12, dtype=np.int32), 4)
    unaligned = np.frombuffer(b"\0" + BASE.tobytes(), np.int32, offset=1).reshape(BASE.shape)
    for x in (windows, np.broadcast_to(BASE[0], (3, 12)), unaligned, BASE.astype(">i4")):
        assert_array_equal(kernel(x), x + 1)
    swapped = np.zeros(BASE.shape, ">i4")
    kernel(BASE, swapped)
    assert_array_equal(swapped, BASE + 1)


@pytest.mark.parametrize("dtype", ["int4", "uint2", "bfloat16"])
def test_narrow_types_come_and_go_as_ml_dtypes_spells_them(target, dtype):
    kernel = successor(target, getattr(ml_dtypes, dtype))
    x = (BASE % 3).astype(dtype)[::2, 1:8]
    expected = (x.astype(np.int32) + 1).astype(dtype)
    y = kernel(x)
    assert y.dtype == x.dtype
    assert_array_equal(y, expected)
    memory = np.zeros((7, 5), dtype)
    kernel(x, memory.T)
    assert_array_equal(memory.T, expected)


def test_an_elementwise_output_may_lie_on_its_input(target):
    kernel = successor(target)
    dense, strided, array = BASE.copy(), BASE.copy().T, lw.array(BASE, target.device)
    for x in (dense, strided, array):
        kernel(x, x)
    assert_array_equal(dense, BASE + 1)
    assert_array_equal(strided, BASE.T + 1)
    assert_array_equal(array.numpy(), BASE + 1)


def test_interleaved_views_do_not_overlap(target):
    memory = BASE.copy()
    successor(target)(memory[:, ::2], memory[:, 1::2])
    assert_array_equal(memory[:, 1::2], BASE[:, ::2] + 1)
    assert_array_equal(memory[:, ::2], BASE[:, ::2])


def test_outputs_are_of_the_first_arrays_kind(target):
    n, step = lw.var("n"), lw.scalar("step", "int32")
    A, B = (lw.placeholder((n,), "int32", name=name) for name in "AB")
    Y = lw.compute((n,), lambda i: A[i] - B[i] + step, name="Y")
    kernel = target.build(Y, [step, A, B, Y])
    a, b = BASE[0].copy(), BASE[5].copy()
    on_device = lw.array(a, target.device)
    results = [
        kernel(2, a, lw.array(b, target.device)),
        kernel(2, on_device, b),
        kernel(2, Foreign(a), b),
    ]
    assert [type(result) for result in results] == [np.ndarray, lw.Array, Foreign]
    assert results[0].flags.writeable
    assert results[1].device == on_device.device
    for result in (results[0], results[1].numpy(), results[2].values):
        assert_array_equal(result, a - b + 2)


def test_the_outputs_that_are_left_off_are_returned_in_order(target):
    X = lw.placeholder((12,), "int32", name="X")
    Twice = lw.compute((12,), lambda i: X[i] * 2, name="Twice")
    Odd = lw.compute((12,), lambda i: Twice[i] + 1, name="Odd")
    kernel = target.build(Odd, [X, Odd, Twice])
    x, given = BASE[1], np.zeros(12, np.int32)
    odd, twice = kernel(x)
    assert_array_equal([odd, twice], [2 * x + 1, 2 * x])
    assert_array_equal(kernel(x, given), 2 * x)
    assert_array_equal(given, 2 * x + 1)


def test_a_kernel_with_no_input_returns_numpy(target):
    Y = lw.compute((5,), lambda i: i * i, name="Y")
    y = target.build(Y, [Y])()
    assert type(y) is np.ndarray
    assert y.tolist() == [0, 1, 4, 9, 16]


def test_scalars_and_tensors_of_no_axes(target):
    types = ["int8", "uint32", "int64", "float32", "bfloat16", "bool"]
    scalars = [lw.scalar(f"s_{dtype}", dtype) for dtype in types]
    outputs = [lw.compute((), lambda s=s: s, name=f"Y_{s.dtype}") for s in scalars]
    kernel = target.build(outputs, scalars + outputs)
    numbers = [-128, 2**32 - 1, -(2**40) - 3, 0.1, -3, True]
    boxed = [np.dtype(dtype).type(number) for dtype, number in zip(types, numbers, strict=True)]
    for given in (numbers, boxed):
        for result, expected in zip(kernel(*given), boxed, strict=True):
            assert (result.shape, result.dtype) == ((), expected.dtype)
            assert result == expected


def test_an_update_changes_its_argument_in_place(target):
    Cache = lw.placeholder((10, 12), "int32", name="Cache")
    Row, at = lw.placeholder((12,), "int32", name="Row"), lw.scalar("at", "int32")
    Updated = lw.update(Cache, (12,), lambda j: ((at, j), Row[j]))
    kernel = target.build(Updated, [Cache, Row, at])
    cache, expected = np.asfortranarray(BASE), BASE.copy()
    expected[3] = -BASE[0]
    assert kernel(cache, -BASE[0], 3) is None
    assert_array_equal(cache, expected)


def test_a_declared_float_travels_as_its_codes(target):
    name = lw.declare_float(lw.FloatFormat("arguments_e2m1", 2, 1, 1, "none"))
    X = lw.placeholder((15,), name, name="X")
    Y = lw.compute((15,), lambda i: X[i].astype("float32"), name="Y")
    Z = lw.compute((15,), lambda i: Y[i].astype(name), name="Z")
    codes = np.arange(15, dtype=np.uint8)
    y, z = target.build([Y, Z], [X, Y, Z])(codes)
    assert_array_equal(y, codes.view(ml_dtypes.float4_e2m1fn).astype(np.float32))
    assert z.dtype == np.uint8
    assert_array_equal(z, codes)


def test_device_arrays_are_dense_and_packed(target):
    device = target.device
    nibbles = lw.array(np.arange(9).astype(ml_dtypes.uint4).reshape(3, 3), device=device)
    assert (nibbles.dtype, nibbles.shape, nibbles.nbytes) == ("uint4", (3, 3), 5)
    assert nibbles.tobytes() == bytes([0x10, 0x32, 0x54, 0x76, 0x08])
    assert nibbles.numpy().astype(int).tolist() == [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
    words = lw.array(BASE.T, device=device)
    assert words.tobytes() == BASE.T.tobytes()
    assert_array_equal(words.view("uint8x4", (120,)), BASE.T.copy().view(np.uint8).reshape(-1, 4))
    assert lw.array(np.array([True, False]), device=device).tobytes() == b"\1\0"
    assert lw.array(b"abc", device=device).numpy().tolist() == [97, 98, 99]
    assert lw.zeros((2, 3), ml_dtypes.bfloat16, device).tobytes() == bytes(12)
    assert lw.empty((2, 0), "int8", device).numpy().shape == (2, 0)


def test_calls_on_device_arrays_run_in_order(target):
    kernel, array = successor(target), lw.array(BASE, device=target.device)
    for _ in range(20):
        array = kernel(array)
    lw.synchronize()
    assert_array_equal(array.numpy(), BASE + 20)


def test_threads_may_build_and_call_at_once(target):
    def work(seed):
        X = lw.placeholder((12,), "int32", name="X")
        Y = lw.compute((12,), lambda i: X[i] * seed, name="Y")
        own = lw.build(Y, [X, Y], target=target.name)
        own = own.simulate if target.simulated else own
        return [own(shared(BASE + call)[0]) for call in range(5)]

    shared = successor(target)
    with ThreadPoolExecutor(4) as pool:
        for seed, results in enumerate(pool.map(work, range(4))):
            assert_array_equal(results, [(BASE[0] + call + 1) * seed for call in range(5)])


def test_array_copies_and_from_dlpack_shares():
    values = BASE.copy()
    copied, shared = lw.array(values, device="reference"), lw.from_dlpack(values)
    values += 1
    assert_array_equal(copied.numpy(), BASE)
    assert np.shares_memory(np.from_dlpack(shared), values)
    del values
    gc.collect()
    assert_array_equal(shared.numpy(), BASE + 1)


def test_a_call_keeps_no_reference_to_its_arguments():
    X = lw.placeholder((12, 10), "int32", name="X")
    Y = lw.compute(X.shape, lambda *i: X[i], name="Y")
    kernel = lw.build(Y, [X, Y], target="reference")
    x, y = BASE.T.copy(), np.zeros_like(BASE).T
    gc.disable()
    try:
        before = sys.getrefcount(x), sys.getrefcount(y)
        kernel(x, y)
        assert (sys.getrefcount(x), sys.getrefcount(y)) == before
    finally:
        gc.enable()
    assert_array_equal(y, x)
