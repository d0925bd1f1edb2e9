"""The results of a run, as text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypedDict

from lanewise._selftest.check import Cell
from lanewise._selftest.operations import GROUPS

MOST_FAULTS_SHOWN = 10


class Run(TypedDict):
    """What `--json` writes for one target."""

    version: str
    target: str
    device: str
    features: list[str]
    # Whether it covered the whole grid.
    full: bool
    seconds: float
    cells: list[Cell]


def verdict(cells: Iterable[Cell]) -> str:
    """Such as "81", "2 of 81 FAILED" or "refused"."""
    counts = Counter(cell["status"] for cell in cells)
    if counts["failed"]:
        return f"{counts['failed']} of {counts.total()} FAILED"
    return str(counts["passed"] or ("refused" if counts else "-"))


def table(rows: Sequence[Sequence[str]]) -> str:
    """Markdown that also reads well in a terminal. The first row is the heading."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in ruled)


def summary(run: Run) -> str:
    cells = run["cells"]
    rows = [["cells passed", *GROUPS]]
    for name in dict.fromkeys(cell["type"] for cell in cells):
        own = [cell for cell in cells if cell["type"] == name]
        rows.append([name, *(verdict(c for c in own if c["group"] == group) for group in GROUPS)])
    counts = Counter(cell["status"] for cell in cells)
    totals = (
        f"{run['target']} ({run['device']}): {counts['passed']} passed, {counts['failed']} failed"
        + (f", {counts['refused']} refused for want of float64" if counts["refused"] else "")
        + f", in {run['seconds']:.0f} s"
    )
    return "\n\n".join([table(rows), *faults(cells), totals])


def faults(cells: Sequence[Cell]) -> list[str]:
    """The narrowest failure of each operation, with the smallest way to see it again."""
    failed = sorted((cell for cell in cells if "fault" in cell), key=lambda cell: cell["lanes"])
    distinct: dict[str, Cell] = {}
    for cell in failed:
        if all(cell["fault"] != shown["fault"] for shown in distinct.values()):
            distinct.setdefault(cell["operation"], cell)
    texts = [
        f"FAILED {cell['operation']} on {cell['lanes']} x {cell['type']} "
        f"({cell['space']} memory, {cell['placement']}): {cell['fault']}\n"
        + cell.get("script", cell["command"]).rstrip()
        for cell in list(distinct.values())[:MOST_FAULTS_SHOWN]
    ]
    if len(failed) > len(texts):
        texts.append(f"{len(failed) - len(texts)} more cells failed; --json lists them all.")
    return texts
