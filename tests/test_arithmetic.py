"""Every operation on every type gives what docs/numerics.md says, on every target."""

import itertools
import operator

import numpy as np
import pytest
from support import cases

import lanewise as lw
from lanewise._selftest import oracle, samples
from lanewise._selftest.oracle import BOOL, FLOAT32, FLOAT64, TYPES, Number

COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le")}


@pytest.fixture(scope="module", autouse=True)
def declared_formats():
    cases.declare_formats()


def run_first(operations, dtype, operands, lanes, target):
    """Run the first of each pair in `operations`."""
    kernels = {name: pair[0] for name, pair in operations.items()}
    return cases.run(target, dtype, operands, kernels, lanes)


def alike(function):
    return function, function


def binary(function):
    return alike(lambda a, b, c: function(a, b))


def integer_operations(dtype):
    bits = dtype.bits
    wrapped = lambda x: dtype.integers(dtype.wrap(x))  # noqa: E731
    odd, power = min(7, dtype.highest), min(4, (dtype.highest + 1) // 2)
    names = ("add", "sub", "mul", "and_", "or_", "xor")
    return {
        **{name: binary(getattr(operator, name)) for name in names},
        **{name: binary(function) for name, function in COMPARISONS.items()},
        "neg": alike(lambda a, b, c: -a),
        "not": alike(lambda a, b, c: ~a),
        "abs": alike(lambda a, b, c: abs(a)),
        "floordiv": (lambda a, b, c: a // b, lambda a, b, c: oracle.floor_divide(a, b)),
        "mod": (lambda a, b, c: a % b, lambda a, b, c: oracle.floor_remainder(a, b)),
        "mod by a constant": alike(lambda a, b, c: a % odd),
        "floordiv by a power": alike(lambda a, b, c: a // power),
        "mod by a power": alike(lambda a, b, c: a % power),
        "shl": (lambda a, b, c: a << b, lambda a, b, c: a << oracle.shift_count(b, bits)),
        "shr": (lambda a, b, c: a >> b, lambda a, b, c: a >> oracle.shift_count(b, bits)),
        "shl by one": alike(lambda a, b, c: a << 1),
        "shr by one": alike(lambda a, b, c: a >> 1),
        "minimum": (lambda a, b, c: lw.minimum(a, b), lambda a, b, c: np.minimum(a, b)),
        "maximum": (lambda a, b, c: lw.maximum(a, b), lambda a, b, c: np.maximum(a, b)),
        "where": (lambda a, b, c: lw.where(a < b, c, a), lambda a, b, c: np.where(a < b, c, a)),
        "popcount": (
            lambda a, b, c: lw.popcount(a),
            lambda a, b, c: np.bitwise_count(dtype.wrap(a)).astype(object),
        ),
        "wraps between steps": (
            lambda a, b, c: lw.maximum(a * b + c, -a) >> 1,
            lambda a, b, c: np.maximum(wrapped(a * b + c), wrapped(-a)) >> 1,
        ),
    }


@pytest.mark.parametrize(
    ("name", "lanes"),
    [
        *[("int2", 16), ("uint2", 3), ("int4", 5), ("uint4", 8), ("int8", 1), ("int8", 4)],
        *[("uint8", 8), ("int16", 3), ("uint16", 2), ("int32", 1), ("uint32", 3)],
        *[("int64", 1), ("uint64", 2)],
    ],
)
def test_integer_operations_wrap_and_round_down(target, name, lanes):
    dtype = TYPES[name]
    operands, operations = samples.operands(dtype), integer_operations(dtype)
    integers = [dtype.integers(codes) for codes in operands]
    expected = {name: dtype.wrap(pair[1](*integers)) for name, pair in operations.items()}
    cases.check(run_first(operations, dtype, operands, lanes, target), operands, expected)


def test_bool_operations(target):
    operands = list(np.array(list(itertools.product([0, 1, 2, 128], repeat=3)), np.uint64).T)
    operations = {
        **{name: binary(getattr(operator, name)) for name in ("and_", "or_", "xor", *COMPARISONS)},
        "not": alike(lambda a, b, c: ~a),
        "minimum": (lambda a, b, c: lw.minimum(a, b), lambda a, b, c: a & b),
        "maximum": (lambda a, b, c: lw.maximum(a, b), lambda a, b, c: a | b),
        "where": (lw.where, np.where),
    }
    truths = [codes != 0 for codes in operands]
    expected = {name: BOOL.codes(pair[1](*truths)) for name, pair in operations.items()}
    cases.check(run_first(operations, BOOL, operands, 3, target), operands, expected)


def unary(name):
    return lambda a, b, c: getattr(lw, name)(a), lambda a, b, c: getattr(np, name)(a)


@oracle.quietly
def float_answers(dtype, operations, operands):
    # Rounding to a long double on the way would be one rounding too many for float64.
    exact = np.float64 if dtype is FLOAT64 else Number
    numbers = [dtype.numbers(codes).astype(exact) for codes in operands]
    answers = {name: pair[1](*numbers) for name, pair in operations.items()}
    return {
        name: (BOOL if answer.dtype == bool else dtype).codes(answer.astype(Number))
        for name, answer in answers.items()
    }


EXACT = {
    **{name: binary(function) for name, function in COMPARISONS.items()},
    **{name: unary(name) for name in ("abs", "floor", "ceil", "round", "isnan")},
    "neg": alike(lambda a, b, c: -a),
    "differs from itself": alike(lambda a, b, c: a != a),
    "not below one": alike(lambda a, b, c: ~(a < 1)),
    "not one": alike(lambda a, b, c: a != 1),
    "div_rn": (lambda a, b, c: lw.div_rn(a, b), lambda a, b, c: a / b),
    "where": (lambda a, b, c: lw.where(a < b, c, a), lambda a, b, c: np.where(a < b, c, a)),
}
EXTREMES = {
    "minimum": (lambda a, b, c: lw.minimum(a, b), lambda a, b, c: np.minimum(a, b)),
    "maximum": (lambda a, b, c: lw.maximum(a, b), lambda a, b, c: np.maximum(a, b)),
    "maximum of magnitudes": (
        lambda a, b, c: lw.maximum(lw.maximum(a, abs(b)), abs(c)),
        lambda a, b, c: np.maximum(np.maximum(a, abs(b)), abs(c)),
    ),
}
ARITHMETIC = {name: binary(getattr(operator, name)) for name in ("add", "sub", "mul")}
NARROW_ARITHMETIC = {
    "fma": (lw.fma, oracle.fused),
    "less itself": alike(lambda a, b, c: a - a),
}
FLOAT_CASES = [
    *[("float4_e2m1fn", 8), ("float8_e4m3fn", 4), ("float8_e5m2", 3), ("float8_e4m3fnuz", 1)],
    *[("float8_e5m2fnuz", 2), ("float8_e8m0fnu", 1), ("float16", 3), ("bfloat16", 2)],
    *[("float32", 1), ("float64", 1)],
    *[(name, 1) for name in ("six_bits", "many_digits", "below_float32_normals", "no_sign")],
]


def is_subnormal(numbers, dtype=FLOAT32):
    smallest = np.finfo(np.float64 if dtype is FLOAT64 else np.float32).smallest_normal
    return (numbers != 0) & (np.abs(numbers) < smallest)


@pytest.mark.parametrize(("name", "lanes"), FLOAT_CASES)
def test_float_operations_round_once_and_keep_special_values(target, name, lanes):
    dtype = cases.TYPES[name]
    operands = samples.operands(dtype)
    operations = EXACT | EXTREMES | ARITHMETIC | (NARROW_ARITHMETIC if dtype.bits <= 16 else {})
    if dtype is FLOAT64 and not cases.has_float64(target):
        with pytest.raises(lw.TargetError, match="float64"):
            run_first(operations, dtype, operands, lanes, target)
        return
    results = run_first(operations, dtype, operands, lanes, target)
    expected = float_answers(dtype, operations, operands)

    for extreme in EXTREMES:
        got = results[extreme][1]
        zeros = (dtype.numbers(got) == 0) & (dtype.numbers(expected[extreme]) == 0)
        expected[extreme] = np.where(zeros, got, expected[extreme])
    if name in ("bfloat16", "float32", "float64") and target.kind in ("vulkan", "webgpu"):
        a, b = (dtype.numbers(codes) for codes in operands[:2])
        for step, (_, function) in ARITHMETIC.items():
            flushed = is_subnormal(a, dtype) | is_subnormal(b, dtype)
            flushed |= is_subnormal(oracle.quietly(function)(a, b, None), dtype)
            expected[step] = np.where(flushed, results[step][1], expected[step])
    cases.check(results, operands, expected)


def test_narrow_floats_round_after_every_operation(target):
    dtype = TYPES["float16"]
    operands = samples.operands(dtype)
    with np.errstate(all="ignore"):
        a, b, c = (codes.astype(np.uint16).view(np.float16) for codes in operands)
        chains = {
            "product and sum": lambda a, b, c: a * b + c,
            "there and back": lambda a, b, c: (a + b) - b,
            "times zero": lambda a, b, c: a * 0,
            "plus zero": lambda a, b, c: a + 0,
        }
        expected = {name: chain(a, b, c).view(np.uint16) for name, chain in chains.items()}
    cases.check(cases.run(target, dtype, operands, chains, 2), operands, expected)


def test_div_rn_is_correctly_rounded_next_to_ties(target):
    rng = np.random.default_rng(0)
    divisors = rng.uniform(1, 2, 20000).astype(np.float32)
    ties = (rng.integers(2**23, 2**24, 20000) + 0.5) * 2.0 ** rng.integers(-170, 100, 20000)
    operands = [FLOAT32.codes(x.astype(Number)) for x in (ties * divisors, divisors, divisors)]
    operations = {"div_rn": EXACT["div_rn"]}
    results = run_first(operations, FLOAT32, operands, 1, target)
    cases.check(results, operands, float_answers(FLOAT32, operations, operands))


@pytest.mark.parametrize("name", ["int8", "uint32", "int64", "float8_e4m3fn", "float16", "float32"])
def test_constants_fold_to_what_the_device_computes(target, name):
    dtype = TYPES[name]
    is_integer = isinstance(dtype, oracle.Integer)
    operations = integer_operations(dtype) if is_integer else EXACT | ARITHMETIC
    rng = np.random.default_rng(1)
    edges = samples.edges(dtype)
    if not is_integer:
        edges = edges[~is_subnormal(dtype.numbers(edges))]
    operands = [rng.choice(edges, 4) for _ in range(3)]
    constants = [
        cases.from_bits(
            lw.vector(*(lw.const(int(code), cases.carrier(dtype)) for code in codes)), dtype, 4
        )
        for codes in operands
    ]
    kernels = {step: pair[0] for step, pair in operations.items()}
    folded = {f"folded {step}": lambda *_, f=f: f(*constants) for step, f in kernels.items()}
    results = cases.run(target, dtype, operands, kernels | folded, 4)
    cases.check(results, operands, {f"folded {step}": results[step][1] for step in kernels})


@pytest.mark.parametrize("native", [True, False])
def test_dot4_in_every_sign_pairing(target, native):
    word = TYPES["uint32"]
    operands = samples.operands(word)
    kernels, expected = {}, {}
    for left, right, total in itertools.product(["int8", "uint8"], ["int8", "uint8"], ["", "u"]):
        name = f"{left} {right} {total}int32"
        kernels[name] = lambda a, b, c, left=left, right=right, total=total: lw.dot4(
            a.reinterpret(f"{left}x4"), b.reinterpret(f"{right}x4"), c.astype(f"{total}int32")
        )
        x = operands[0].astype(np.uint32).view(left).astype(object).reshape(-1, 4)
        y = operands[1].astype(np.uint32).view(right).astype(object).reshape(-1, 4)
        expected[name] = word.wrap((x * y).sum(axis=1) + operands[2].astype(object))
    adjustments = {} if native else {"disable": ["dot4"]}
    cases.check(cases.run(target, word, operands, kernels, **adjustments), operands, expected)


def test_division_of_axes_rounds_down_whatever_their_ranges_prove(target):
    n, count = lw.scalar("n", "int32"), 64
    steps = [
        lambda i: (i - 37) // 5,
        lambda i: (i - 37) % 768,
        lambda i: (i - 37) // 4,
        lambda i: (i - 37) % 8,
        lambda i: (i - 37) // -3,
        lambda i: 100 // (i + 1),
        lambda i: -100 % (i + 1),
    ]

    def body(b, out):
        i = b.index("threadIdx.x", count)
        for row, value in enumerate([*(step(i) for step in steps), 100 // i, (i - 37) % n]):
            out[row, i] = value

    Y = lw.extern((len(steps) + 2, count), "int32", [], body, name="Y")
    i = np.arange(count)
    kernel = target.build(Y, [n, Y])
    for divisor in (0, 7, -7):
        by_zero = [oracle.floor_divide(100, i), oracle.floor_remainder(i - 37, divisor)]
        np.testing.assert_array_equal(kernel(divisor), [*(step(i) for step in steps), *by_zero])


def test_scalar_arguments_of_every_width_arrive_whole(target):
    values = {"bool": True, "int4": -3, "int8": -100, "uint16": 65000, "float8_e5m2": -1.5}
    values |= {"bfloat16": 3.0, "float32": -(2.0**40), "uint32": 2**32 - 2, "int64": -(2**40) - 5}
    scalars = [lw.scalar(f"a_{name}", name) for name in values]

    def body(b, out):
        for position, scalar in enumerate(scalars):
            out[position] = scalar.astype("int64")

    Y = lw.extern((len(values),), "int64", [], body, name="Y")
    y = target.build(Y, [*scalars, Y])(*values.values())
    assert y.tolist() == [int(value) for value in values.values()]


def test_a_maximum_sees_negative_values_that_replace_magnitudes_in_memory(target):
    X = lw.placeholder((32,), "float32", name="X")

    def body(b, x, out):
        t = b.index("threadIdx.x", 32)
        held, shared = b.local((2,), "float32"), b.shared((32,), "float32")
        held[0] = held[1] = shared[t] = abs(x[t])
        with b.when(t < 16):
            held[1] = x[t]
        out[0, t] = lw.maximum(held[1], x[31 - t])
        with b.loop(2) as j:
            out[1 + j, t] = lw.maximum(held[0], x[31 - t])
            out[3 + j, t] = lw.maximum(shared[t], x[31 - t])
            held[0] = shared[t] = x[t]

    Y = lw.extern((5, 32), "float32", [X], body, name="Y")
    x = -np.arange(1, 33, dtype=np.float32)
    held = [np.where(np.arange(32) < 16, x, -x), -x, x, -x, x]
    np.testing.assert_array_equal(target.build(Y, [X, Y])(x), np.maximum(held, x[::-1]))


def test_masking_with_minus_infinity(target):
    operands = [FLOAT32.codes(np.array([-1e30, -2, 0, 3, 1e30, -np.inf], Number))]
    masked = lambda x: lw.where(x > 1e35, x, -np.inf)  # noqa: E731
    kernels = {
        "plus": lambda x: masked(x) + lw.maximum(x, -5),
        "minus": lambda x: masked(x) - lw.maximum(x, -5),
        "exp": lambda x: lw.exp(masked(x) - lw.maximum(x, -5)),
    }
    answers = {"plus": -np.inf, "minus": -np.inf, "exp": 0}
    expected = {name: FLOAT32.codes(np.full(6, x, Number)) for name, x in answers.items()}
    cases.check(cases.run(target, FLOAT32, operands, kernels), operands, expected)
