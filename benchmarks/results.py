"""One row of the table, and the check that earns it."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

COLUMNS = "{:<36} {:<7} {:>9} {:>6}  {:<14} {:>9} {:>6} {:>7}  {}"
POISON = 0x5A  # Fills outputs beforehand, so that an element left unwritten shows.


def heading(unit: str) -> str:
    return COLUMNS.format("work", "target", "us", unit, "beside", "us", "ratio", "goal", "")


class WrongOutput(Exception):
    """Something that was timed gave the wrong values, so its time means nothing."""


def check(output: NDArray[Any], answer: NDArray[Any], tolerated: int = 0) -> None:
    """Compare bits. Any NaN equals any other."""
    bits = f"u{answer.itemsize}"
    output, answer = output.reshape(-1), answer.reshape(-1)
    differing = np.flatnonzero(output.view(bits) != answer.view(bits))
    both_nan = np.isnan(output[differing]) & np.isnan(answer[differing])
    wrong = differing[~both_nan]
    if len(wrong) > tolerated:
        raise WrongOutput(
            f"{len(wrong)} of {answer.size} {answer.dtype} elements are wrong; "
            f"element {wrong[0]} is {output[wrong[0]]}, not {answer[wrong[0]]}"
        )


@dataclass(frozen=True)
class Peer:
    name: str
    microseconds: float
    """Its time for the same work; for a bandwidth, for as many bytes."""
    goal: float
    """The least ratio aimed for."""


@dataclass(frozen=True)
class Result:
    work: str
    target: str
    microseconds: float
    bytes_moved: int = 0
    peer: Peer | None = None
    operations: int = 0

    def record(self) -> dict[str, Any]:
        record = asdict(self)
        if self.peer:
            # Our speed over the peer's: more is better, in every row.
            ratio = self.peer.microseconds / self.microseconds
            record.update(ratio=ratio, met=ratio >= self.peer.goal)
        return record

    def __str__(self) -> str:
        amount = self.operations / 1e6 or self.bytes_moved / 1e3
        speed = f"{amount / self.microseconds:.0f}" if amount else ""
        comparison = [""] * 5
        if self.peer:
            record = self.record()
            comparison = [
                self.peer.name,
                f"{self.peer.microseconds:.1f}",
                f"{record['ratio']:.3f}",
                f">= {self.peer.goal:.2f}",
                "met" if record["met"] else "MISSED",
            ]
        time = f"{self.microseconds:.1f}"
        return COLUMNS.format(self.work, self.target, time, speed, *comparison).rstrip()
