"""Every type converts to every other with one rounding, to the same bits on every target."""

import functools

import numpy as np
import pytest
from support import cases

import lanewise as lw
from lanewise._selftest import oracle
from lanewise._selftest.oracle import FLOAT32, FLOAT64, TYPES, Number

SMALL = [each for each in [*TYPES.values(), *cases.DECLARED] if each.bits <= 16]
WIDE_INTEGERS = [each for each in oracle.INTEGERS if each.bits > 16]


@pytest.fixture(scope="module", autouse=True)
def declared_formats():
    cases.declare_formats()


def destinations(target):
    return [each for each in TYPES.values() if each is not FLOAT64 or cases.has_float64(target)]


def around(source, points):
    """The codes nearest to each point and to its negative, and their neighbours."""
    centers = np.unique(source.codes(np.concatenate([points, -points]), source in WIDE_INTEGERS))
    return np.concatenate([centers, centers + 1, centers - 1]) & np.uint64((1 << source.bits) - 1)


@functools.cache
def inputs(source):
    """Every code of a small type. Of a wide one, those around the rounding boundaries."""
    if source.bits <= 16:
        return source.all_codes()
    rng = np.random.default_rng(source.bits)
    powers = np.ldexp(Number(1), np.arange(-152, 130))
    singles = np.abs(FLOAT32.numbers(FLOAT32.random_codes(rng, 2000))).astype(np.float32)
    singles = singles[np.isfinite(singles)]
    points = [powers, powers * 1.5, powers * (1 + 2.0**-24), powers * (1 - 2.0**-25)]
    points += [singles.astype(Number) + np.spacing(singles).astype(Number) / 2]
    points += [np.array([0, np.inf, np.nan, 127, 255, 32767, 65535], Number)]
    for each in [*oracle.NARROW_FLOATS, *cases.DECLARED]:
        points += [each.ties[:: -67 if each.bits == 16 else 1]]
    shortened = source.random_codes(rng, 2000) >> rng.integers(0, source.bits, 2000, np.uint64)
    return np.concatenate(
        [around(source, np.concatenate(points)), source.random_codes(rng, 2000), shortened]
    )


@functools.cache
def answer(source, to, saturate):
    return oracle.convert(inputs(source), source, to, saturate).astype(f"uint{max(to.bits, 8)}")


def check_conversions(target, source, types, lanes):
    casts = {
        f"{'saturate' if saturate else 'cast'} to {to}": (to, saturate)
        for to in types
        for saturate in (False, True)
    }
    kernels = {
        name: lambda x, to=to, saturate=saturate: x.astype(to.name, saturate)
        for name, (to, saturate) in casts.items()
    }
    operands = [inputs(source)]
    results = cases.run(target, source, operands, kernels, lanes)
    cases.check(results, operands, {name: answer(source, *cast) for name, cast in casts.items()})


@pytest.mark.parametrize("to", oracle.NARROW_FLOATS, ids=str)
def test_the_oracle_rounds_float32_as_ml_dtypes_does(to):
    singles = np.append(inputs(FLOAT32), around(FLOAT32, to.ties)).astype(np.uint32).view("float32")
    singles = singles[~np.isnan(singles)]
    with np.errstate(all="ignore"):
        theirs = singles.astype(oracle.numpy_type(to.name)).view(f"uint{max(to.bits, 8)}")
    assert to.agree(to.codes(singles.astype(Number)), theirs.astype(np.uint64)).all()


@pytest.mark.parametrize("source", [each for each in SMALL if each.name in TYPES], ids=str)
def test_every_code_of_a_small_type_converts_to_every_type(target, source):
    check_conversions(target, source, destinations(target), lanes=2 if source.bits == 16 else 1)


@pytest.mark.parametrize("source", [FLOAT32, *WIDE_INTEGERS], ids=str)
def test_wide_types_round_once(target, source):
    check_conversions(target, source, [*destinations(target), *cases.DECLARED], lanes=1)


@pytest.mark.parametrize("to", [TYPES["float16"], TYPES["bfloat16"]], ids=str)
def test_float32_rounds_to_16_bits_at_every_boundary(target, to):
    operands = [around(FLOAT32, to.ties)]
    results = cases.run(target, FLOAT32, operands, {"cast": lambda x: x.astype(to.name)}, lanes=4)
    cases.check(results, operands, {"cast": oracle.convert(operands[0], FLOAT32, to)})


def test_float64_rounds_once_or_is_refused(target):
    if cases.has_float64(target):
        check_conversions(target, FLOAT64, [*destinations(target), *cases.DECLARED], lanes=1)
    else:
        with pytest.raises(lw.TargetError, match=r"float64.*float32"):
            check_conversions(target, FLOAT64, [FLOAT32], lanes=1)


@pytest.mark.parametrize("source", cases.DECLARED, ids=str)
def test_every_code_of_a_declared_format_converts(target, source):
    names = ["bool", "int8", "float8_e4m3fn", "float16", "bfloat16", "float32"]
    check_conversions(target, source, [TYPES[name] for name in names], lanes=2)


@pytest.mark.parametrize(("name", "lanes"), [("float8_e4m3fn", 5), ("int8", 8), ("float8_e5m2", 3)])
def test_lanes_keep_their_order_through_paired_conversions(target, name, lanes):
    names = ["int4", "int16", "float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32"]
    check_conversions(target, TYPES[name], [TYPES[name] for name in names], lanes)


def test_a_narrowing_cast_is_not_optimised_away(target):
    operands = [inputs(FLOAT32)[::41]]
    trips = {
        str(via): lambda x, via=via: x.astype(via.name).astype("float32")
        for via in oracle.NARROW_FLOATS
    }
    expected = {
        str(via): oracle.convert(oracle.convert(operands[0], FLOAT32, via), via, FLOAT32)
        for via in oracle.NARROW_FLOATS
    }
    cases.check(cases.run(target, FLOAT32, operands, trips), operands, expected)


@pytest.mark.parametrize(
    ("name", "disable", "line"),
    [
        ("cuda:sm_89", [], "instruction: cvt.rn.satfinite.e4m3x2.f32"),
        ("cuda:sm_89", ["fp8"], "fallback: float8_e4m3fn is encoded by integer arithmetic"),
        ("webgpu:baseline", [], "fallback: float8_e4m3fn is encoded by integer arithmetic"),
    ],
)
def test_the_report_says_how_a_cast_is_done(name, disable, line):
    X = lw.placeholder((1024,), "float32", name="X")
    Y = lw.compute((1024,), lambda i: X[i].astype("float8_e4m3fn"), name="Y")
    assert line in lw.build(Y, [X, Y], target=lw.Target(name, disable=disable)).report()
