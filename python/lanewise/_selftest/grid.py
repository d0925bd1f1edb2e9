"""Which cells are tested, and how they share kernels."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from lanewise._selftest import operations
from lanewise._selftest.operations import Operation
from lanewise._selftest.oracle import FLOAT64, TYPES, Type

LANES = [1, 2, 3, 4, 5, 8, 16, 32, 64]
SPACES = ["global", "shared", "local"]
PLACEMENTS = ["aligned", "odd", "tail"]
# A launch may bind 8 buffers: the input, and an output for each type of result.
RESULT_TYPES = 7
# The lanes of all the functions in one kernel. Past this, compile time grows faster than the code.
FUNCTION_LANES = 192
WIDE_LANES = [8, 16, 32, 64]

Item = TypeVar("Item")


@dataclass(frozen=True)
class Batch:
    """The cells of one kernel: operations on the same operands."""

    dtype: Type
    lanes: int
    space: str
    placement: str
    operations: tuple[Operation, ...]

    @property
    def group(self) -> str:
        return self.operations[0].group

    @property
    def needs_float64(self) -> bool:
        return FLOAT64 in (self.dtype, *(operation.result for operation in self.operations))


def chunks(items: list[Item], size: int) -> list[list[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def cast_sets(dtype: Type, lanes: int, has_float64: bool) -> Iterator[list[Operation]]:
    """Scalars go to every type; the other lane counts share the types out among themselves."""
    others = [each for each in TYPES.values() if each is not dtype]
    if lanes > 1:
        turns = len(LANES) - 1
        others = others[(LANES.index(lanes) + list(TYPES).index(dtype.name)) % turns :: turns]
    if FLOAT64 in others and not has_float64:
        others.remove(FLOAT64)
        yield operations.casts(dtype, FLOAT64)
    for chosen in chunks(others, RESULT_TYPES):
        yield [cast for to in chosen for cast in operations.casts(dtype, to)]


def batches_of(dtype: Type, lanes: int, has_float64: bool) -> Iterator[Batch]:
    """Spaces and placements rotate, so that each pair of them meets each type and lane count."""
    pairs = list(itertools.product(SPACES, PLACEMENTS))
    turn = list(TYPES).index(dtype.name) + LANES.index(lanes)
    exact = operations.moves(dtype, lanes) + operations.reinterpretations(dtype, lanes)
    exact += operations.arithmetic(dtype)
    functions = chunks(operations.functions(dtype), FUNCTION_LANES // lanes)
    for position, chosen in enumerate([exact, *cast_sets(dtype, lanes, has_float64), *functions]):
        yield Batch(dtype, lanes, *pairs[(turn + 4 * position) % len(pairs)], tuple(chosen))
    # Each step of a block's reduction repeats the code of every lane, so the wide vectors of a type
    # take turns to have rows long enough for one.
    is_long = lanes not in WIDE_LANES or turn % len(WIDE_LANES) == 0
    space = "shared" if is_long else "local"
    placement = PLACEMENTS[turn % len(PLACEMENTS)]
    yield Batch(dtype, lanes, space, placement, tuple(operations.reductions(dtype)))


def is_quick(dtype: Type, lanes: int) -> bool:
    """Every type as a scalar and as one vector; the long vectors take most of the time."""
    vectors = [count for count in LANES if 1 < count <= 16]
    return lanes in (1, vectors[list(TYPES).index(dtype.name) % len(vectors)])


@dataclass(frozen=True)
class Selection:
    """A part of the grid. An empty collection restricts nothing."""

    full: bool = False
    types: Collection[str] = ()
    lanes: Collection[int] = ()
    # Names of operations, or of their groups.
    operations: Collection[str] = ()

    def batches(self, has_float64: bool) -> Iterator[Batch]:
        for name, lanes in itertools.product(self.types or TYPES, self.lanes or LANES):
            if not (self.full or self.lanes or is_quick(TYPES[name], lanes)):
                continue
            for batch in batches_of(TYPES[name], lanes, has_float64):
                if kept := tuple(filter(self._includes, batch.operations)):
                    yield replace(batch, operations=kept)

    def _includes(self, operation: Operation) -> bool:
        wanted = self.operations
        return not wanted or operation.name in wanted or operation.group in wanted
