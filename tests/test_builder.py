"""Kernels written thread by thread, on every target."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lanewise as lw


def build(target, shape, dtype, inputs, body, **options):
    outputs = lw.extern(shape, dtype, inputs, body, name="Out")
    outputs = list(outputs) if isinstance(dtype, list) else [outputs]
    return target.build(outputs, [*inputs, *outputs], **options)


def test_all_six_indices_cover_their_extents(target):
    names = [f"{kind}Idx.{axis}" for kind in ("block", "thread") for axis in "yzx"]
    shape = (2, 3, 2, 3, 2, 5)

    def body(b, out):
        index = tuple(b.index(name, extent) for name, extent in zip(names, shape, strict=True))
        out[index] = sum(entry * 10**place for place, entry in enumerate(index))

    expected = np.tensordot(10 ** np.arange(6), np.indices(shape), 1)
    assert_array_equal(build(target, shape, "int32", [], body)(), expected)


def test_a_read_gives_the_value_at_that_point_and_skipped_elements_keep_theirs(target):
    def body(b, out):
        t = b.index("threadIdx.x", 5)
        with b.when(t % 2 == 0):
            first, second = out[t, 0], out[t, 1]
            out[t, 0] = second
            out[t, 1] = first + out[t, 0]
        with b.otherwise():
            out[t, 2] = -1

    kernel = build(target, (5, 3), "int8", [], body)
    out = np.arange(15, dtype="int8").reshape(5, 3)
    kernel(out)
    assert_array_equal(out, [[1, 1, 2], [3, 4, -1], [7, 13, 8], [9, 10, -1], [13, 25, 14]])
    assert_array_equal(kernel()[:2], [[0, 0, 0], [0, 0, -1]])


def test_local_arrays_start_as_zeros_each_time_they_are_declared(target):
    def body(b, out):
        t = b.index("threadIdx.x", 4)
        with b.loop(3) as turn:
            narrow, long = b.local((7,), "uint4"), b.local((150,), "int32")
            with b.loop(t + turn) as j:
                narrow[j] += 3
                b.atomic_add(long, 149 - j % 2, 100)
            out[t, turn] = narrow[2].astype("int32") + long[149]

    steps = np.arange(4)[:, None] + np.arange(3)
    expected = 3 * (steps > 2) + 100 * ((steps + 1) // 2)
    assert_array_equal(build(target, (4, 3), "int32", [], body)(), expected)


def test_barriers_under_conditions_that_the_whole_block_shares(target):
    def body(b, turns, out):
        row, t = b.index("blockIdx.x", 3), b.index("threadIdx.x", 24)
        ring = b.shared((24,), "uint8")
        out[row, t] = t.astype("uint8")
        with b.when(row > 0), b.loop(turns[row]):
            ring[t] = out[row, t]
            b.barrier()
            out[row, (t + 1) % 24] = ring[(t + 23) % 24]
            b.barrier()

    kernel = build(target, (3, 24), "uint8", [lw.placeholder((3,), "int64")], body)
    expected = [np.roll(np.arange(24), 2 * turns) for turns in (0, 1, 4)]
    assert_array_equal(kernel(np.array([9, 1, 4])), expected)


def test_atomics_count_in_shared_and_global_memory(target):
    n = lw.var("n")

    def body(b, x, out):
        t = b.index("threadIdx.x", 16)
        i = b.index("blockIdx.x", (n + 15) // 16) * 16 + t
        counts = b.shared((16,), "uint32")
        counts[t] = 0
        b.barrier()
        with b.when(i < n):
            b.atomic_add(counts, x[i], 1)
        b.barrier()
        b.atomic_add(out, t, counts[t])

    kernel = build(target, (16,), "uint32", [lw.placeholder((n,), "uint8")], body)
    for size in (0, 203):
        x = np.random.default_rng(0).integers(0, 16, size, "uint8")
        assert_array_equal(kernel(x), np.bincount(x, minlength=16))


def test_sums_and_shuffles_across_threads(target):
    def body(b, x, totals, swapped):
        t = b.index("threadIdx.x", 128)
        totals[t] = b.sum(x[t], 64)
        swapped[t] = b.shuffle_xor(lw.vector(t, b.sum(t, 4)).astype("int16"), 5, 8)

    X = lw.placeholder((128,), "bfloat16")
    kernel = build(target, [(128,), (128,)], ["bfloat16", "int16x2"], [X], body)
    # Partial sums in bfloat16 would lose low bits that float32 keeps.
    x = np.random.default_rng(1).integers(0, 256, 128).astype(ml_dtypes.bfloat16)
    totals, swapped = kernel(x)
    sums = x.astype("float32").reshape(2, 64).sum(1).astype(ml_dtypes.bfloat16)
    assert_array_equal(totals, sums.repeat(64))
    other = np.arange(128) ^ 5
    assert_array_equal(swapped, np.stack([other, other // 4 * 16 + 6], axis=1))


def test_a_load_in_an_arm_that_is_not_taken_is_no_fault(target):
    n = lw.var("n")

    def body(b, at, x, out):
        t = b.index("threadIdx.x", 8)
        out[t] = lw.where(t < n, lw.where(at[t] < 0, -1, x[at[t]]), -2)

    inputs = [lw.placeholder((n,), "int32"), lw.placeholder((3,), "int32")]
    kernel = build(target, (8,), "int32", inputs, body)
    x = np.array([10, 20, 30], "int32")
    assert_array_equal(kernel(np.array([2, -9, 0], "int32"), x), [30, -1, 10, -2, -2, -2, -2, -2])
    with pytest.raises(lw.SimulationError, match="read out of bounds"):
        kernel.simulate(np.array([2, 3, 0], "int32"), x)


def test_vectors_move_at_any_alignment_and_stop_at_the_end_of_their_axis(target):
    def body(b, at, x, out):
        t = b.index("threadIdx.x", 3)
        out.store((t, at[t, 1]), x.load((t, at[t, 0]), lanes=8) + 100)

    inputs = [lw.placeholder((3, 2), "int64"), lw.placeholder((3, 13), "uint8")]
    kernel = build(target, (3, 13), "uint8", inputs, body, also_simulate=False)
    x = np.arange(1, 40, dtype="uint8").reshape(3, 13)

    def check(places):
        expected = np.zeros((3, 21), "uint8")
        for row, (source, start) in enumerate(places):
            if 0 <= start < 13:
                expected[row, start : start + 8] = np.pad(x[row], (0, 8))[source:][:8] + 100
        assert_array_equal(kernel(np.array(places), x), expected[:, :13])

    check([(0, 5), (3, 1), (5, 2)])
    stray = [(10, 0), (0, 9), (1, 2**32)]
    with pytest.raises(lw.SimulationError, match="out of bounds"):
        kernel.simulate(np.array(stray), x)
    if not target.simulated:
        check(stray)


def test_a_vector_typed_buffer_is_read_whole_or_by_lane(target):
    def body(b, x, same_x, out):
        t = b.index("threadIdx.x", 5)
        out[t] = x[t] + same_x[4 - t, 1]

    X = lw.placeholder((5,), "int16x3")
    Out = lw.extern((5,), "int16x3", [X, X], body)
    x = np.arange(15, dtype="int16").reshape(5, 3)
    assert_array_equal(target.build(Out, [X, Out])(x), x + x[::-1, 1:2])


def test_a_thread_kernel_stands_between_stages_and_may_have_an_unused_output(target):
    n, step = lw.var("n"), lw.scalar("step", "int32")
    X = lw.placeholder((n,), "int32", name="X")
    Doubled = lw.compute((n,), lambda i: X[i] * 2, name="Doubled")

    def body(b, doubled, unused, picked):
        i = b.index("blockIdx.y", n // step)
        unused[i] = True
        picked[i * step] = doubled[i]

    _, Picked = lw.extern([(n,), (n,)], ["bool", "int32"], [Doubled], body)
    Y = lw.compute((n,), lambda i: Picked[i] + 1, name="Y")
    kernel = target.build(Y, [X, step, Y])
    x = np.arange(1, 8, dtype="int32")
    assert_array_equal(kernel(x, 1), x * 2 + 1)
    assert_array_equal(kernel(x, 3), [3, 1, 1, 5, 1, 1, 1])
