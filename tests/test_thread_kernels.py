"""Memory and launches under kernels written thread by thread: every bit arrives, and no other."""

import os
import re

import ml_dtypes  # noqa: F401  Gives NumPy the names of the narrow types.
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lanewise as lw

LANES = [1, 2, 3, 4, 5, 8, 16, 32, 64]
SPACES = ["global", "shared", "local"]
PLACES = ["aligned", "odd", "tail"]
THREADS = 4
THOROUGH = "LANEWISE_FUZZ_SCALE" in os.environ

# The types of one line share a kernel; a baseline target binds four inputs and four outputs.
TYPE_GROUPS = [
    "bool int2 float8_e4m3fn uint64",
    "uint2 int8 float16 int32",
    "int4 uint8 bfloat16 float32",
    "uint4 float8_e5m2 int16 uint32",
    "float4_e2m1fn float8_e4m3fnuz uint16",
    "float8_e5m2fnuz float8_e8m0fnu int64",
]


def bits_of(name):
    return 1 if name == "bool" else int(re.search(r"\d+", name).group())


def random_array(rng, shape, name):
    """Any codes at all, among them each kind of NaN."""
    size = np.dtype(name).itemsize
    return rng.integers(0, 1 << bits_of(name), shape, f"uint{8 * size}").view(name)


def codes(array, name):
    return array.view(f"uint{8 * array.itemsize}") & ((1 << bits_of(name)) - 1)


def through(b, space, value, name, lanes, t, shift):
    """`value` after a trip through memory. In shared memory, each thread takes the next one's."""
    if space == "global":
        return value
    if space == "local":
        held = b.local((lanes + 4,), name)
        held.store(shift, value)
        return held.load(shift, lanes=lanes)
    held = b.shared((THREADS * lanes + 4,), name)
    held.store(t * lanes + shift, value)
    b.barrier()
    return held.load((t + 1) % THREADS * lanes + shift, lanes=lanes)


def check_copies(target, names, place):
    """Row r of each output gets THREADS vectors of LANES[r] lanes. The last row is a guard.

    Drivers compile slowly, so unless THOROUGH, a target tries each type and lane count at one of
    the places. Targets differ in that choice, and spaces rotate with type, lanes and place.
    """
    width = 320 if place == "aligned" else 261
    n = lw.var("n") if place == "tail" else width
    skew = lw.scalar("skew", "int32")

    def copies_of(column):
        turn = column + PLACES.index(place)
        phase = (target.kind == "webgpu") + 2 * (target.baseline or target.name == "cuda:sm_75")
        return [
            (row, lanes, SPACES[(turn + row // 3) % 3])
            for row, lanes in enumerate(LANES)
            if THOROUGH or (turn + row + phase) % 3 == 0
        ]

    def start_of(lanes, extent, shift):
        return (extent // lanes + 1 - THREADS) * lanes if place == "tail" else shift

    def body(b, *buffers):
        t = b.index("threadIdx.x", THREADS)
        shift = skew & 3 if place == "odd" else 0
        for column, name in enumerate(names):
            x, y = buffers[column], buffers[len(names) + column]
            for row, lanes, space in copies_of(column):
                at = (row, start_of(lanes, n - 1, shift) + t * lanes)
                value = x.load(at, lanes=lanes)
                y.store(at, through(b, space, value, name, lanes, t, shift))

    shape = (len(LANES) + 1, n)
    inputs = [lw.placeholder(shape, name, name=f"X_{name}") for name in names]
    outputs = lw.extern([shape] * len(names), names, inputs, body, name="Y")
    kernel = target.build(list(outputs), [skew, *inputs, *outputs], also_simulate=place != "tail")

    rng = np.random.default_rng(len(place))
    # The simulator refuses a vector that passes the end, so there the rows end with a full one.
    runs = {"aligned": [(width, 0)], "odd": [(width, 1), (width, 2), (width, 3)]}.get(
        place, [(960, 0)] if target.simulated else [(263, 0), (257, 0)]
    )
    for extent, shift in runs:
        xs, ys = ([random_array(rng, (shape[0], extent), name) for name in names] for _ in "xy")
        expected = [codes(y, name) for y, name in zip(ys, names, strict=True)]
        kernel(shift, *xs, *ys)
        for column, name in enumerate(names):
            for row, lanes, space in copies_of(column):
                start = start_of(lanes, extent - 1, shift)
                span = slice(start, min(start + THREADS * lanes, extent))
                moved = np.pad(codes(xs[column], name)[row], (0, lanes))[start:][: THREADS * lanes]
                if space == "shared":
                    moved = np.roll(moved, -lanes)
                expected[column][row, span] = moved[: span.stop - start]
            assert_array_equal(codes(ys[column], name), expected[column], err_msg=name)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("names", TYPE_GROUPS)
def test_vectors_keep_their_bits_in_every_space(target, names, place):
    check_copies(target, names.split(), place)


@pytest.mark.parametrize("place", PLACES)
def test_float64_moves_or_is_refused(target, place):
    if target.kind == "reference" or {"float64", "int64"} <= set(lw.Target(target.name).features):
        check_copies(target, ["float64"], place)
    else:
        with pytest.raises(lw.TargetError, match="float64"):
            check_copies(target, ["float64"], place)


@pytest.mark.parametrize("storage8", [True, False])
def test_threads_that_share_a_byte_do_not_harm_each_other(target, storage8):
    names = ["uint4", "int2", "bool"]

    def body(b, *buffers):
        t = b.index("threadIdx.x", 128)
        for x, y, name in zip(buffers[:3], buffers[3:], names, strict=True):
            held = b.shared((127,), name)
            with b.when(t < 127):
                held[t] = x[t]
            b.barrier()
            with b.when((t < 127) & (t % 3 > 0)):
                y[t] = held[126 - t]

    inputs = [lw.placeholder((127,), name) for name in names]
    outputs = lw.extern([(127,)] * 3, names, inputs, body)
    options = {} if storage8 or target.kind == "reference" else {"disable": ["storage8"]}
    kernel = target.build(list(outputs), [*inputs, *outputs], **options)
    rng = np.random.default_rng(1)
    xs, ys = ([random_array(rng, 127, name) for name in names] for _ in "xy")
    written = np.arange(127) % 3 > 0
    expected = [
        np.where(written, codes(x, name)[::-1], codes(y, name))
        for x, y, name in zip(xs, ys, names, strict=True)
    ]
    kernel(*xs, *ys)
    for y, name, wanted in zip(ys, names, expected, strict=True):
        assert_array_equal(codes(y, name), wanted, err_msg=name)


def test_one_thread_sums_bytes_that_sixteen_wrote(target):
    def body(b, out):
        t = b.index("threadIdx.x", 16)
        held = b.shared((16,), "uint8")
        held[t] = (t + 1).astype("uint8")
        b.barrier()
        with b.when(t == 0), b.loop(16) as j:
            out[0] = out[0] + held[j]

    Out = lw.extern((1,), "uint8", [], body)
    assert_array_equal(target.build(Out, [Out])(), [136])


@pytest.mark.parametrize("subgroups", [True, False])
def test_sums_and_shuffles_of_every_width(target, subgroups):
    widths = [1, 2, 4, 8, 16, 32, 64, 128, 256]

    def body(b, x, sums, swapped):
        t = b.index("threadIdx.x", 256)
        with b.loop(2) as turn:
            for row, width in enumerate(widths):
                sums[turn, row, t] = b.sum(x[turn, t][0].astype("float32"), width)
                swapped[turn, row, t] = b.shuffle_xor(x[turn, t], width * 3 // 4, width)

    X = lw.placeholder((2, 256), "int16x3")
    outputs = lw.extern([(2, len(widths), 256)] * 2, ["float32", "int16x3"], [X], body)
    options = {} if subgroups or target.kind == "reference" else {"disable": ["subgroups"]}
    x = random_array(np.random.default_rng(2), (2, 256, 3), "int16")
    sums, swapped = target.build(list(outputs), [X, *outputs], **options)(x)
    for row, width in enumerate(widths):
        assert_array_equal(sums[:, row], x[..., 0].reshape(2, -1, width).sum(2).repeat(width, 1))
        assert_array_equal(swapped[:, row], x[:, np.arange(256) ^ width * 3 // 4])


@pytest.mark.parametrize("axis", "xyz")
def test_more_blocks_than_an_axis_of_the_grid_holds(target, axis):
    n = lw.var("n")

    def body(b, guarded, out):
        i = b.index(f"blockIdx.{axis}", n - 1)
        out[i] = guarded[i] + i + 1

    X = lw.placeholder((n,), "int32")
    Out = lw.extern((n,), "int32", [X], body)
    kernel = target.build(Out, [X, Out])
    for blocks in (0, 3, 65537):
        out = np.full(blocks + 1, -7, "int32")
        kernel(np.zeros_like(out), out)
        assert_array_equal(out, [*range(1, blocks + 1), -7])


def test_a_large_axis_beside_two_others_keeps_each_block_apart(target):
    shape = tuple(lw.var(name) for name in "zyx")

    def body(b, _, out):
        z, y, x = (b.index(f"blockIdx.{a}", n) for a, n in zip("zyx", shape, strict=True))
        b.atomic_add(out, (z, y, x), (z * shape[1] + y) * shape[2] + x + 1)

    X = lw.placeholder(shape, "bool")
    Out = lw.extern(shape, "int32", [X], body)
    kernel = target.build(Out, [X, Out])
    for sizes in [(3, 4, 5), (2, 0, 2), (1, 65537, 2)]:
        assert_array_equal(kernel(np.zeros(sizes, bool)).ravel(), np.arange(np.prod(sizes)) + 1)


@pytest.mark.parametrize("name", ["cuda:sm_75", "vulkan:baseline", "webgpu:baseline"])
def test_a_tail_costs_full_vectors_neither_width_nor_atomics(name):
    n = lw.var("n")

    def body(b, x, out):
        i = (b.index("blockIdx.x", (n + 1023) // 1024) * 64 + b.index("threadIdx.x", 64)) * 16
        out.store(i, x.load(i, lanes=16))

    X = lw.placeholder((n,), "uint8", name="X")
    Out = lw.extern((n,), "uint8", [X], body, name="Out")
    report = lw.build(Out, [X, Out], target=name).report()
    assert "loads of 16" in report
    assert "stores of 16" in report
    assert "atomic" not in report


def test_local_arrays_that_no_driver_promises_are_refused():
    """Each fits alone."""

    def body(b, x, y):
        first, second = b.local((1500,), "int32"), b.local((1500,), "int32")
        first[x[0]] = second[x[1]] = 1
        y[0] = first[x[2]] + second[x[3]]

    X = lw.placeholder((4,), "int32")
    Y = lw.extern((1,), "int32", [X], body)
    assert lw.build(Y, [X, Y], target="cuda:sm_75").simulate(np.int32([7, 9, 7, 9])) == 2
    for name in ("vulkan:baseline", "webgpu:baseline"):
        with pytest.raises(lw.TargetError, match=r"12000 bytes of local memory.* has 8192"):
            lw.build(Y, [X, Y], target=name)
