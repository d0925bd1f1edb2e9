"""Schedules written by hand give the definition's result, or an error that names the step."""

import ml_dtypes  # noqa: F401  Gives NumPy the names of the narrow types.
import numpy as np
import pytest
from support.seeded import RNG

import lanewise as lw


def integers(*shape):
    return RNG.integers(-100, 100, shape).astype(np.int32)


def spread(stage, axis, threads):
    block, thread = stage.split(axis, factor=threads)
    stage.bind(block, "blockIdx.x")
    stage.bind(thread, "threadIdx.x")
    return block, thread


def row_sums(rows, columns):
    X = lw.placeholder((rows, columns), "int32", name="X")
    k = lw.reduce_axis(columns, name="k")
    return X, lw.compute((rows,), lambda i: lw.sum(X[i, k], axis=k), name="Y")


def product(m, n, depth):
    A = lw.placeholder((m, depth), "int32", name="A")
    B = lw.placeholder((depth, n), "int32", name="B")
    k = lw.reduce_axis(depth, name="k")
    return A, B, lw.compute((m, n), lambda i, j: lw.sum(A[i, k] * B[k, j], axis=k), name="Y")


def blur(n):
    X = lw.placeholder((n + 2,), "int32", name="X")
    P = lw.compute((n + 2,), lambda i: X[i] * 3, name="P")
    return X, P, lw.compute((n,), lambda i: P[i] + P[i + 1] - P[i + 2], name="Y")


def test_uneven_splits_fuses_and_reorders_at_run_time_extents(target):
    n, m = lw.var("n"), lw.var("m")
    X = lw.placeholder((n, m), "int32", name="X")
    Y = lw.compute((m, n), lambda j, i: (X[i, j] + i).astype("int8"), name="Y")
    s = lw.Schedule(Y)
    j, i = s[Y].axes
    jo, ji = s[Y].split(j, nparts=3)
    io, ii = s[Y].split(i, factor=6)
    pair, lane = s[Y].split(ii, factor=4)
    s[Y].reorder(jo, io, ji, pair, lane)
    spread(s[Y], s[Y].fuse(jo, io), 5)
    s[Y].unroll(pair)
    s[Y].vectorize(lane)
    kernel = target.build(s, [X, Y])
    for shape in [(13, 7), (16, 4), (1, 1), (0, 3)]:
        x = integers(*shape)
        np.testing.assert_array_equal(kernel(x), (x.T + np.arange(shape[0])).astype(np.int8))


@pytest.mark.parametrize(("threads", "dimension"), [(32, "x"), (7, "x"), (8, "y")])
def test_a_reduction_across_threads(target, threads, dimension):
    X, Y = row_sums(10, 45)
    s = lw.Schedule(Y)
    block, row = s[Y].split(s[Y].axes[0], factor=4)
    s[Y].bind(block, "blockIdx.x")
    s[Y].bind(row, "threadIdx.y" if dimension == "x" else "threadIdx.x")
    s[Y].bind(s[Y].split(s[Y].reduce_axes[0], factor=threads)[1], f"threadIdx.{dimension}")
    x = integers(10, 45)
    np.testing.assert_array_equal(target.build(s, [X, Y])(x), x.sum(1))


@pytest.mark.parametrize("placed", [False, True])
def test_rfactor(target, placed):
    X, Y = row_sums(5, lw.var("m"))
    s = lw.Schedule(Y)
    Partial = s.rfactor(Y, s[Y].split(s[Y].reduce_axes[0], factor=16)[1])
    assert Partial.shape == (16, 5)
    if placed:
        s[Y].bind(s[Y].axes[0], "blockIdx.x")
        s[Y].bind(s[Y].reduce_axes[0], "threadIdx.x")
        s[Partial].compute_at(s[Y], s[Y].reduce_axes[0])
    kernel = target.build(s, [X, Y])
    for columns in (0, 3, 70):
        x = integers(5, columns)
        np.testing.assert_array_equal(kernel(x), x.sum(1))


def test_nested_caches_and_a_write_cache(target):
    A, B, Y = product(21, 19, 13)
    s = lw.Schedule(Y)
    Total = s.cache_write(Y, "local")
    shared = [s.cache_read(operand, "shared", [Total]) for operand in (A, B)]
    local = [s.cache_read(operand, "local", [Total]) for operand in shared]
    (i, j), loops = s[Y].axes, []
    for axis, dimension in ((i, "y"), (j, "x")):
        block, inner = s[Y].split(axis, factor=8)
        thread, own = s[Y].split(inner, factor=2)
        s[Y].bind(block, f"blockIdx.{dimension}")
        s[Y].bind(thread, f"threadIdx.{dimension}")
        loops.append((block, thread, own))
    s[Y].reorder(*[loop for level in zip(*loops, strict=True) for loop in level])
    s[Total].compute_at(s[Y], loops[1][1])
    ko, ki = s[Total].split(s[Total].reduce_axes[0], factor=4)
    s[Total].reorder(ko, ki, *s[Total].axes)
    for outer, inner in zip(shared, local, strict=True):
        s[outer].compute_at(s[Total], ko)
        s[inner].compute_at(s[Total], ki)
    a, b = integers(21, 13), integers(13, 19)
    np.testing.assert_array_equal(target.build(s, [A, B, Y])(a, b), a @ b)


@pytest.mark.parametrize("where", ["block", "thread", "inline", "own threads"])
def test_a_producer_covers_what_its_site_reads(target, where):
    X, P, Y = blur(45)
    s = lw.Schedule(Y)
    block, thread = spread(s[Y], s[Y].axes[0], 16)
    if where == "inline":
        s[P].compute_inline()
    else:
        s[P].compute_at(s[Y], thread if where == "thread" else block)
    if where == "own threads":
        s[P].bind(s[P].axes[0], "threadIdx.x")
    kernel = target.build(s, [X, Y])
    x = integers(47)
    np.testing.assert_array_equal(kernel(x), 3 * (x[:-2] + x[1:-1] - x[2:]))
    if target.kind != "reference":
        assert ("P (shared)" in kernel.report()) == (where in ("block", "own threads"))


def test_caches_need_no_place(target):
    A, B, Y = product(9, 10, 6)
    s = lw.Schedule(Y)
    s.cache_read(B, "shared", [s.cache_write(Y, "local")])
    a, b = integers(9, 6), integers(6, 10)
    np.testing.assert_array_equal(target.build(s, [A, B, Y])(a, b), a @ b)


def test_a_tensor_that_a_step_added_is_no_argument():
    X, Y = row_sums(4, 8)
    s = lw.Schedule(Y)
    Partial = s.rfactor(Y, s[Y].reduce_axes[0])
    with pytest.raises(lw.ArgumentError, match=r"Y\.partial belongs to the schedule"):
        lw.build(s, [X, Partial, Y], target="webgpu:baseline")

    P = lw.compute((4,), lambda i: X[i, 0], name="P")
    Z = lw.compute((4,), lambda i: X[i, P[i] * 0], name="Z")
    s = lw.Schedule(Z)
    Unread = s.cache_read(X, "shared", [P])
    with pytest.raises(lw.ArgumentError, match=r"X\.shared belongs to the schedule"):
        lw.build(s, [X, Z, Unread], target="webgpu:baseline")


def test_a_stage_bound_to_nothing_runs_on_one_thread_and_says_so(target):
    X, Y = row_sums(6, 5)
    s = lw.Schedule(Y)
    s[Y].reorder(s[Y].reduce_axes[0], s[Y].axes[0])
    kernel = target.build(s, [X, Y])
    x = integers(6, 5)
    np.testing.assert_array_equal(kernel(x), x.sum(1))
    assert target.kind == "reference" or "one thread" in kernel.report()


def test_building_leaves_the_schedule_as_it_was():
    X, _, Y = blur(45)
    s = lw.Schedule(Y)
    before = str(s)
    sources = [lw.build(s, [X, Y], target="webgpu:baseline").source for _ in range(2)]
    assert str(s) == before
    assert sources[0] == sources[1]


STEPS_ON_A_PRODUCT = {
    r"split\(Y.i, factor=0\)": lambda s, y, i, j, k: y.split(i, factor=0),
    r"split\(Y.i\).*replaced": lambda s, y, i, j, k: [y.split(i, factor=2) for _ in range(2)],
    r"fuse\(Y.j, Y.k\).*reduction": lambda s, y, i, j, k: y.fuse(j, k),
    r"fuse\(Y.j, Y.i\).*directly inside": lambda s, y, i, j, k: y.fuse(j, i),
    r"reorder names Y.i twice": lambda s, y, i, j, k: y.reorder(i, i),
    r"bind\(Y.k, .blockIdx.x.\)": lambda s, y, i, j, k: y.bind(k, "blockIdx.x"),
    r"bind\(Y.i, .warp.\)": lambda s, y, i, j, k: y.bind(i, "warp"),
    r"bind\(Y.j, .blockIdx.x.\) comes after": lambda s, y, i, j, k: [
        y.bind(axis, "blockIdx.x") for axis in (i, j)
    ],
    r"vectorize\(Y.i\).*constant": lambda s, y, i, j, k: y.vectorize(i),
    r"unroll\(Y.k\).*at most": lambda s, y, i, j, k: y.unroll(k),
    r"tensorize\(Y, .dp4a.\).*8 bits": lambda s, y, i, j, k: y.tensorize(k, "dp4a"),
    r"compute_inline\(Y\)": lambda s, y, i, j, k: y.compute_inline(),
    r"compute_at\(Y, Y.i\).*itself": lambda s, y, i, j, k: y.compute_at(y, i),
    r"cache_write\(Y, .local.\).*before": lambda s, y, i, j, k: (
        y.split(i, factor=2),
        s.cache_write(y.tensor, "local"),
    ),
    r"rfactor\(Y, Y.j\)": lambda s, y, i, j, k: s.rfactor(y.tensor, j),
}


@pytest.mark.parametrize("message", STEPS_ON_A_PRODUCT)
def test_a_wrong_step_is_refused_at_the_call(message):
    *_, Y = product(lw.var("n"), 8, 5000)
    s = lw.Schedule(Y)
    with pytest.raises(lw.ScheduleError, match=message):
        STEPS_ON_A_PRODUCT[message](s, s[Y], *s[Y].axes, *s[Y].reduce_axes)


def refusal(s, arguments):
    with pytest.raises(lw.ScheduleError) as raised:
        lw.build(s, arguments, target="webgpu:baseline")
    return str(raised.value)


def test_what_the_target_cannot_hold_is_refused_with_both_sizes():
    X, Y = row_sums(512, 256)
    s = lw.Schedule(Y)
    block, _ = spread(s[Y], s[Y].axes[0], 64)
    s[s.cache_read(X, "shared", [Y])].compute_at(s[Y], block)
    assert 'cache_read(X, "shared") at Y.i.outer needs 65536 bytes' in refusal(s, [X, Y])
    assert "16384" in refusal(s, [X, Y])

    s = lw.Schedule(Y)
    spread(s[Y], s[Y].axes[0], 512)
    assert "512 x 1 x 1 threads; the target has 256" in refusal(s, [X, Y])


def padded_and_fused(rows):
    X = lw.placeholder((rows, 3), "int32", name="X")
    Y = lw.compute((rows, 3), lambda i, j: X[i, j] + 1, name="Y")
    s = lw.Schedule(Y)
    once, padded = s[Y].split(s[Y].axes[1], factor=4096)
    s[Y].reorder(once, s[Y].axes[0])
    spread(s[Y], s[Y].fuse(s[Y].axes[0], padded), 256)
    return s, [X, Y]


def test_a_fused_loop_of_more_steps_than_offsets_hold_does_not_wrap():
    with pytest.raises(lw.TargetError, match=r"the loop Y\.i\.j\.inner has at most"):
        lw.build(*padded_and_fused(1 << 20), target="webgpu:baseline")
    assert "long long" in lw.build(*padded_and_fused(1 << 20), target="cuda:sm_80").source

    kernel = lw.build(*padded_and_fused(lw.var("n")), target="webgpu:baseline")
    x = integers(2, 3)
    np.testing.assert_array_equal(kernel.simulate(x), x + 1)
    with pytest.raises(lw.Error, match=r"the loop Y\.i\.j\.inner has at most"):
        kernel.simulate(integers(1 << 20, 3))


def test_a_region_of_run_time_size_is_refused():
    X, Y = row_sums(8, lw.var("m"))
    s = lw.Schedule(Y)
    s[s.cache_read(X, "local", [Y])].compute_at(s[Y], s[Y].axes[0])
    assert "no constant size" in refusal(s, [X, Y])


def test_a_stage_cannot_hide_from_another_reader():
    X, P, Y = blur(45)
    Z = lw.compute((47,), lambda i: P[i] + 1, name="Z")
    s = lw.Schedule([Y, Z])
    s[P].compute_at(s[Y], spread(s[Y], s[Y].axes[0], 16)[0])
    assert "compute_at(P, Y.i.outer)" in refusal(s, [X, Y, Z])


def test_an_unrolled_step_past_the_end_skips_the_loop_inside_it():
    X, Y = row_sums(1, 250)
    s = lw.Schedule(Y)
    steps, run = s[Y].split(s[Y].reduce_axes[0], factor=100)
    s[Y].unroll(s[Y].split(steps, factor=2)[1])
    kernel = lw.build(s, [X, Y], target="vulkan:baseline")
    x = integers(1, 250)
    np.testing.assert_array_equal(kernel.simulate(x), x.sum(1))
    lines = [line.strip() for line in kernel.ir("threads").splitlines()]
    last_loop = max(at for at, line in enumerate(lines) if line.startswith(f"for {run.name}"))
    assert lines[last_loop - 1].startswith("if ")


@pytest.mark.parametrize("reduction", ["sum", "max", "min"])
def test_lanes_past_the_end_of_a_reduction_add_no_term(target, reduction):
    n = lw.var("n")
    X = lw.placeholder((n,), "float32", name="X")
    k = lw.reduce_axis(n, name="k")
    sign = -1 if reduction == "max" else 1
    Y = lw.compute((), lambda: getattr(lw, reduction)((X[k] + 1) * (X[k] + sign * 50), axis=k))
    s = lw.Schedule(Y)
    s[Y].vectorize(s[Y].split(s[Y].reduce_axes[0], factor=8)[1])
    x = np.arange(1, 12, dtype=np.float32)
    assert target.build(s, [X, Y])(x) == getattr(np, reduction)((x + 1) * (x + sign * 50))


def test_an_update_may_read_its_own_element_in_a_reduction_across_threads(target):
    X = lw.placeholder((3,), "int32", name="X")
    k = lw.reduce_axis(64, name="k")
    Y = lw.update(X, (3,), lambda i: (i, lw.sum(X[i] ^ k, axis=k)))
    s = lw.Schedule(Y)
    s[Y].bind(s[Y].reduce_axes[0], "threadIdx.x")
    x = integers(3)
    expected = (x[:, None] ^ np.arange(64)).sum(1)
    target.build(s, [X])(x)
    np.testing.assert_array_equal(x, expected)


def test_a_thread_sees_its_own_store_to_a_word(target):
    X = lw.placeholder((2, 2), "int8", name="X")
    Row = lw.placeholder((2,), "int8", name="Row")
    Y = lw.update(X, (2,), lambda j: ((1, j), Row[j]))
    s = lw.Schedule(Y)
    s[Y].unroll(s[Y].axes[0])
    x = np.array([[1, 2], [3, 4]], np.int8)
    target.build(s, [X, Row])(x, np.array([16, 32], np.int8))
    np.testing.assert_array_equal(x, [[1, 2], [16, 32]])


def test_a_local_stage_past_what_every_api_holds_is_refused():
    X, Y = row_sums(8, 2049)
    s = lw.Schedule(Y)
    s[s.cache_read(X, "local", [Y])].compute_at(s[Y], s[Y].axes[0])
    assert "needs 8196 bytes of local memory; a thread has 8192" in refusal(s, [X, Y])


def test_idle_blocks_of_an_update_leave_alone_the_element_that_another_writes(target):
    X = lw.placeholder((2,), "int32", name="X")
    Y = lw.update(X, (1,), lambda i: (i + 1, X[i + 1] + 5), name="Y")
    s = lw.Schedule(Y)
    rest, block = s[Y].split(s[Y].axes[0], factor=8)
    s[Y].bind(block, "blockIdx.x")
    s[Y].unroll(s[Y].split(rest, factor=2)[1])
    x = np.array([1, 2], np.int32)
    target.build(s, [X])(x)
    assert list(x) == [1, 7]


@pytest.mark.parametrize(("dtype", "step"), [("int4", 2), ("int4", 6), ("int8", 3)])
def test_the_slots_of_a_ring_share_no_word(target, dtype, step):
    X = lw.placeholder((3, 60), dtype, name="X")
    k = lw.reduce_axis(60)
    Y = lw.compute((3,), lambda i: lw.sum(X[i, k].astype("int32"), axis=k), name="Y")
    s = lw.Schedule(Y)
    ring, thread = s[Y].split(s[Y].reduce_axes[0], factor=step)
    s[Y].bind(s[Y].axes[0], "blockIdx.x")
    s[Y].bind(thread, "threadIdx.x")
    s[s.cache_read(X, "shared", [Y])].compute_at(s[Y], ring)
    s[Y].pipeline(ring, 2)
    x = np.arange(180).reshape(3, 60) % 7
    np.testing.assert_array_equal(target.build(s, [X, Y])(x.astype(dtype)), x.sum(1))
