"""A kernel's arguments, for libraries that need its outputs' shapes before there is any data."""

import enum
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lanewise import _core
from lanewise._core import ArgumentError, Kernel

# These two follow src/runtime/plan.h.
Access = enum.IntEnum("Access", "SCALAR READ WRITE PARTIAL_WRITE UPDATE", start=0)
Kind = enum.IntEnum(
    "Kind", "CONSTANT SYMBOL ADD SUB MUL FLOOR_DIV FLOOR_MOD MIN MAX EQ LT LE WHERE", start=0
)

# A constant; or a `Kind`, followed by its operands or by a symbol's position.
Formula = int | tuple[Any, ...]
Operations = Mapping[int, Callable[..., Any]]

ON_INTEGERS: Operations = {
    Kind.ADD: operator.add,
    Kind.SUB: operator.sub,
    Kind.MUL: operator.mul,
    Kind.FLOOR_DIV: lambda a, b: 0 if b == 0 else a // b,
    Kind.FLOOR_MOD: lambda a, b: 0 if b == 0 else a % b,
    Kind.MIN: min,
    Kind.MAX: max,
    Kind.EQ: lambda a, b: 1 if a == b else 0,
    Kind.LT: lambda a, b: 1 if a < b else 0,
    Kind.LE: lambda a, b: 1 if a <= b else 0,
    Kind.WHERE: lambda condition, a, b: a if condition != 0 else b,
}


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: str
    bits: int
    access: int
    symbol: int
    shape: list[Formula]

    @property
    def is_scalar(self) -> bool:
        return self.access == Access.SCALAR

    @property
    def may_be_left_off(self) -> bool:
        return self.access in (Access.WRITE, Access.PARTIAL_WRITE)

    def symbols_given(self) -> dict[int, int]:
        """The symbols that are whole axes of this tensor, each with its axis."""
        return {
            extent[1]: axis
            for axis, extent in enumerate(self.shape)
            if isinstance(extent, tuple) and extent[0] == Kind.SYMBOL
        }


def parameters_of(kernel: Kernel) -> list[Parameter]:
    return [Parameter(*fields) for fields in _core.parameters_of(kernel)]


def count_required(parameters: Sequence[Parameter]) -> int:
    """How many arguments a call must pass. An output stays if no earlier one gives its extents."""
    required, known = 0, set[int]()
    for position, parameter in enumerate(parameters):
        symbols = set(parameter.symbols_given())
        if not (parameter.may_be_left_off and symbols <= known):
            required = position + 1
        known |= symbols | {parameter.symbol}
    return required


def shapes_left_off(
    parameters: Sequence[Parameter], given: Sequence[Any], operations: Operations = ON_INTEGERS
) -> list[tuple[Any, ...]]:
    """`given` has each scalar's value and each tensor's shape. Their integers may be symbolic."""
    symbols: dict[int, Any] = {}
    for parameter, value in zip(parameters, given, strict=False):
        if parameter.is_scalar:
            symbols[parameter.symbol] = value
        elif len(value) != len(parameter.shape):
            raise ArgumentError(
                f"The argument {parameter.name} must have rank {len(parameter.shape)}, but its "
                f"shape is {tuple(value)}."
            )
        for symbol, axis in parameter.symbols_given().items():
            symbols.setdefault(symbol, value[axis])

    def evaluate(formula: Formula) -> Any:
        if isinstance(formula, int):
            return formula
        kind, *operands = formula
        if kind == Kind.SYMBOL:
            return symbols[operands[0]]
        return operations[kind](*map(evaluate, operands))

    return [tuple(map(evaluate, output.shape)) for output in parameters[len(given) :]]
