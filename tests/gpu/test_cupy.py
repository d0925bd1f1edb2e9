"""CuPy's arrays: no copies, the caller's stream, and graphs."""

import cupy
import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from support.frameworks import cast, centre, successor

import lanewise as lw

X = np.arange(120, dtype=np.int32).reshape(10, 12)
# About 50 ms of an H100's clock: long enough for work on a wrong stream to overtake.
DELAY = cupy.RawKernel(
    'extern "C" __global__ void delay() { for (auto t = clock64(); clock64() - t < 100000000;); }',
    "delay",
)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "bfloat16"])
def test_types_pass_in_and_out(dtype):
    values = np.tile(np.float32([0, 1, 2, 64]), 9)
    expected = values.astype(dtype)
    narrow = cast("float32", dtype)(cupy.asarray(values))
    assert (type(narrow), narrow.dtype) == (cupy.ndarray, dtype)
    assert narrow.view("uint8").get().tobytes() == expected.tobytes()
    for view in (slice(None), slice(1, None), slice(None, None, -2)):
        wide = cast(dtype, "float32")(narrow[view])
        assert_array_equal(wide.get(), expected[view].astype(np.float32))


def test_fp8_passes_as_a_view_of_bytes():
    values, codes = np.float32([0.5, -3, 448]), cupy.zeros(3, "uint8")
    view = lw.from_dlpack(codes).view("float8_e4m3fn", (3,))
    cast("float32", "float8_e4m3fn")(cupy.asarray(values), view)
    assert codes.get().tobytes() == values.astype(ml_dtypes.float8_e4m3fn).tobytes()


def test_views_may_have_any_strides():
    x = cupy.asarray(X)
    for view in (lambda a: a.T, lambda a: a[::-3, 1::2], lambda a: a[1:], lambda a: a[:, :0]):
        memory, expected = cupy.full_like(x, -7), np.full_like(X, -7)
        view(expected)[...] = view(X) + 1
        successor()(view(x), view(memory))
        assert_array_equal(memory.get(), expected)
        assert_array_equal(lw.array(view(x), "cuda").numpy(), view(X))


def test_bad_arrays_are_refused_and_left_alone():
    x, y = cupy.asarray(X), cupy.zeros_like(cupy.asarray(X))
    for call, message in [
        (lambda: successor()(x.astype("complex64"), y), "X has a type that Lanewise lacks"),
        (lambda: successor()(x, cupy.broadcast_to(y[0], y.shape)), "one address"),
        (lambda: successor()(y[:, :8], y[:, 4:]), "overlap"),
        (lambda: cast("int32", "uint4")(x[0]), "CuPy cannot hold"),
        (lambda: cast("int32", "float8_e5m2")(x[0]), "CuPy cannot hold"),
    ]:
        with pytest.raises(lw.ArgumentError, match=message):
            call()
    assert not y.any()


def test_a_call_runs_on_the_current_stream_without_waiting():
    x, stream = cupy.zeros((64, 64), "int32"), cupy.cuda.Stream(non_blocking=True)

    def work(value):
        cupy.cuda.Device().synchronize()
        with stream:
            DELAY((1,), (1,), ())
            x.fill(value)
            return successor()(successor()(x).T) * 2

    work(1)  # Loading a kernel, ours or CuPy's, may wait for the device.
    y = work(5)
    assert not stream.done
    stream.synchronize()
    assert (y == 14).all()


def test_calls_replay_in_a_graph():
    x, y = cupy.zeros((2, 1 << 16), "int32")
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        centre()(x, y)
        graph = stream.end_capture()
        for modulus in (3, 7):
            x[...] = cupy.arange(len(x)) % modulus
            graph.launch()
            assert (y == x - x.sum()).all()


def test_another_frameworks_tensor_is_ordered_too():
    x, y = cupy.zeros(X.shape, "int32"), torch.zeros(X.shape, dtype=torch.int32, device="cuda")
    for value in (1, 5):
        with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
            DELAY((1,), (1,), ())
            x.fill(value)
            successor()(x, y)
            assert (y == value + 1).all()
