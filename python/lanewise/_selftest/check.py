"""Runs batches on a target, and says what became of each cell."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np

import lanewise as lw
from lanewise._selftest import kernels
from lanewise._selftest.grid import Batch
from lanewise._selftest.operations import Operation, arity, judge, vector_name
from lanewise._selftest.oracle import Values

# "refused" is the right answer to float64 on a device that lacks it.
Status = Literal["passed", "refused", "failed"]

SCRIPT = """\
import ml_dtypes, numpy as np, lanewise as lw
X = lw.placeholder(({count},), {vector!r}, name="X")
Y = lw.compute((), lambda: (lambda {names}: {code})(*(X[i] for i in range({count}))), name="Y")
x = np.array({codes}, {carrier!r}).view({dtype!r})
y = lw.build(Y, [X, Y], target={target!r}){call}(x)
got = int(y.reshape(-1).view({result_carrier!r})[{lane}])
"""


class Cell(TypedDict):
    type: str
    lanes: int
    operation: str
    group: str
    space: str
    placement: str
    status: Status
    # Only where it failed. The command runs this cell alone; the script needs no selftest.
    fault: NotRequired[str]
    command: NotRequired[str]
    script: NotRequired[str]


class Checker:
    def __init__(self, target: lw.Target, simulates: bool) -> None:
        self.target = target
        self.simulates = simulates
        self.has_float64 = "float64" in target.features

    def check(self, batch: Batch) -> list[Cell]:
        if self.simulates and batch.placement == "tail" and batch.group != "reduction":
            # The simulator rightly stops at the lanes past the end.
            batch = replace(batch, placement="odd")
        must_refuse = batch.needs_float64 and not self.has_float64
        try:
            is_brief = self.simulates or self.target.kind == "reference"
            outcomes = kernels.run(batch, self._build, is_brief)
        except lw.Error as error:
            refused = must_refuse and isinstance(error, lw.TargetError)
            fault = None if refused else f"{type(error).__name__}: {error}"
            return [self._cell(batch, each, "refused", fault) for each in batch.operations]
        return [self._judge(batch, outcome) for outcome in outcomes]

    def _build(
        self, outputs: Sequence[lw.Tensor], arguments: Sequence[lw.Tensor]
    ) -> Callable[..., Any]:
        kernel = lw.build(outputs, arguments, target=self.target)
        return kernel.simulate if self.simulates else kernel

    def _cell(self, batch: Batch, operation: Operation, status: Status, fault: str | None) -> Cell:
        cell = Cell(
            type=batch.dtype.name,
            lanes=batch.lanes,
            operation=operation.name,
            group=operation.group,
            space=batch.space,
            placement=batch.placement,
            status="failed" if fault else status,
        )
        if fault:
            words = ["lanewise", "selftest", "--target", self.target.name, "--type", cell["type"]]
            words += ["--lanes", str(batch.lanes), "--operation", operation.name]
            cell["fault"] = fault
            cell["command"] = shlex.join(words + ["--simulate"] * self.simulates)
        return cell

    def _judge(self, batch: Batch, outcome: kernels.Outcome) -> Cell:
        operation = outcome.operation
        is_ieee = "ieee" in self.target.features
        expected, right = judge(operation, outcome.operands, outcome.got, is_ieee)
        wrong = np.argwhere(~right & outcome.stored)
        if not len(wrong):
            stray = None if outcome.is_contained else "a store changed an element beside its own"
            return self._cell(batch, operation, "passed", stray)

        row, lane = wrong[0]
        got, wanted = int(outcome.got[row, lane]), int(expected[row, lane])
        fault = f"{len(wrong)} of {right.size} elements are wrong; one is {got:#x}, not {wanted:#x}"
        cell = self._cell(batch, operation, "failed", fault)
        if batch.group != "reduction":
            script = self._script(batch, operation, [x[row] for x in outcome.operands], lane)
            if gives(script) == got:
                cell["script"] = f"{script}assert got == {wanted:#x}, hex(got)\n"
        return cell

    def _script(self, batch: Batch, operation: Operation, vectors: list[Values], lane: int) -> str:
        """The operation on one vector of each operand, as an ordinary definition."""
        count = arity(operation.code)
        rows = [", ".join(f"{code:#x}" for code in vector) for vector in vectors[:count]]
        return SCRIPT.format(
            count=count,
            vector=vector_name(batch.dtype, batch.lanes),
            names=", ".join("abc"[:count]),
            code=operation.code,
            codes="[" + ", ".join(f"[{row}]" if batch.lanes > 1 else row for row in rows) + "]",
            carrier=kernels.carrier(batch.dtype),
            dtype=batch.dtype.name,
            target=self.target.name,
            call=".simulate" if self.simulates else "",
            result_carrier=kernels.carrier(operation.result),
            lane=lane,
        )


def gives(script: str) -> object:
    """A fault may need the batch's memory space or placement, so each script is tried."""
    variables: dict[str, object] = {}
    try:
        exec(script, variables)
    except lw.Error:
        return None
    return variables["got"]
