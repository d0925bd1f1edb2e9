"""The limits of docs/limits.md: all works up to them, at linear cost, and is refused past them."""

import resource
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.process import run_beside

import lanewise as lw

RANK, LANES, DEPTH, STAGES, BLOCKS = 16, 64, 2000, 2000, 48
COMPILE_ONLY = ["cuda:sm_90a", "vulkan:baseline", "webgpu:baseline"]

X = lw.placeholder((8,), "uint32", name="X")
x = np.arange(8, dtype="uint32") * 0x01234567


def chain(value, steps):
    """Two operations for each step, none of which simplifies away. It takes arrays too."""
    for step in range(steps):
        value = (value ^ (step + 1)) * 3
    return value


def tower(value, levels):
    """Written out as a tree, this has 2^levels leaves."""
    for _ in range(levels):
        value = value * (value >> 3) + 12345
    return value


def switch(i, cases):
    value = X[i]
    for case in range(cases):
        value = lw.where(i * 100 == case, X[X[i] + case], value)
    return value


def elementwise(function, size):
    return lw.compute((8,), lambda i: function(X[i], size))


def stages(count, link=lambda T, i: T[i] * 3 + 1):
    T = X
    for _ in range(count):
        T = lw.compute((8,), lambda i, T=T: link(T, i))
    return T


def stencils(count):
    return stages(count, lambda T, i: T[i] * 3 + T[(i + 1) % 8])


def updates(count):
    T = X
    for step in range(count):
        T = lw.update(T, (), lambda step=step: ((step % 8,), step))
    return T


def thread_kernel(function, size, blocks=0):
    def body(b, values, out):
        t = b.index("threadIdx.x", 8)
        with ExitStack() as open_blocks:
            for level in range(blocks):
                open_blocks.enter_context(b.when(values[t] != level + 1))
            out[t] = function(values[t], size)

    return lw.extern((8,), "uint32", [X], body)


def unrolled(extent):
    k = lw.reduce_axis(extent)
    Y = lw.compute((8,), lambda i: lw.sum(X[(i + k) % 8], axis=k))
    s = lw.Schedule(Y)
    s[Y].unroll(k)
    return lw.build(s, [X, Y], target="webgpu:baseline")


PAST_THE_LIMITS = {
    "17 axes, and the limit is 16": lambda: lw.placeholder((1,) * (RANK + 1), "int8"),
    r"more than 2\^54 elements": lambda: lw.placeholder((2**30, 2**30), "int8"),
    "more than 256 terms": lambda: lw.placeholder((tall_extent(),), "int8"),
    "2 to 64 lanes": lambda: lw.placeholder((1,), f"int8x{LANES + 1}"),
    "65 lanes of int32": lambda: lw.compute((), lambda: lw.vector(*range(LANES + 1))),
    "more than 2000 operations deep": lambda: elementwise(chain, DEPTH // 2),
    "nests more than 2000 operations": lambda: thread_kernel(chain, DEPTH // 2),
    "An expression nests more than 2000": lambda: chain(X[0], 10**9),
    "more than 2000 stages": lambda: stages(10**9),
    "chain of more than 2000": lambda: updates(STAGES + 1),
    "more than 48 loops and conditions": lambda: thread_kernel(chain, 1, BLOCKS + 1),
    "unroll": lambda: unrolled(2**30),
}


def tall_extent():
    extent = lw.var("n")
    for _ in range(60):
        extent = lw.minimum(extent, extent + 1)
    return extent


@pytest.mark.parametrize("message", PAST_THE_LIMITS)
def test_past_a_limit_is_refused_within_a_second(message):
    start = time.process_time()
    with pytest.raises(lw.Error, match=message):
        PAST_THE_LIMITS[message]()
    assert time.process_time() - start < 1


def test_the_highest_rank_with_the_most_lanes(target):
    shape = (2, 1, 1, 1) * (RANK // 4)
    V = lw.placeholder(shape, f"int8x{LANES}")
    Y = lw.compute(shape[::-1], lambda *i: V[i[::-1]] + 1)
    v = np.random.default_rng(0).integers(-128, 128, (*shape, LANES), "int8")
    expected = v.transpose(*range(RANK - 1, -1, -1), RANK) + 1
    assert_array_equal(target.build(Y, [V, Y])(v), expected)


def test_an_expression_that_reuses_itself_sixty_levels_deep(target):
    outputs = [elementwise(tower, 60), thread_kernel(tower, 60, BLOCKS)]
    kernel = target.build(outputs, [X, *outputs])
    assert_array_equal(kernel(x), [tower(x, 60)] * 2)


def test_stages_that_each_read_the_one_before_twice(target):
    Y, expected = stencils(40), x
    for _ in range(40):
        expected = expected * 3 + np.roll(expected, -1)
    assert_array_equal(target.build(Y, [X, Y])(x), expected)


def at_the_limits():
    """Defines, prints, builds, runs and drops the deepest of everything."""
    steps = DEPTH // 2 - 1
    linked = x
    for _ in range(STAGES):
        linked = linked * 3 + 1
    assert len(str(chain(X[0], steps))) > DEPTH
    assert updates(STAGES).shape == (8,)
    cases = [elementwise(chain, steps), thread_kernel(chain, steps), stages(STAGES)]
    for Y, expected in zip(cases, [chain(x, steps), chain(x, steps), linked], strict=True):
        for name in ["reference", *COMPILE_ONLY]:
            kernel = lw.build(Y, [X, Y], target=name)
            assert kernel.report()
            assert_array_equal(kernel.simulate(x), expected)


@pytest.mark.parametrize("name", COMPILE_ONLY)
def test_the_deepest_expression_may_be_of_an_emulated_type(name):
    def climb(value, factor):
        for _ in range(DEPTH // 2 - 1):
            value = value * factor + factor
        return value

    F = lw.placeholder((1,), "float8_e4m3fnuz")
    Y = lw.compute((1,), lambda i: climb(F[i], F[0]))
    f = np.array([0.75], ml_dtypes.float8_e4m3fnuz)
    assert lw.build(Y, [F, Y], target=name).simulate(f) == climb(f, f)


def test_the_limits_fit_a_thread_with_a_small_stack():
    """In a process of its own, since a crash must not take the other tests."""
    run_beside(
        __name__,
        "import threading\n"
        "threading.stack_size(256 << 10)\n"
        "ThreadPoolExecutor(1).submit(at_the_limits).result()",
    )


GROWING = {
    "stages": stages,
    "stencils": stencils,
    "depth": lambda size: elementwise(chain, size),
    "reuse": lambda size: elementwise(tower, size),
    "conditions": lambda size: lw.compute((8,), lambda i: switch(i, size)),
}


def seconds_to_build(kind, size, name):
    start = time.process_time()
    Y = GROWING[kind](size)
    lw.build(Y, [X, Y], target=lw.Target(name))
    return time.process_time() - start


@pytest.mark.parametrize("name", COMPILE_ONLY)
@pytest.mark.parametrize("kind", GROWING)
def test_ten_times_the_size_takes_about_ten_times_as_long(kind, name):
    small = seconds_to_build(kind, 50, name)
    # Quadratic growth would give 100. A busy machine slows single runs, so one of three will do.
    assert any(seconds_to_build(kind, 500, name) < 30 * small for _ in range(3))


def peak_kibibytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def test_long_chains_take_little_memory():
    growth = run_beside(
        __name__,
        "seconds_to_build('stages', 1, 'webgpu:baseline')\n"
        "before = peak_kibibytes()\n"
        "for kind in GROWING: seconds_to_build(kind, 500, 'webgpu:baseline')\n"
        "print(peak_kibibytes() - before)",
    )
    assert int(growth) < 64 << 10


def test_threads_build_and_call_at_once(target):
    Shared = stages(3)
    # The outside checks of `target.build` serve one thread.
    reference = target.build(Shared, [X, Shared])(x)

    def work(size):
        Y = lw.compute((8,), lambda i: tower(Shared[i], size % 4))
        kernel = lw.build(Y, [X, Y], target=target.name)
        return (kernel.simulate if target.simulated else kernel)(x), kernel.source

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(12)))
    for size, (result, source) in enumerate(results):
        assert_array_equal(result, tower(reference, size % 4))
        assert source == results[size % 4][1]
