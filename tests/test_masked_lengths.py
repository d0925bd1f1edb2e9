"""A mask that ends a reduction at a run-time length saves the work past it, and changes nothing."""

import math

import numpy as np
import pytest
from support.reports import launches
from support.seeded import RNG

import lanewise as lw
from llm.kernels import attention


def skipped(kernel):
    return [line.strip() for line in kernel.report().splitlines() if " skips " in line]


@pytest.mark.parametrize(("sharing", "size", "context"), [(4, 32, 1500), (1, 6, 70), (3, 64, 5000)])
def test_attention_is_two_launches_and_ignores_what_lies_past_the_position(
    target, sharing, size, context
):
    Query = lw.placeholder((2, sharing, size), "float32", name="Query")
    Keys, Values = (lw.placeholder((2, context, size), "float16", name=name) for name in "KV")
    Position = lw.placeholder((1,), "int32", name="Position")
    Out = attention(Query, Keys, Values, Position[0])
    kernel = target.build(Out, [Query, Keys, Values, Position, Out])
    query = RNG.normal(0, 0.3, Query.shape).astype(np.float32)
    for position in (0, 63, 64, context - 1):
        keys, values = RNG.normal(size=(2, *Keys.shape)).astype(np.float16)
        seen = np.s_[:, : position + 1]
        weights = np.exp(query @ keys[seen].astype(np.float64).swapaxes(1, 2))
        expected = weights @ values[seen] / weights.sum(-1, keepdims=True)
        keys[:, position + 1 :] = values[:, position + 1 :] = np.nan
        out = kernel(query, keys, values, np.array([position], np.int32))
        np.testing.assert_allclose(out, expected, atol=1e-5)
    if target.kind != "reference":
        assert launches(kernel) == 2
        assert context < 1000 or "score skips its elements past Position[0]" in skipped(kernel)


MASKS = {
    "k < n": lambda k, n, x: lw.where(k < n, x, 0),
    "k <= n - 1": lambda k, n, x: lw.where(k <= n - 1, x, 0),
    "k >= n": lambda k, n, x: lw.where(k >= n, 0, x),
    "not k > n - 1": lambda k, n, x: lw.where(~(k > n - 1), x, 0),
    "and another": lambda k, n, x: lw.where((k < n) & (x != 1000), x, 0),
}


@pytest.mark.parametrize("mask", MASKS)
def test_every_spelling_of_a_length_is_followed_to_the_element(target, mask):
    X = lw.placeholder((3, 20000), "int32", name="X")
    n, k = lw.scalar("n", "int32"), lw.reduce_axis(20000)
    Y = lw.compute((3,), lambda i: lw.sum(MASKS[mask](k, n, X[i, k]), axis=k), name="Y")
    kernel = target.build(Y, [X, n, Y])
    x = RNG.integers(1, 99, X.shape, np.int32)
    for length in (-5, 0, 1, 4095, 4096, 4097, 20000, 2**31 - 1):
        np.testing.assert_array_equal(kernel(x, length), x[:, : max(length, 0)].sum(1))
    assert target.kind == "reference" or skipped(kernel)


def row_sums():
    X = lw.placeholder((600, 16), "int32", name="X")
    d = lw.reduce_axis(16)
    return X, lw.compute((600,), lambda t: lw.sum(X[t, d], axis=d), name="Sums")


@pytest.mark.parametrize("reason", ["an output", "read past it", "read turned", "another length"])
def test_a_stage_is_computed_whole_if_anything_else_wants_it(target, reason):
    X, Sums = row_sums()
    n, t = lw.scalar("n", "int32"), lw.reduce_axis(600)
    x = RNG.integers(1, 99, X.shape, np.int32)
    sums = x.sum(1)
    other, expected = {
        "an output": (0, 0),
        "read past it": (Sums[599], sums[599]),
        "read turned": (lw.sum(lw.where(t < n, Sums[599 - t], 0), axis=t), sums[-7:].sum()),
        "another length": (lw.sum(lw.where(t < n * 80, Sums[t], 0), axis=t), sums[:560].sum()),
    }[reason]
    Y = lw.compute((), lambda: lw.sum(lw.where(t < n, Sums[t], 0), axis=t) + other, name="Y")
    stored = np.zeros(600, np.int32)
    extra = {Sums: stored} if reason == "an output" else {}
    kernel = target.build(Y, [X, n, *extra, Y])
    assert kernel(x, 7, *extra.values()) == sums[:7].sum() + expected
    assert not extra or (stored == sums).all()
    assert not any(line.startswith("Sums") for line in skipped(kernel))


def test_a_mask_that_leaves_a_value_skips_nothing(target):
    X = lw.placeholder((20000,), "float32", name="X")
    n, k = lw.scalar("n", "int32"), lw.reduce_axis(20000)
    Low = lw.compute((), lambda: lw.max(lw.where(k < n, X[k], -math.inf), axis=k), name="Low")
    Zero = lw.compute((), lambda: lw.max(lw.where(k < n, X[k], 0), axis=k), name="Zero")
    kernel = target.build([Low, Zero], [X, n, Low, Zero])
    assert kernel(np.full(20000, -2, np.float32), 4096) == (-2, 0)
    assert not any(line.startswith("Zero") for line in skipped(kernel))


def test_a_length_that_the_kernel_changes_is_read_where_the_definition_says(target):
    X, Sums = row_sums()
    Length = lw.placeholder((1,), "int32", name="Length")
    Longer = lw.update(Length, (1,), lambda i: (i, Length[i] + 500))
    t = lw.reduce_axis(600)
    Y = lw.compute((), lambda: lw.sum(lw.where(t < Longer[0], Sums[t], 0), axis=t), name="Y")
    x = RNG.integers(1, 99, X.shape, np.int32)
    assert target.build(Y, [X, Length, Y])(x, np.array([3], np.int32)) == x[:503].sum()


def test_a_stage_that_the_mask_itself_reads_is_computed_whole(target):
    X, Sums = row_sums()
    Keep = lw.placeholder((4,), "bool", name="Keep")
    n, t = lw.scalar("n", "int32"), lw.reduce_axis(600)
    Y = lw.compute((), lambda: lw.sum(lw.where((t < n) & Keep[Sums[t] - 16], 1, 0), axis=t))
    assert target.build(Y, [X, Keep, n, Y])(np.ones(X.shape, np.int32), np.ones(4, bool), 5) == 5
