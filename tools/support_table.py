"""Writes the tables of docs/support.md from the results of `lanewise selftest --full --json`.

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
    if partial := [run["target"] for run in runs if not run["full"]]:
        raise SystemExit(f"the runs on {', '.join(partial)} left cells out; use --full alone")
    labels = [str(number + 1) for number in range(len(runs))]
    devices = [["Run", "Target", "Device", "Cells passed", "Seconds"]]
    for label, run in zip(labels, runs, strict=True):
        seconds = f"{run['seconds']:.0f}"
        devices.append([label, f"`{run['target']}`", run["device"], verdict(run["cells"]), seconds])
    types = [["Cells passed in run", *labels]]
    for name in dict.fromkeys(cell["type"] for cell in runs[0]["cells"]):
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
