"""`lw.ops.matmul` is NumPy's, on every kind of array."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lanewise as lw
from lanewise import _core


def draw(shape, dtype, seed=0):
    """Whole numbers that the type holds, so that float sums are exact in any order."""
    low, high = {"int8": (-128, 128), "uint8": (0, 256)}.get(dtype, (-4, 5))
    return np.random.default_rng(seed).integers(low, high, shape).astype("f4").astype(dtype)


def product(a, b, dtype="int32"):
    return np.asarray(a.astype("f8") @ b.astype("f8")).astype(dtype)


def assert_same(result, answer):
    np.testing.assert_array_equal(result, answer, strict=True)


@pytest.fixture
def kernels(monkeypatch):
    """The kernel of each call, and the shapes of its arguments."""
    calls = []
    prepare = _core.prepare_matmul
    monkeypatch.setattr(_core, "prepare_matmul", lambda *a: calls.append(prepare(*a)) or calls[-1])
    return calls


@pytest.mark.parametrize(
    ("of_a", "of_b"),
    [
        ((33, 20), (20, 17)),
        ((2, 3, 5, 20), (20, 17)),
        ((0, 20), (20, 17)),
        ((20,), (20, 17)),
        ((33, 20), (20,)),
        ((20,), (20,)),
        ((20,), (2, 20, 3)),
        ((5, 20), (2, 20, 3)),
        ((2, 1, 5, 20), (3, 20, 4)),
        ((3, 0), (0, 4)),
        ((3, 4), (4, 0)),
    ],
)
def test_shapes_follow_numpy(of_a, of_b):
    a, b = draw(of_a, "uint8"), draw(of_b, "int8", 1)
    assert_same(lw.ops.matmul(a, b), product(a, b))


@pytest.mark.parametrize(
    ("of_a", "of_b", "out_dtype", "result"),
    [
        ("bfloat16", "bfloat16", None, "float32"),
        ("float8_e4m3fn", "float8_e5m2", "bfloat16", "bfloat16"),
        ("float16", "int8", None, "float32"),
        ("int4", "int8", np.float32, "float32"),
    ],
)
def test_sums_are_wide_and_rounded_once(of_a, of_b, out_dtype, result):
    a, b = draw((19, 96), of_a), draw((96, 24), of_b, 1)
    assert_same(lw.ops.matmul(a, b, out_dtype), product(a, b, result))


def test_64_bit_operands_keep_their_precision():
    a, b = np.array([[2**40 + 1, 5]]), np.array([[3], [1]])
    assert_same(lw.ops.matmul(a, b), a @ b)


@pytest.mark.needs("vulkan", "webgpu")
@pytest.mark.parametrize("device", ["vulkan", "webgpu"])
def test_the_result_is_of_the_first_operands_kind(device):
    a, b = draw((2, 9, 20), "uint8"), draw((20, 17), "int8", 1)
    there = lw.array(b, device)
    result = lw.ops.matmul(lw.array(a, device), there)
    assert result.device == there.device
    assert_same(result.numpy(), product(a, b))
    assert_same(lw.ops.matmul(a, there), product(a, b))


def test_transposed_views_are_read_in_place(kernels):
    a, b = draw((2, 20, 7), "int8").swapaxes(1, 2), draw((17, 20), "int8", 1).T
    assert_same(lw.ops.matmul(a, b), product(a, b))
    assert kernels[0][1:3] == ((2, 20, 7), (17, 20))


def test_other_views_give_right_values():
    a, b = draw((66, 20), "uint8")[::-2], draw((20, 34), "int8", 1)[:, ::2]
    assert_same(lw.ops.matmul(a, b), product(a, b))


def test_any_number_of_rows_shares_a_kernel_across_threads(kernels):
    b = draw((24, 16), "int8", 1)
    inputs = [draw((*rows, 24), "int8") for rows in [(2,), (70,), (3, 5), (129,)]]
    with ThreadPoolExecutor(4) as pool:
        for a, result in zip(inputs, pool.map(lambda a: lw.ops.matmul(a, b), inputs), strict=True):
            assert_same(result, product(a, b))
    assert len({call[0].source for call in kernels}) == 1


@pytest.mark.parametrize(
    ("a", "b", "out_dtype", "message"),
    [
        (np.ones((2, 3)), np.ones((4, 5)), None, r"\(2, 3\) and b has \(4, 5\). A row of a"),
        (np.ones((2, 3, 4)), np.ones((3, 4, 5)), None, "leading axes"),
        (np.ones(()), np.ones(3), None, "needs an axis"),
        ([[1]], np.ones((1, 1)), None, "a must be an array .* not list"),
        (np.ones(3), np.ones(3, bool), None, "b is bool"),
        (np.ones(3), np.ones(3), "float32x4", "out_dtype is float32x4"),
        (np.ones(3, complex), np.ones(3), None, "complex128"),
    ],
)
def test_mistakes_are_explained(a, b, out_dtype, message):
    with pytest.raises(lw.Error, match=message):
        lw.ops.matmul(a, b, out_dtype)
