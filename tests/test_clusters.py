"""Blocks that run together: they share the fetches of a tile, or a sum."""

import re

import numpy as np
import pytest
from support.matrix_units import AMPERE, E4M3, HOPPER, check_default, on_hopper
from support.products import assert_equal, check_product, product, sample, times

import lanewise as lw


def clustered(A, B, Y, unit, tile, side, blocks, *, groups=1, slots=2, rounds=1):
    """The cluster lies along the rows (0), the columns (1) or the sum (2)."""
    s = lw.Schedule(Y)
    stage = s[Y]
    axes = [*stage.axes, *stage.reduce_axes]
    outer, inner = map(list, zip(*map(stage.split, axes, tile), strict=True))
    outer[0], group = stage.split(outer[0], factor=groups)
    if side == 2:
        rank, outer[2] = stage.split(outer[2], nparts=blocks)
    else:
        outer[side], rank = stage.split(outer[side], factor=blocks)
    outer[1], round_ = stage.split(outer[1], factor=rounds)
    stage.reorder(outer[0], outer[1], round_, rank, group, outer[2], *inner)
    for axis, name in [(outer[0], "blockIdx.y"), (outer[1], "blockIdx.x"), (rank, "cluster")]:
        stage.bind(axis, name)
    stage.bind(group, "threadIdx.y")
    stage.tensorize(inner, unit)
    for operand in (A, B):
        s[s.cache_read(operand, "shared", [Y])].compute_at(stage, outer[2])
    if slots:
        stage.pipeline(outer[2], slots)
    return s, [A, B, Y]


@on_hopper
@pytest.mark.parametrize(
    ("unit", "problem", "tile", "blocks", "options"),
    [
        ("wgmma", (100, 72, 400, "float16"), (64, 64, 64), 2, {"groups": 2}),
        ("wgmma", (64, 40, 208, E4M3), (64, 48, 64), 3, {}),
        ("wgmma", (60, 8, 96, "int8"), (64, 8, 32), 8, {}),
        ("mma", (40, 24, 320, "bfloat16"), (16, 24, 32), 4, {"slots": None}),
    ],
)
def test_blocks_share_a_sum(units, unit, problem, tile, blocks, options):
    kernel = units.build(
        *clustered(*product(*problem), unit, tile, 2, blocks, **options), unit=unit
    )
    assert kernel.source.count("__global__") == 1
    check_product(kernel, *problem)


@on_hopper
def test_blocks_that_share_a_sum_store_parts_of_a_word(units):
    A, B, _ = product(20, 12, 256, "int8")
    k = lw.reduce_axis(256)
    Y = lw.compute(
        (20, 12),
        lambda i, j: lw.sum(A[i, k].astype("int32") * B[j, k].astype("int32"), k).astype("int4"),
    )
    kernel = units.build(*clustered(A, B, Y, "mma", (16, 8, 32), 2, 4, slots=None), unit="mma")
    a, b = sample("int8", 20, 256), sample("int8", 12, 256)
    assert_equal(kernel(a, b), (times(a, b) + 8) % 16 - 8)


@on_hopper
@pytest.mark.parametrize(
    ("side", "blocks", "turned", "shared"), [(0, 2, "", "B"), (1, 2, "", "A"), (0, 4, "ab", "B")]
)
def test_blocks_fetch_what_they_all_read_once(units, side, blocks, turned, shared):
    """The last cluster has blocks with no results, which must still do their part."""
    problem = (136, 136, 80, "bfloat16")
    definition = product(*problem, turned=turned)
    kernel = units.build(*clustered(*definition, "wgmma", (64, 32, 32), side, blocks, rounds=2))
    notes = [line.split()[0] for line in kernel.report().splitlines() if "for the cluster" in line]
    assert notes == [f"{shared}.shared:"]
    check_product(kernel, *problem, turned=turned)


@on_hopper
def test_by_default_a_pair_halves_a_long_sum_with_few_results(units):
    kernel = check_default(units, 40, 72, 2176, E4M3, processors=4)
    assert kernel.source.count("__global__") == 1
    assert (kernel.choices["Y.parts"], kernel.choices["Y.columns"]) == (2, 64)


@on_hopper
def test_by_default_a_pair_shares_its_columns_through_several_tiles(units):
    kernel = check_default(units, 500, 128, 512, "float16", processors=2)
    assert "once for the cluster" in kernel.report()


def test_nothing_but_a_prefetch_touches_a_tensor_before_the_last_launch_has_ended():
    A, B, Y = product(256, 256, 512, "int8")
    code = lw.build(Y, [A, B, Y], target=HOPPER).ir("legal").partition("thread <")[2]
    before, _, after = code.partition("await_launch")
    touches = [line for line in before.splitlines() if re.search(r"\b[ABY][\[@]", line)]
    assert touches
    assert all("prefetch" in line for line in touches)
    assert "prefetch" not in after


@pytest.mark.parametrize(
    ("architecture", "blocks", "options", "message"),
    [
        (AMPERE, 2, {}, "has no clusters"),
        (HOPPER, 16, {}, "at most 8"),
        (HOPPER, 2, {"rounds": 2}, "one tile each"),
    ],
)
def test_refusals_say_why(architecture, blocks, options, message):
    definition = product(64, 64, 512, "float16")
    with pytest.raises(lw.ScheduleError, match=message):
        schedule = clustered(*definition, "mma", (16, 8, 16), 2, blocks, **options)
        lw.build(*schedule, target=architecture)


@on_hopper
def test_a_stage_with_no_matrix_unit_may_only_spread_its_results(target):
    X = lw.placeholder((6, 4), "int32", name="X")
    k = lw.reduce_axis(4)
    Y = lw.compute((6,), lambda i: lw.sum(X[i, k], k))
    s = lw.Schedule(Y)
    block, rank = s[Y].split(s[Y].axes[0], factor=4)
    s[Y].bind(block, "blockIdx.x")
    s[Y].bind(rank, "cluster")
    x = np.arange(24, dtype=np.int32).reshape(6, 4)
    assert_equal(target.build(s, [X, Y])(x), x.sum(1))

    s = lw.Schedule(Y)
    s[Y].bind(s[Y].reduce_axes[0], "cluster")
    with pytest.raises(lw.ScheduleError, match="Use rfactor"):
        target.build(s, [X, Y])
