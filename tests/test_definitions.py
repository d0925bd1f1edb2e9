"""The values of definitions under their default schedules, on every target."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw

INDEX_TYPES = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


def integers(*shape, dtype="int32"):
    return np.random.default_rng(sum(shape)).integers(-100, 100, shape).astype(dtype)


def build(target, inputs, outputs, **options):
    return target.build(outputs, [*inputs, *outputs], **options)


def assert_all_equal(results, expected):
    for position, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        assert result.shape == np.shape(wanted), f"output {position}"
        assert_array_equal(result, wanted, err_msg=f"output {position}")


def test_reshape_keeps_row_major_order(target):
    X = lw.placeholder((6, 10), "int8", name="X")
    shapes = [(60,), (10, 6), (2, 3, 5, 2), (1, 4, 1, 15, 1), (-1, 12)]
    x = integers(6, 10, dtype="int8")
    kernel = build(target, [X], [lw.reshape(X, shape) for shape in shapes])
    assert_all_equal(kernel(x), [x.reshape(shape) for shape in shapes])


def test_reshape_of_run_time_extents(target):
    n, m = lw.var("n"), lw.var("m", multiple_of=4)
    X = lw.placeholder((n, m), "int32", name="X")
    Groups = lw.reshape(X, (n, m // 4, 4))
    k = lw.reduce_axis(4)
    Sums = lw.compute((n, m // 4), lambda i, g: lw.sum(Groups[i, g, k], axis=k), name="Sums")
    kernel = build(target, [X], [Sums, lw.reshape(X, (m, n)), lw.reshape(X, (-1,))])
    for rows, columns in [(3, 20), (1, 4), (0, 8)]:
        x = integers(rows, columns)
        sums = x.reshape(rows, columns // 4, 4).sum(2)
        assert_all_equal(kernel(x), [sums, x.reshape(columns, rows), x.ravel()])


def test_update_writes_rows_in_place_and_later_stages_see_them(target):
    t, position = lw.var("t"), lw.scalar("position", "int32")
    Cache = lw.placeholder((9, 5), "int8", name="Cache")
    New = lw.placeholder((t, 5), "int8", name="New")
    Updated = lw.update(Cache, (t, 5), lambda i, j: ((position + i, j), New[i, j]))
    k = lw.reduce_axis(0, position + t)
    Totals = lw.compute((5,), lambda j: lw.sum(Updated[k, j].astype("int32"), axis=k))
    kernel = target.build(Totals, [Cache, New, position, Totals])
    cache = integers(9, 5, dtype="int8")
    expected = cache.copy()
    for start, rows in [(0, 3), (3, 1), (4, 0), (4, 5)]:
        new = integers(rows, 5, dtype="int8")
        expected[start : start + rows] = new
        assert_array_equal(kernel(cache, new, start), expected[: start + rows].sum(0))
        assert_array_equal(cache, expected)


def test_an_update_reads_the_tensor_as_it_was(target):
    X = lw.placeholder((700,), "int32", name="X")
    Reversed = lw.update(X, (700,), lambda i: ((i,), X[699 - i]))
    Marked = lw.update(Reversed, (), lambda: ((1,), Reversed[0] + 1))
    Before = lw.compute((700,), lambda i: X[i] * 2, name="Before")
    x = integers(700)
    expected, before = x[::-1].copy(), x * 2
    expected[1] = expected[0] + 1
    assert_array_equal(target.build([Marked, Before], [X, Before])(x), before)
    assert_array_equal(x, expected)


def test_an_update_of_a_stage_drops_writes_that_fall_outside(target):
    At = lw.placeholder((5,), "int64", name="At")
    Base = lw.compute((6,), lambda i: i * 10, name="Base")
    Changed = lw.update(Base, (5,), lambda i: ((At[i],), -1 - i))
    kernel = build(target, [At], [Changed], also_simulate=False)
    assert_array_equal(kernel(np.array([4, 0, 2, 5, 1])), [-2, -5, -3, 30, -1, -4])
    stray = np.array([4, -1, 2**32 + 1, 6, 0])
    if target.simulated:
        with pytest.raises(lw.SimulationError):
            kernel(stray)
    else:
        assert_array_equal(kernel(stray), [-5, 10, 20, 30, -1, 50])


def test_reductions_nest_and_stand_anywhere(target):
    X = lw.placeholder((5, 6, 7), "int32", name="X")
    k, m = lw.reduce_axis(6, name="k"), lw.reduce_axis(7, name="m")
    inner = lw.reduce_axis(2, 5, name="inner")
    bodies = [
        lambda i: lw.sum(lw.max(X[i, k, m], axis=m), axis=k) - lw.min(X[i, k, m], axis=[k, m]),
        lambda i: X[i, lw.argmax(lw.sum(X[i, k, m], axis=m), axis=k), 0],
        lambda i: lw.where(i % 2 == 0, lw.sum(X[i, inner, inner], axis=inner), lw.sum(3, axis=k)),
        lambda i: lw.sum(X[i, k, 0] - lw.max(X[i, k, 0], axis=k), axis=k),
    ]
    x = integers(5, 6, 7)
    rows, first = np.arange(5), x[:, :, 0]
    expected = [
        x.max(2).sum(1) - x.min((1, 2)),
        first[rows, x.sum(2).argmax(1)],
        np.where(rows % 2 == 0, x[:, [2, 3, 4], [2, 3, 4]].sum(1), 18),
        (first - first.max(1, keepdims=True)).sum(1),
    ]
    kernel = build(target, [X], [lw.compute((5,), body) for body in bodies])
    assert_all_equal(kernel(x), expected)


def test_softmax_in_one_expression(target):
    n = lw.var("n")
    X = lw.placeholder((3, n), "float32", name="X")
    k = lw.reduce_axis(n)

    def softmax(i, j):
        top = lw.max(X[i, k], axis=k)
        return lw.exp(X[i, j] - top) / lw.sum(lw.exp(X[i, k] - top), axis=k)

    x = integers(3, 37, dtype="float32") / 10
    weights = np.exp(x - x.max(1, keepdims=True))
    result = build(target, [X], [lw.compute((3, n), softmax)])(x)
    assert_allclose(result, weights / weights.sum(1, keepdims=True), rtol=1e-4)


def test_argmax_gives_the_first_maximum_as_an_axis_value_or_a_position(target):
    X = lw.placeholder((4, 6, 50), "float32", name="X")
    k, m = lw.reduce_axis(1, 6), lw.reduce_axis(10, 50)
    outputs = [
        lw.compute((4,), lambda i: lw.argmax(X[i, 1, m], axis=m)),
        lw.compute((4,), lambda i: lw.argmax(X[i, k, m], axis=[k, m])),
        lw.compute((4,), lambda i: lw.argmax(X[i, k, m], axis=[m, k])),
    ]
    x = (integers(4, 6, 50) // 40).astype("float32")
    x[1, 1, [30, 20]] = np.nan
    x[2] = -np.inf
    part = x[:, 1:, 10:]
    expected = [
        part[:, 0].argmax(1) + 10,
        part.reshape(4, -1).argmax(1),
        part.transpose(0, 2, 1).reshape(4, -1).argmax(1),
    ]
    assert_all_equal(build(target, [X], outputs)(x), expected)


def test_scalars_bound_a_reduction_and_enter_expressions(target):
    n = lw.var("n")
    start, stop = lw.scalar("start", "uint8"), lw.scalar("stop", "int64")
    scale, negate = lw.scalar("scale", "float16"), lw.scalar("negate", "bool")
    X = lw.placeholder((n,), "float32", name="X")
    k = lw.reduce_axis(start, stop)

    def element(i):
        value = lw.sum(X[k], axis=k) * scale.astype("float32") + (n - i).astype("float32")
        return lw.where(negate, -value, value)

    kernel = build(target, [X, start, stop, scale, negate], [lw.compute((n // 2 + 1,), element)])
    x = integers(300, dtype="float32")
    for first, end, sign in [(0, 300, 1), (200, 203, -1), (7, 7, 1), (9, 2, -1), (0, -(2**40), 1)]:
        expected = sign * (x[first : max(end, 0)].sum() * 0.5 + 300 - np.arange(151))
        assert_array_equal(kernel(x, first, end, 0.5, sign < 0), expected)


@pytest.mark.parametrize(
    ("dtype", "counts"),
    [("uint32", [5, 2**32 - 1]), ("int64", [2**40 + 3, 3 - 2**40]), ("uint64", [2**32, 2**64 - 1])],
)
def test_a_wide_scalar_in_a_bound_keeps_its_value(target, dtype, counts):
    X, count = lw.placeholder((48,), "float32", name="X"), lw.scalar("count", dtype)
    k = lw.reduce_axis(lw.minimum(count, 48))
    kernel = build(target, [X, count], [lw.compute((1,), lambda _: lw.sum(X[k], axis=k))])
    x = np.arange(1, 49, dtype=np.float32)
    for value in counts:
        assert_array_equal(kernel(x, value), [x[: max(value, 0)].sum()])


def test_a_bound_that_would_wrap_on_a_device_is_refused(target):
    start, stop = lw.scalar("start", "int32"), lw.scalar("stop", "int32")
    k = lw.reduce_axis(start, stop)
    kernel = build(target, [start, stop], [lw.compute((1,), lambda _: lw.sum(k, axis=k))])
    assert_array_equal(kernel(-2, 5), [7])
    if target.kind == "reference":
        assert_array_equal(kernel(2**31 - 1, 4 - 2**31), [0])
        return
    with pytest.raises(lw.ArgumentError, match="in a reduction's bound, fits int32"):
        kernel(2**31 - 1, 4 - 2**31)


def gathers(target, types):
    X = lw.placeholder((3, 200), "int32", name="X")
    indices = [lw.placeholder((8,), dtype, name=dtype) for dtype in types]

    def row(i):
        return lw.vector(*(X[1, Index[i]] for Index in indices))

    return build(target, [X, *indices], [lw.compute((8,), row)], also_simulate=False)


@pytest.mark.parametrize("types", [INDEX_TYPES[:4], INDEX_TYPES[4:]], ids=["narrow", "wide"])
def test_any_integer_indexes_and_one_outside_its_own_axis_reads_zero(target, types):
    kernel = gathers(target, types)
    x = np.arange(1, 601, dtype="int32").reshape(3, 200)
    inside = np.array([0, 127, 5, 5, 1, 99, 64, 3])
    result = kernel(x, *(inside.astype(dtype) for dtype in types))
    assert_array_equal(result, np.stack([x[1, inside]] * 4, axis=1))

    edges = np.array([199, 200, -1, 2**31 + 1, 2**32 + 2, -(2**32) + 3, -(2**63) + 4, 256 + 5])
    indices = [edges.astype(dtype) for dtype in types]
    if target.simulated:
        with pytest.raises(lw.SimulationError, match="X"):
            kernel(x, *indices)
        return
    expected = [[x[1, i] if 0 <= i < 200 else 0 for i in index.tolist()] for index in indices]
    assert_array_equal(kernel(x, *indices).T, expected)


def test_packed_integers_index(target):
    Table = lw.placeholder((16,), "int32", name="Table")
    Words = lw.placeholder((3,), "uint32", name="Words")
    Y = lw.compute((3, 8), lambda i, j: Table[Words[i].reinterpret("uint4x8")[j]])
    table, words = integers(16), np.array([0x76543210, 0xFEDCBA98, 0xF0F0A55A], "uint32")
    codes = words[:, None] >> np.arange(0, 32, 4) & 15
    assert_array_equal(build(target, [Table, Words], [Y])(table, words), table[codes])


def test_tensors_without_axes(target):
    X, Offset = lw.placeholder((33,), "int32"), lw.placeholder((), "int8")
    k = lw.reduce_axis(33)
    Total = lw.compute((), lambda: lw.sum(X[k], axis=k) + Offset[()].astype("int32"))
    Shifted = lw.compute((33,), lambda i: X[i] - Total[()])
    outputs = [Total, Shifted, lw.reshape(Total, (1, 1)), lw.compute((), lambda: 2.5)]
    x = integers(33)
    total = x.sum() - 7
    results = build(target, [X, Offset], outputs)(x, np.array(-7, "int8"))
    assert_all_equal(results, [total, x - total, [[total]], 2.5])


@pytest.mark.parametrize("columns", [0, lw.var("columns")], ids=["constant", "run-time"])
def test_empty_tensors(target, columns):
    X, Column = lw.placeholder((2, columns), "float32"), lw.placeholder((2, 1), "float32")
    k = lw.reduce_axis(columns)
    outputs = [
        lw.compute((2, columns), lambda i, j: X[i, j] + Column[i, 0]),
        lw.compute((2,), lambda i: lw.sum(X[i, k], axis=k)),
        lw.compute((2,), lambda i: lw.max(X[i, k], axis=k)),
        lw.reshape(X, (columns, 2)),
    ]
    x = np.zeros((2, 0), "float32")
    results = build(target, [X, Column], outputs)(x, np.ones((2, 1), "float32"))
    assert_all_equal(results, [x, [0, 0], [-np.inf, -np.inf], x.T])


def test_vector_typed_tensors_have_one_more_axis(target):
    X = lw.placeholder((7, 2), "int8x3", name="X")
    k = lw.reduce_axis(7)
    outputs = [
        lw.compute((7,), lambda i: X[i, 0].astype("int32") * 2 + i),
        lw.compute((2,), lambda j: lw.sum(X[k, j], axis=k)),
        lw.compute((2,), lambda j: lw.argmax(X[k, j], axis=k)),
        lw.compute((7,), lambda i: X[i, 1][i - 2]),
        lw.reshape(X, (14,)),
    ]
    x = integers(7, 2, 3, dtype="int8")
    expected = [
        x[:, 0].astype("int32") * 2 + np.arange(7)[:, None],
        x.sum(0, dtype="int8"),
        x.argmax(0),
        [x[i, 1, i - 2] if 2 <= i < 5 else 0 for i in range(7)],
        x.reshape(14, 3),
    ]
    assert_all_equal(build(target, [X], outputs)(x), expected)
