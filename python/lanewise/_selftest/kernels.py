"""The kernel of a batch: defining it, calling it, and cutting its outputs into cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import lanewise as lw
from lanewise._selftest import oracle, samples
from lanewise._selftest.grid import Batch
from lanewise._selftest.operations import Operation, vector_name
from lanewise._selftest.oracle import Type, Values

# Builds tensors with their arguments, and gives the way to call them.
Build = Callable[[Sequence[lw.Tensor], Sequence[lw.Tensor]], Callable[..., Any]]

MOST_THREADS = 64
SHARED_BITS = 12 * 1024 * 8
# What follows the last cell of an output, and what outputs hold before the call.
GUARD_ELEMENTS = 64
GUARD_BITS = 0xA5A5_A5A5_A5A5_A5A5
REDUCED_ROWS = 8
# The length of a row, by where its partial results lie and by its placement.
REDUCED_TERMS = {
    "shared": {"aligned": 256, "odd": 64, "tail": 37},
    "local": {"aligned": 4, "odd": 4, "tail": 3},
}


@dataclass
class Outcome:
    """What one operation gave. Arrays hold codes, with the lanes last."""

    operation: Operation
    operands: list[Values]
    got: Values
    # False where the output had ended.
    stored: Values
    # Whether the elements around the output's cells kept their values.
    is_contained: bool = True


def carrier(dtype: Type) -> str:
    return f"uint{max(dtype.bits, 8)}"


def to_array(dtype: Type, codes: Values) -> Values:
    return codes.astype(carrier(dtype)).view(oracle.numpy_type(dtype.name))


def to_codes(dtype: Type, array: Values) -> Values:
    return array.view(carrier(dtype)).astype(np.uint64)


def evaluate(operation: Operation, **operands: lw.Expr) -> lw.Expr:
    """An operation is text so that a reproducer can quote the very code that ran."""
    result: lw.Expr = eval(operation.code, {"lw": lw, **operands})
    return result


def operands_for(batch: Batch, is_brief: bool) -> list[Values]:
    count = 64 if is_brief else samples.RANDOM
    if batch.group == "function":
        return samples.moderate(batch.dtype, count)
    if batch.group != "cast":
        return samples.operands(batch.dtype, count)
    if batch.lanes == 1 and not is_brief:
        return [samples.boundaries(batch.dtype)]
    return [samples.some_boundaries(batch.dtype, count)]


class Elementwise:
    """A kernel in which each thread takes one vector of each operand, and writes one of each cell.

    All operands lie in one input, and the cells of one result type in one output. Where the
    placement is "odd", all start at element 1. Where it is "tail", all end within their last
    vector.
    """

    def __init__(self, batch: Batch, operands: list[Values]) -> None:
        self.batch = batch
        lanes = batch.lanes
        self.offset = int(batch.placement == "odd")
        fitting = SHARED_BITS // (len(operands) * lanes * batch.dtype.bits)
        self.threads = min(MOST_THREADS, 1 << (fitting.bit_length() - 1))
        self.blocks = -(-len(operands[0]) // (lanes * self.threads))
        self.vectors = self.blocks * self.threads
        self.operands = [np.resize(codes, (self.vectors, lanes)) for codes in operands]
        if self.cut(lanes):
            self.operands[0][-1, -self.cut(lanes) :] = 0

        # Each cell's place in its output.
        self.places: list[slice] = []
        self.sizes: dict[Type, int] = {}
        cuts = {}
        for operation in batch.operations:
            start = self.sizes.get(operation.result, self.offset)
            stop = start + self.vectors * self.lanes_of(operation)
            self.places.append(slice(start, stop))
            self.sizes[operation.result] = stop
            cuts[operation.result] = self.cut(self.lanes_of(operation))
        for to, cut in cuts.items():
            self.sizes[to] += -cut if cut else GUARD_ELEMENTS

    def cut(self, lanes: int) -> int:
        return (lanes + 1) // 2 if self.batch.placement == "tail" else 0

    def lanes_of(self, operation: Operation) -> int:
        return operation.lanes or self.batch.lanes

    def body(self, b: lw.Builder, x: lw.Buffer, *outputs: lw.Buffer) -> None:
        lanes, count = self.batch.lanes, len(self.operands)
        first = b.index("blockIdx.x", self.blocks) * self.threads
        thread = b.index("threadIdx.x", self.threads)
        # The first operand lies last, where a tail cuts it.
        values = [
            x.load((row * self.vectors + first + thread) * lanes + self.offset, lanes)
            for row in reversed(range(count))
        ]
        if self.batch.space == "shared":
            values = self.pass_through(b, b.shared, values, self.threads, thread, thread ^ 1)
            thread ^= 1
        elif self.batch.space == "local":
            values = self.pass_through(b, b.local, values, 2, thread % 2, thread % 2)
        output_for = dict(zip(self.sizes, outputs, strict=True))
        for operation, place in zip(self.batch.operations, self.places, strict=True):
            result = evaluate(operation, **dict(zip("abc", values, strict=False)))
            index = place.start + (first + thread) * self.lanes_of(operation)
            output_for[operation.result].store(index, result)

    def pass_through(
        self,
        b: lw.Builder,
        allocate: Callable[[int, str], lw.Buffer],
        values: list[lw.Expr],
        slots: int,
        written: lw.Expr,
        read: lw.Expr,
    ) -> list[lw.Expr]:
        lanes = self.batch.lanes
        starts = [row * slots * lanes + self.offset for row in range(len(values))]
        memory = allocate(starts[-1] + slots * lanes, self.batch.dtype.name)
        for start, value in zip(starts, values, strict=True):
            memory.store(start + written * lanes, value)
        if self.batch.space == "shared":
            b.barrier()
        return [memory.load(start + read * lanes, lanes) for start in starts]

    def run(self, build: Build) -> list[Outcome]:
        dtype = self.batch.dtype
        rows = [np.zeros(self.offset, np.uint64), *(x.ravel() for x in self.operands[::-1])]
        codes = np.concatenate(rows)[: -self.cut(self.batch.lanes) or None]
        is_tail = self.batch.placement == "tail"
        X = lw.placeholder((len(codes),), dtype.name, name="X")
        shapes = [(size,) for size in self.sizes.values()]
        outputs = lw.extern(shapes, [to.name for to in self.sizes], [X], self.body, name="Y")
        guards = {to: GUARD_BITS % 2**to.bits for to in self.sizes}
        arrays = {
            to: to_array(to, np.full(size, guards[to], np.uint64))
            for to, size in self.sizes.items()
        }
        build(outputs, [X, *outputs])(to_array(dtype, codes), *arrays.values())

        outcomes = []
        results = {to: to_codes(to, array) for to, array in arrays.items()}
        for operation, place in zip(self.batch.operations, self.places, strict=True):
            result, shape = results[operation.result], (self.vectors, self.lanes_of(operation))
            stored = (np.arange(place.start, place.stop) < len(result)).reshape(shape)
            around = [result[: self.offset], result[: 0 if is_tail else None][-GUARD_ELEMENTS:]]
            is_contained = bool((np.concatenate(around) == guards[operation.result]).all())
            got = np.resize(result[place], shape)
            outcomes.append(Outcome(operation, self.operands, got, stored, is_contained))
        return outcomes


def run_reductions(batch: Batch, build: Build) -> list[Outcome]:
    length, start = REDUCED_TERMS[batch.space][batch.placement], int(batch.placement == "odd")
    k = lw.reduce_axis((start, length))
    name = vector_name(batch.dtype, batch.lanes)
    inputs = [
        lw.placeholder((REDUCED_ROWS, length), name, name=role) for role in ("Any", "Summable")
    ]
    terms = [
        samples.terms(batch.dtype, (REDUCED_ROWS, length, batch.lanes), summable)
        for summable in (False, True)
    ]

    def define(operation: Operation) -> lw.Tensor:
        X = inputs[operation.name == "sum"]
        return lw.compute(
            (REDUCED_ROWS,), lambda i: evaluate(operation, a=X[i, k], k=k), operation.name
        )

    outputs = [define(operation) for operation in batch.operations]
    arrays = [to_array(batch.dtype, x if batch.lanes > 1 else x[..., 0]) for x in terms]
    results = build(outputs, inputs + outputs)(*arrays)
    outcomes = []
    for operation, result in zip(
        batch.operations, results if len(outputs) > 1 else [results], strict=True
    ):
        got = to_codes(operation.result, result).reshape(REDUCED_ROWS, batch.lanes)
        if operation.name == "argmax":
            got -= np.uint64(start)
        operand = terms[operation.name == "sum"][:, start:]
        outcomes.append(Outcome(operation, [operand], got, np.ones(got.shape, bool)))
    return outcomes


def run(batch: Batch, build: Build, is_brief: bool) -> list[Outcome]:
    """`is_brief` takes fewer operands, for an interpreter."""
    if batch.group == "reduction":
        return run_reductions(batch, build)
    return Elementwise(batch, operands_for(batch, is_brief)).run(build)
