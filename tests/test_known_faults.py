"""Small kernels that other compilers have got wrong, each widened to its whole kind.

Outputs start with other values and are followed by a guard. On a device, whose buffers are its
own, it is the `target` fixture's simulation that finds a stray access.
"""

import math

import ml_dtypes  # noqa: F401  Gives NumPy the names of the narrow types.
import numpy as np
import pytest
from support.cases import has_float64

import lanewise as lw

GUARD = 32
INF, NAN = math.inf, math.nan


def tensor_like(x, name="X"):
    return lw.placeholder(x.shape, x.dtype, name=name)


def from_bits(words, dtype="float32"):
    return np.array(words, f"u{np.dtype(dtype).itemsize}").view(dtype)


def bits(x):
    return x.view(f"u{x.itemsize}").tolist()


def call(kernel, inputs, outputs):
    """The outputs' values, each written over a filler and in front of a guard."""
    memories, arrays = [], []
    for Y in outputs:
        size = math.prod(Y.shape)
        # No case expects this code, and every type of four bits or more has it.
        filler = from_bits([0x0B] * (size + GUARD), Y.dtype)
        memories.append((filler, size))
        arrays.append(filler[:size].reshape(Y.shape))
    kernel(*inputs, *arrays)
    for memory, size in memories:
        assert bits(memory[size:]) == [0x0B] * GUARD
    return arrays


def run(target, what, inputs, **options):
    """`what` is a tensor, a list of them or a schedule; `inputs` maps placeholders to arrays."""
    single = isinstance(what, lw.Tensor)
    outputs = list(what.outputs) if isinstance(what, lw.Schedule) else [what] if single else what
    kernel = target.build(what, [*inputs, *outputs], **options)
    arrays = call(kernel, inputs.values(), outputs)
    return arrays[0] if len(arrays) == 1 else arrays


def vectorized(outputs, lanes):
    s = lw.Schedule(outputs)
    for Y in s.outputs:
        outer, lane = s[Y].split(s[Y].axes[-1], factor=lanes)
        s[Y].bind(outer, "threadIdx.x")
        s[Y].vectorize(lane)
    return s


def mapped(target, function, *arrays, lanes=None):
    """`function` of the arrays' elements, under the default schedule or at so many lanes."""
    inputs = {tensor_like(x, f"X{position}"): x for position, x in enumerate(arrays)}
    Y = lw.compute(arrays[0].shape, lambda *i: function(*(X[i] for X in inputs)), name="Y")
    return run(target, Y if lanes is None else vectorized(Y, lanes), inputs)


def reduced_rows(target, reduction, x):
    X, k = tensor_like(x), lw.reduce_axis(x.shape[1], name="k")
    return run(target, lw.compute(x.shape[:1], lambda i: reduction(X[i, k], axis=k)), {X: x})


def assert_same(actual, expected):
    """Equal values, NaN for NaN, and zeros of the same sign."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(
        np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0])
    )


# Narrow storage


@pytest.mark.parametrize("dtype", ["uint2", "uint4", "uint8", "uint16"])
def test_threads_that_share_a_word_keep_each_others_elements(target, dtype):
    def through_shared(b, source, out):
        thread = b.index("threadIdx.x", 128)
        shared = b.shared((128,), dtype)
        shared[thread] = source[thread]
        b.barrier()
        out[thread] = shared[thread]

    x = (np.arange(128) % (4 if dtype == "uint2" else 16)).astype(dtype)
    X = tensor_like(x)
    Y = lw.extern((128,), dtype, [X], through_shared)
    kernel = target.build(Y, [X, Y])
    for _ in range(5):
        (y,) = call(kernel, [x], [Y])
        assert bits(y) == bits(x)
    if dtype == "uint4":
        assert lw.array(y, device="reference").tobytes() == bytes.fromhex("1032547698badcfe") * 8


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16"])
def test_a_loop_reads_packed_shared_memory(target, dtype):
    def gather(b, source, out):
        thread = b.index("threadIdx.x", 16)
        shared, total = b.shared((16,), dtype), b.local((1,), "int32")
        shared[thread] = source[thread]
        b.barrier()
        with b.when(thread == 0):
            total[0] = 0
            with b.loop(16) as j:
                total[0] = total[0] + shared[j].astype("int32")
            out[0] = total[0]

    x = np.arange(1, 17).astype(dtype)
    X = tensor_like(x)
    assert run(target, lw.extern((1,), "int32", [X], gather), {X: x}).tolist() == [136]


@pytest.mark.parametrize(
    ("dtype", "values"),
    [("int8", [-128, -1, 127, -7]), ("int4", [-8, -1, 7, -7]), ("int16", [-32768, -1, 32767, -7])],
)
def test_a_lane_keeps_its_sign(target, dtype, values):
    x = np.array(values, dtype)
    X = tensor_like(x)
    outputs = [lw.compute((4,), lambda i, to=to: X[i].astype(to)) for to in ("int32", "float32")]
    for y in run(target, vectorized(outputs, 4), {X: x}):
        assert y.tolist() == values


@pytest.mark.parametrize(
    ("dtype", "value", "lanes", "byte"),
    [("int8", -3, 32, 0xFD), ("int4", -2, 64, 0xEE), ("float4_e2m1fn", 1.5, 64, 0x33)],
)
def test_a_wide_broadcast_fills_every_lane(target, dtype, value, lanes, byte):
    def fill(b, source, loaded, constant):
        start = b.index("threadIdx.x", 128 // lanes) * lanes
        loaded.store(start, lw.broadcast(source[0], lanes))
        constant.store(start, lw.broadcast(lw.const(value, dtype), lanes))

    x = np.array([value], dtype)
    X = tensor_like(x)
    for y in run(target, list(lw.extern([(128,)] * 2, [dtype] * 2, [X], fill)), {X: x}):
        assert set(lw.array(y, device="reference").tobytes()) == {byte}


def test_overlapping_rows_are_copied_at_four_lanes(target):
    x = np.arange(12, dtype=np.int32)
    expected = np.add.outer(np.arange(9), np.arange(4))
    windows = np.lib.stride_tricks.sliding_window_view(x, 4)
    assert_same(mapped(target, lambda value: value, windows, lanes=4), expected)

    # The same overlap, written as an index: three rows in four start off a vector's alignment.
    inputs = {tensor_like(x.astype(dtype)): x.astype(dtype) for dtype in ("int32", "int8")}
    outputs = [lw.compute((9, 4), lambda i, j, X=X: X[i + j]) for X in inputs]
    for y in run(target, vectorized(outputs, 4), inputs):
        assert_same(y, expected)


# Integers


@pytest.mark.parametrize(
    ("dtype", "shift", "values", "expected"),
    [
        ("int8", 4, [8, 7, 127, -16], [-8, 7, -1, 0]),
        ("uint8", 4, [48, 255], [0, 15]),
        ("int16", 8, [128, 127, -256], [-128, 127, 0]),
        ("int4", 2, [2, 1, -4], [-2, 1, 0]),
    ],
)
def test_narrow_integers_wrap_between_operations(target, dtype, shift, values, expected):
    assert_same(mapped(target, lambda x: (x << shift) >> shift, np.array(values, dtype)), expected)


@pytest.mark.parametrize("dtype", ["int16", "int32", "int64"])
def test_a_remainder_has_the_sign_of_the_divisor(target, dtype):
    x = np.array([-1, -5, -768, -769, 5], dtype)
    assert_same(mapped(target, lambda x: x % 768, x), [767, 763, 0, 767, 5])
    divisors = np.array([768, 768, 768, 768, -768], dtype)
    assert_same(mapped(target, lambda x, y: x % y, x, divisors), [767, 763, 0, 767, -763])


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
def test_division_by_a_power_of_two_rounds_down(target, dtype):
    assert_same(mapped(target, lambda x: x // 4, np.array([-7, -4, -1, 7], dtype)), [-2, -1, -1, 1])


def test_two_shifts_may_add_up_to_the_width(target):
    x = np.array([0xFFFFFFFF], np.uint32)
    assert_same(mapped(target, lambda x: ((x >> 16) >> 16) | ((x << 16) << 16), x), [0])


def test_int64_borrows_from_its_upper_half(target):
    a, b = np.array([2**32, 5, -(2**40)]), np.array([1, 2**32 + 5, 1])
    y = mapped(target, lambda a, b: a - b, a, b)
    assert y.tolist() == [4294967295, -4294967296, -1099511627777]


# Floats


def test_float32_is_rounded_once_to_float8(target):
    x = from_bits([0x3F880000, 0x3F880001, 0x3F97FFFF, 0x3F980000])
    assert bits(mapped(target, lambda x: x.astype("float8_e4m3fn"), x)) == [0x38, 0x39, 0x39, 0x3A]


@pytest.mark.parametrize(("saturate", "codes"), [(False, "7b7b7c7c7cfc"), (True, "7b7b7b7b7bfb")])
def test_overflow_is_clamped_only_on_request(target, saturate, codes):
    x = np.array([57344, 61439, 61440, 1e6, INF, -INF], np.float32)
    y = mapped(target, lambda x: x.astype("float8_e5m2", saturate=saturate), x)
    assert y.tobytes().hex() == codes


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_special_float8_codes_widen(target, dtype):
    x = from_bits([0x00, 0x80, 0x01, 0x07, 0x08, 0x7E, 0x7F], "float8_e4m3fn")
    expected = [0.0, -0.0, 2**-9, 7 * 2**-9, 2**-6, 448, NAN]
    assert_same(mapped(target, lambda x: x.astype(dtype), x), expected)


def test_rounding_to_bfloat16_keeps_nan(target):
    x = from_bits([0x7FFFFFFF, 0x7F800001, 0x7F800000, 0x7F7FFFFF, 0x3F808000, 0x3F818000])
    y = bits(mapped(target, lambda x: x.astype("bfloat16"), x))
    assert all(code & 0x7FFF > 0x7F80 for code in y[:2])
    assert y[2:] == [0x7F80, 0x7F80, 0x3F80, 0x3F82]


def test_float16_rounds_to_nearest_even(target):
    x = np.array([1 + 3 * 2**-12, 2051, 65519, 65520, 3 * 2**-25], np.float32)
    y = mapped(target, lambda x: x.astype("float16"), x)
    assert bits(y) == [0x3C01, 0x6802, 0x7BFF, 0x7C00, 0x0002]


@pytest.mark.parametrize("dtype", ["float32", "float16", "float8_e5m2"])
def test_constants_need_not_be_finite(target, dtype):
    keep, x = np.array([True, False]), np.array([2, 3], dtype)
    Keep, X = tensor_like(keep, "Keep"), tensor_like(x)
    constants = [-INF, INF, NAN, -0.0]
    outputs = [lw.compute((2,), lambda i, c=c: lw.where(Keep[i], X[i], c)) for c in constants]
    assert_same(run(target, outputs, {Keep: keep, X: x}), [[2, c] for c in constants])


@pytest.mark.parametrize(
    ("dtype", "values"), [("float8_e4m3fn", [-448, -2, -3]), ("float4_e2m1fn", [-6, -4])]
)
def test_a_maximum_needs_no_infinity_to_start_from(target, dtype, values):
    x = np.array([values], dtype)
    assert_same(reduced_rows(target, lw.max, x), [max(values)])
    assert_same(reduced_rows(target, lw.min, -x), [-max(values)])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("reduction", [lw.max, lw.min], ids=["max", "min"])
def test_nan_wins_a_reduction_from_any_position(target, reduction, dtype):
    x = np.array([[NAN, 1, 2], [1, NAN, 2], [1, 2, NAN]], dtype)
    assert_same(reduced_rows(target, reduction, x), [NAN] * 3)


@pytest.mark.parametrize("function", [lw.tanh, lw.erf], ids=["tanh", "erf"])
def test_saturating_functions_reach_one(target, function):
    x = np.array([-1000, -50, 0, 50, 89, 1000], np.float32)
    assert mapped(target, function, x).tolist() == [-1, -1, 0, 1, 1, 1]


def test_constants_round_as_loaded_values_do(target):
    values, expected = [0.5, 1.5, 2.5, -0.5, -2.5], [0.0, 2, 2, -0.0, -2]

    def folded(b, out):
        for position, value in enumerate(values):
            out[position] = lw.round(lw.const(value, "float32"))

    assert_same(run(target, lw.extern((5,), "float32", [], folded), {}), expected)
    assert_same(mapped(target, lw.round, np.array(values, np.float32)), expected)


def test_floats_are_not_distributed(target):
    y = mapped(target, lambda x: (x + 1.0) * 3.0, np.array([2**24], np.float32))
    keeps_order = target.kind == "reference" or "float_controls" in lw.Target(target.name).features
    assert y[0] in ([50331648] if keeps_order else [50331648, 50331652])


# Conditions


@pytest.mark.parametrize("dtype", ["float32", "int8", "float16"])
def test_each_lane_has_its_own_condition(target, dtype):
    a, b = np.array([1, 5, 3, -2], dtype), np.array([2, 4, 3, -7], dtype)
    assert_same(mapped(target, lambda a, b: lw.where(a > b, a, b), a, b, lanes=4), [2, 5, 3, -2])


@pytest.mark.parametrize("dtype", ["int32", "int8"])
def test_a_load_stays_under_its_conditions(target, dtype):
    x, k = np.array([10, 20, 30, 40], dtype), np.array([-(2**30), -1, 0, 3, 4], np.int32)
    X, K = tensor_like(x), tensor_like(k, "K")
    Y = lw.compute((5,), lambda i: lw.where(K[i] >= 0, lw.where(K[i] < 4, X[K[i]], 0), 0))
    assert_same(run(target, Y, {X: x, K: k}), [0, 0, 10, 40, 0])


def test_idle_threads_reach_the_barrier(target):
    x = np.arange(48, dtype=np.int32)
    X = tensor_like(x)
    Staged = lw.compute((48,), lambda i: X[i], name="Staged")
    Y = lw.compute((48,), lambda i: Staged[47 - i], name="Y")
    s = lw.Schedule(Y)
    block, thread = s[Y].split(s[Y].axes[0], factor=64)
    s[Y].bind(block, "blockIdx.x")
    s[Y].bind(thread, "threadIdx.x")
    s[s.cache_read(Staged, "shared", [Y])].compute_at(s[Y], block)
    assert_same(run(target, s, {X: x}), x[::-1])

    def reverse(b, source, out, barrier_inside=False):
        thread, shared = b.index("threadIdx.x", 64), b.shared((48,), "int32")
        with b.when(thread < 48):
            shared[thread] = source[thread]
            if barrier_inside:
                b.barrier()
        b.barrier()
        with b.when(thread < 48):
            out[thread] = shared[47 - thread]

    assert_same(run(target, lw.extern((48,), "int32", [X], reverse), {X: x}), x[::-1])
    with pytest.raises(lw.DefinitionError, match="barrier"):
        lw.extern((48,), "int32", [X], lambda *parts: reverse(*parts, barrier_inside=True))


# Schedules


def test_a_reduction_in_a_tail_does_not_start(target):
    a = np.add.outer(np.arange(5), np.arange(5)).astype(np.int32)
    A, k = tensor_like(a), lw.reduce_axis(5, name="k")
    B = lw.compute((5,), lambda i: lw.sum(A[i, k], axis=k), name="B")
    C = lw.compute((5,), lambda i: B[i], name="C")
    s = lw.Schedule(C)
    _, inner = s[C].split(s[C].axes[0], factor=4)
    s[B].compute_at(s[C], inner)
    assert_same(run(target, s, {A: a}), [10, 15, 20, 25, 30])


def test_an_accumulator_is_never_placed_inside_its_reduction(target):
    x = np.arange(128, dtype=np.int32).reshape(4, 8, 4)
    X, k = tensor_like(x), lw.reduce_axis(8, name="k")
    Y = lw.compute((4, 4), lambda i, j: lw.sum(X[i, k, j], axis=k), name="Y")
    expected = np.add.outer(256 * np.arange(4), 8 * np.arange(4)) + 112

    def interleave(stage):
        (i0, i1), (j0, j1) = (stage.split(axis, factor=2) for axis in stage.axes)
        k0, k1 = stage.split(stage.reduce_axes[0], factor=4)
        stage.reorder(i0, k0, j0, i1, k1, j1)
        return j0

    s = lw.Schedule(Y)
    interleave(s[Y])
    assert_same(run(target, s, {X: x}), expected)
    with pytest.raises(lw.ScheduleError, match="cache_write"):
        s.cache_write(Y, "local")

    # In the order that is allowed, the cache takes the reduction along and sums all of it.
    s = lw.Schedule(Y)
    Cache = s.cache_write(Y, "local")
    (i0, i1), (j0, j1) = (s[Y].split(axis, factor=2) for axis in s[Y].axes)
    s[Y].reorder(i0, j0, i1, j1)
    s[Cache].compute_at(s[Y], j0)
    interleave(s[Cache])
    assert_same(run(target, s, {X: x}), expected)


# Limits


def test_offsets_past_31_bits_work_or_are_refused(target):
    shape = (32769, 65536)
    if target.simulated or target.kind == "reference":
        # The interpreter would take minutes to write every element, so it reads a few.
        x, rows = np.zeros(shape, np.uint8), np.array([0, 32768], np.int32)
        x[-1] = 138
        X, Rows = tensor_like(x), tensor_like(rows, "Rows")
        Ends = lw.compute((2,), lambda i: X[Rows[i], 65535], name="Ends")
        assert_same(run(target, Ends, {X: x, Rows: rows}), [0, 138])
        return

    Y = lw.compute(shape, lambda i, j: (i % 251).astype("uint8"), name="Y")
    try:
        kernel = target.build(Y, [Y])
    except lw.TargetError as error:
        assert target.kind != "cuda"
        assert "limit" in str(error)
    else:
        y = kernel()
        assert (y[-1] == 138).all()
        assert (y[:, 0] == np.arange(shape[0]) % 251).all()


@pytest.mark.parametrize("axis", "xyz")
def test_a_grid_may_have_more_than_65535_blocks(target, axis):
    Y = lw.compute((65537,), lambda i: i + 1, name="Y")
    s = lw.Schedule(Y)
    s[Y].bind(s[Y].axes[0], f"blockIdx.{axis}")
    assert_same(run(target, s, {}), np.arange(1, 65538))


def test_more_inputs_than_bindings_are_summed_or_refused(target):
    arrays = [10 * k + np.arange(4, dtype=np.int32) for k in range(12)]
    inputs = {tensor_like(x, f"X{k}"): x for k, x in enumerate(arrays)}
    Y = lw.compute((4,), lambda i: sum(X[i] for X in inputs), name="Y")
    try:
        kernel = target.build(Y, [*inputs, Y], limits={"buffers": 8})
    except lw.TargetError as error:
        assert "8" in str(error)
        assert "buffers" in str(error)
    else:
        assert_same(call(kernel, arrays, [Y]), [[660, 672, 684, 696]])


def test_empty_tensors_are_computed(target):
    empty, column = np.zeros((2, 0), np.float32), np.ones((2, 1), np.float32)
    Empty, Column = tensor_like(empty, "Empty"), tensor_like(column, "Column")
    Y = lw.compute((2, 0), lambda i, j: Empty[i, j] + Column[i, 0], name="Y")
    assert run(target, Y, {Empty: empty, Column: column}).shape == (2, 0)
    assert_same(reduced_rows(target, lw.sum, empty), [0, 0])

    # The same, with extents known only at the call.
    X = lw.placeholder((lw.var("m"), lw.var("n")), "float32", name="X")
    k = lw.reduce_axis(X.shape[1], name="k")
    Sums = lw.compute(X.shape[:1], lambda i: lw.sum(X[i, k], axis=k), name="Sums")
    kernel, sums = target.build(Sums, [X, Sums]), np.ones(2, np.float32)
    kernel(empty, sums)
    assert_same(sums, [0, 0])
    assert kernel(empty.T).shape == (0,)


@pytest.mark.parametrize("result", ["uint16", "uint32"])
@pytest.mark.parametrize("way", ["shifts", "lanes"])
def test_the_bytes_of_a_half_word_trade_places(target, way, result):
    """NVIDIA's Vulkan driver recognises this, and then gives zeros."""

    def swap(b, x, y):
        t = b.index("threadIdx.x", 64)
        pair = x[t].reinterpret("uint8x2")
        turned = lw.vector(pair[1], pair[0]).reinterpret("uint16")
        y[t] = (turned if way == "lanes" else x[t] << 8 | x[t] >> 8).astype(result)

    X = lw.placeholder((64,), "uint16")
    Y = lw.extern((64,), result, [X], swap)
    x = np.arange(64, dtype=np.uint16) * 1021
    np.testing.assert_array_equal(target.build(Y, [X, Y])(x), x.byteswap())


@pytest.mark.parametrize("first", ["int32", "uint32", "int64"])
@pytest.mark.parametrize("last", ["int32", "uint32", "uint64"])
def test_an_integer_keeps_its_rounding_on_the_way_through_a_float(target, first, last):
    """Mesa takes the two conversions for none."""
    through = "float64" if first == "int64" and has_float64(target) else "float32"
    X = lw.placeholder((64,), first)
    Y = lw.compute((64,), lambda i: X[i].astype(through).astype(last))
    x = np.arange(64, dtype=first) + (2**30 if last != "uint64" or first != "int64" else 2**60)
    np.testing.assert_array_equal(target.build(Y, [X, Y])(x), x.astype(through).astype(last))


@pytest.mark.parametrize(("function", "expected"), [(lw.maximum, 3), (lw.minimum, -2)])
def test_a_loop_of_constants_keeps_its_extremum(target, function, expected):
    """SwiftShader gives the value from before the loop."""

    def clamp(b, y):
        value = b.local((1,), "int32")
        value[0] = -5
        with b.loop(3):
            value[0] = function(value[0] + 1, 1)
        y[0] = value[0]

    Y = lw.extern((1,), "int32", [], clamp)
    assert target.build(Y, [Y])() == [expected]


def test_a_float64_rounds_to_even_at_every_size(target):
    """Without AVX-512, lavapipe rounds 1.5 to 1, and leaves what is above 2^24 as it is."""
    dtype = "float64" if has_float64(target) else "float32"
    sizes = 2.0 ** np.arange(-1, 54)[:, None] + [0, 0.25, 0.4999999999, 0.5, 0.75, 1.5]
    x = np.concatenate([sizes.ravel(), -sizes.ravel()]).astype(dtype)
    X = lw.placeholder(x.shape, dtype)
    Y = lw.compute(x.shape, lambda i: lw.round(X[i]))
    assert target.build(Y, [X, Y])(x).tobytes() == np.rint(x).tobytes()
