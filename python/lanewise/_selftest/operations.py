"""The operations of the grid: how each is written, and which results are right."""

import enum
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lanewise._selftest import oracle
from lanewise._selftest.oracle import BOOL, FLOAT64, TYPES, Bool, Float, Integer, Type, Values

GROUPS = [
    "load and store",
    "lanes",
    "cast",
    "reinterpret",
    "arithmetic",
    "function",
    "comparison",
    "where",
    "reduction",
]
MOST_LANES = 64

# By name: the code, and a function of the values of the operands that the code names.
Rows = dict[str, tuple[str, Callable[..., Any]]]


class Rule(enum.Enum):
    BITS = "the very bits"
    VALUE = "the same code, or any NaN for NaN"
    EXTREME = "as VALUE, with either zero for a zero"
    ROUNDED = "as VALUE, but for what drivers may do to float32 and its kin"
    CLOSE = "near the exact result"


@dataclass(frozen=True)
class Operation:
    name: str
    group: str
    # An expression of the operands a, b and c; for a reduction, of `a` and the axis k.
    code: str
    # Takes the operands' codes, with the lanes last. Gives codes for Rule.BITS, and otherwise
    # values as `values_of` does, not yet wrapped or rounded.
    answer: Callable[[list[Values]], Values]
    result: Type
    rule: Rule = Rule.VALUE
    # The result's, where they are not the operands'.
    lanes: int | None = None
    # For Rule.CLOSE, relative to the larger of the result and 1.
    tolerance: float = 0
    saturates: bool = False


def values_of(dtype: Type, codes: Values) -> Values:
    """In a form on which Python's operators are exact, or round as the type does."""
    if isinstance(dtype, Integer):
        return dtype.integers(codes)
    if dtype is BOOL:
        return np.not_equal(codes, 0)
    return dtype.numbers(codes).astype(np.float64 if dtype is FLOAT64 else oracle.Number)


def computed(
    dtype: Type,
    group: str,
    rows: Rows,
    rule: Rule = Rule.VALUE,
    result: Type | None = None,
) -> list[Operation]:
    to = result or dtype

    def make(name: str, code: str, function: Callable[..., Any]) -> Operation:
        def answer(operands: list[Values]) -> Values:
            values = [values_of(dtype, codes) for codes in operands[: arity(code)]]
            return np.asarray(function(*values))

        # Vulkan promises no more than 2^-11 for these two.
        tolerance = 2.0**-10 if name in ("sin", "cos") else 2.0**-16
        return Operation(name, group, code, answer, to, rule, tolerance=tolerance)

    return [make(name, *row) for name, row in rows.items()]


def arity(code: str) -> int:
    names = compile(code, "<operation>", "eval").co_names
    return sum(name in names for name in "abc")


def infix(**symbols: str) -> Rows:
    return {
        name.rstrip("_"): (f"a {symbol} b", getattr(operator, name))
        for name, symbol in symbols.items()
    }


def called(parameters: str, *names: str) -> Rows:
    return {name: (f"lw.{name}({parameters})", getattr(np, name)) for name in names}


def moves(dtype: Type, lanes: int) -> list[Operation]:
    def move(name: str, group: str, code: str, pick: Callable[..., Values]) -> Operation:
        def answer(operands: list[Values]) -> Values:
            picked = pick(*operands)
            return BOOL.codes(picked) if dtype is BOOL else picked

        return Operation(name, group, code, answer, dtype, Rule.BITS)

    def choose(a: Values, b: Values, c: Values) -> Values:
        return np.where(values_of(dtype, a) < values_of(dtype, b), c, a)

    def spread(a: Values, *_: Values) -> Values:
        return a[:, -1:].repeat(lanes, axis=1)

    last = f"a[{lanes - 1}]" if lanes > 1 else "a"
    reverse = f"lw.vector(*[a[i] for i in range({lanes})][::-1])" if lanes > 1 else "lw.vector(a)"
    return [
        move("copy", "load and store", "a", lambda a, *_: a),
        move("broadcast", "lanes", f"lw.broadcast({last}, {lanes})", spread),
        move("reverse", "lanes", reverse, lambda a, *_: a[:, ::-1]),
        move("where", "where", "lw.where(a < b, c, a)", choose),
    ]


def reinterpretation(dtype: Type, lanes: int, to: Type) -> Operation:
    count = lanes * dtype.bits // to.bits

    def answer(operands: list[Values]) -> Values:
        bits = operands[0][..., None] >> np.arange(dtype.bits, dtype=np.uint64) & np.uint64(1)
        regrouped = bits.reshape(-1, count, to.bits) << np.arange(to.bits, dtype=np.uint64)
        return np.asarray(regrouped.sum(axis=-1, dtype=np.uint64))

    code = f"a.reinterpret('{vector_name(to, count)}')"
    return Operation(f"reinterpret to {to}", "reinterpret", code, answer, to, Rule.BITS, count)


def reinterpretations(dtype: Type, lanes: int) -> list[Operation]:
    """To the next type of the same width, and to others that cut the bits elsewhere."""
    if dtype is BOOL:
        return []
    peers = [each for each in TYPES.values() if each.bits == dtype.bits and each is not BOOL]
    peers = [each for each in peers if each is dtype or each is not FLOAT64]
    total = lanes * dtype.bits
    others = [TYPES[name] for name in ("uint1", "uint4", "int16", "uint64")]
    fitting = [to for to in others if total % to.bits == 0 and total // to.bits <= MOST_LANES]
    chosen = dict.fromkeys([peers[(peers.index(dtype) + 1) % len(peers)], *fitting])
    # An odd number of single bits fits no other type.
    return [reinterpretation(dtype, lanes, to) for to in chosen if to is not dtype] or [
        reinterpretation(dtype, lanes, dtype)
    ]


def casts(dtype: Type, to: Type) -> list[Operation]:
    def cast(name: str, options: str, saturate: bool) -> Operation:
        return Operation(
            f"{name} to {to}",
            "cast",
            f"a.astype('{to}'{options})",
            lambda operands: dtype.numbers(operands[0]),
            to,
            saturates=saturate or (isinstance(dtype, Float) and isinstance(to, Integer)),
        )

    return [cast("cast", "", False), cast("saturate", ", saturate=True", True)]


def arithmetic(dtype: Type) -> list[Operation]:
    """All that is exact."""
    comparisons = infix(eq="==", ne="!=", lt="<", le="<=", gt=">", ge=">=")
    signs: Rows = {"neg": ("-a", operator.neg), "abs": ("lw.abs(a)", operator.abs)}
    bitwise: Rows = infix(and_="&", or_="|", xor="^") | {"not": ("~a", operator.invert)}
    basic = infix(add="+", sub="-", mul="*")
    operations = computed(dtype, "arithmetic", called("a, b", "minimum", "maximum"), Rule.EXTREME)
    if isinstance(dtype, Bool):
        rows = bitwise
    elif isinstance(dtype, Integer):
        ones = np.frompyfunc(lambda a: (a % 2**dtype.bits).bit_count(), 1, 1)
        rows = (basic | signs | bitwise) | {
            "floordiv": ("a // b", oracle.floor_divide),
            "mod": ("a % b", oracle.floor_remainder),
            "shl": ("a << b", lambda a, b: a << oracle.shift_count(b, dtype.bits)),
            "shr": ("a >> b", lambda a, b: a >> oracle.shift_count(b, dtype.bits)),
            "popcount": ("lw.popcount(a)", ones),
        }
    else:
        comparisons |= called("a", "isnan")
        rows = signs | called("a", "floor", "ceil", "round")
        rows["div_rn"] = ("lw.div_rn(a, b)", operator.truediv)
        is_exact = dtype.bits <= 16 and dtype.name != "bfloat16"
        operations += computed(dtype, "arithmetic", basic, Rule.VALUE if is_exact else Rule.ROUNDED)
    operations += computed(dtype, "arithmetic", rows)
    return operations + computed(dtype, "comparison", comparisons, result=BOOL)


def functions(dtype: Type) -> list[Operation]:
    """All that is only bounded."""
    rows: Rows = (infix(truediv="/") | called("a", "sqrt", "exp", "log", "tanh", "sin", "cos")) | {
        "rsqrt": ("lw.rsqrt(a)", lambda a: 1 / np.sqrt(a)),
        "erf": ("lw.erf(a)", np.vectorize(math.erf)),
        "fma": ("lw.fma(a, b, c)", lambda a, b, c: a * b + c),
    }
    return computed(dtype, "function", rows, Rule.CLOSE) if isinstance(dtype, Float) else []


def reductions(dtype: Type) -> list[Operation]:
    """Their one operand has the shape (rows, terms, lanes)."""

    def row(name: str) -> Rows:
        return {name: (f"lw.{name}(a, axis=k)", lambda a: getattr(np, name)(a, axis=1))}

    operations = computed(dtype, "reduction", row("max") | row("min"), Rule.EXTREME)
    operations += computed(dtype, "reduction", row("argmax"), result=TYPES["int32"])
    if dtype is not BOOL:
        operations += computed(dtype, "reduction", row("sum"), Rule.EXTREME)
    return operations


def vector_name(dtype: Type, lanes: int) -> str:
    return f"{dtype}x{lanes}" if lanes > 1 else dtype.name


def is_close(operation: Operation, exact: Values, got: Values) -> Values:
    to = operation.result
    slack = operation.tolerance * np.maximum(np.abs(exact), 1)
    low, high = (to.codes(exact + sign * slack) for sign in (-1, 1))
    # A format with no negative numbers has NaN for a low end below zero.
    between = ~(to.numbers(got) < to.numbers(low)) & (to.numbers(got) <= to.numbers(high))
    return np.asarray(between | to.agree(got, low) | to.agree(got, high) | ~np.isfinite(exact))


def is_up_to_the_driver(dtype: Type, numbers: list[Values]) -> Values:
    """Where one of an operation's `numbers` may be flushed, or assumed to be finite."""
    limits = np.finfo(np.float64 if dtype is FLOAT64 else np.float32)
    sizes = np.abs(numbers)
    flushed = (sizes > 0) & (sizes < limits.smallest_normal)
    return np.asarray((flushed | (~(sizes <= limits.max) & (dtype.bits > 16))).any(axis=0))


@oracle.quietly
def judge(
    operation: Operation, operands: list[Values], got: Values, is_ieee: bool
) -> tuple[Values, Values]:
    """The expected codes, and where the codes `got` are right."""
    to, rule = operation.result, operation.rule
    answer = operation.answer(operands)
    if rule is Rule.BITS:
        return answer, got == answer
    if isinstance(to, Integer) and answer.dtype == object:
        return to.wrap(answer), got == to.wrap(answer)
    exact = answer.astype(oracle.Number)
    expected = to.codes(exact, operation.saturates)
    right = to.agree(got, expected)
    if right.all() or not isinstance(to, Float):
        return expected, right
    if rule is Rule.CLOSE:
        flushed = is_up_to_the_driver(to, [to.numbers(codes) for codes in operands])
        return expected, right | flushed | is_close(operation, exact, got)

    is_loose = rule is Rule.ROUNDED and not is_ieee
    # NaN becomes a zero, of either sign, in a format that has none.
    either_zero = np.isnan(exact) | (rule is Rule.EXTREME or (is_loose and to.bits > 16))
    right |= either_zero & (to.numbers(got) == 0) & (to.numbers(expected) == 0)
    if is_loose:
        right |= is_up_to_the_driver(to, [*map(to.numbers, operands[:2]), exact])
    return expected, right
