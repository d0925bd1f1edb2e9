"""Writes the tables of docs/support.md from the results of `lanewise selftest --json`.

python -m tools.support_table results.json [more.json ...]
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from lanewise._selftest.report import Run, table, verdict

PAGE = Path(__file__).parent.parent / "docs" / "support.md"
HEADING = "## Results\n"


def tables(runs: Sequence[Run]) -> str:
    labels = [str(number + 1) for number in range(len(runs))]
    devices = [["Run", "Target", "Device", "Grid", "Cells passed"]]
    for label, run in zip(labels, runs, strict=True):
        grid = "all" if run["full"] else "a part"
        devices.append([label, f"`{run['target']}`", run["device"], grid, verdict(run["cells"])])
    types = [["Cells passed in run", *labels]]
    for name in dict.fromkeys(cell["type"] for run in runs for cell in run["cells"]):
        verdicts = [verdict(cell for cell in run["cells"] if cell["type"] == name) for run in runs]
        types.append([f"`{name}`", *verdicts])
    return f"{table(devices)}\n\n{table(types)}\n"


def main(paths: Sequence[str]) -> None:
    runs = [run for path in paths for run in json.loads(Path(path).read_text())]
    if not runs:
        raise SystemExit(__doc__)
    PAGE.write_text(f"{PAGE.read_text().partition(HEADING)[0]}{HEADING}\n{tables(runs)}")


if __name__ == "__main__":
    main(sys.argv[1:])
