"""The command line of `lanewise selftest`."""

import argparse
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import lanewise as lw
from lanewise._cli import console
from lanewise._selftest import report
from lanewise._selftest.check import Cell, Checker
from lanewise._selftest.grid import LANES, Batch, Selection
from lanewise._selftest.operations import GROUPS
from lanewise._selftest.oracle import TYPES

DESCRIPTION = """\
Runs each type and operation on a device, and compares the results with NumPy's. Exits with 1 if
any differs, and with 2 if it cannot run.

examples:
  lanewise selftest
  lanewise selftest --full --target vulkan --target webgpu --json results.json
  lanewise selftest --type float8_e4m3fn --lanes 16 --operation cast
"""
# How often a log, which cannot overwrite its lines, gets a new one.
LOG_SECONDS = 10


def add_to(commands: console.Commands) -> None:
    parser = commands.add_parser(
        "selftest",
        help="check every type and operation on a device",
        description=DESCRIPTION,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(run=run)
    several: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument("--target", **several, help="by default, the best device; may be repeated")
    parser.add_argument("--full", action="store_true", help="every lane count for every type")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every cell's result")
    parser.add_argument("--simulate", action="store_true", help="run the code in the interpreter")
    parser.add_argument(
        "--jobs", type=int, default=len(os.sched_getaffinity(0)), help="kernels to build at once"
    )
    part = parser.add_argument_group("to run a part (each may be repeated)")
    part.add_argument("--type", **several, choices=TYPES, metavar="TYPE")
    part.add_argument("--lanes", **several, type=int, choices=LANES)
    part.add_argument(
        "--operation", **several, help=f"such as add, or a group: {', '.join(GROUPS)}"
    )


class Progress:
    def __init__(self, name: str, total: int) -> None:
        self._name, self._total = name, total
        self._done = self._failed = 0
        self._shown = time.monotonic()

    def advance(self, cells: list[Cell]) -> None:
        self._done += len(cells)
        self._failed += sum(cell["status"] == "failed" for cell in cells)
        is_last, is_terminal = self._done == self._total, sys.stderr.isatty()
        if is_terminal or is_last or time.monotonic() - self._shown >= LOG_SECONDS:
            self._shown = time.monotonic()
            line = f"{self._name}: {self._done} of {self._total} cells, {self._failed} failed"
            end = "\r" if is_terminal and not is_last else "\n"
            print(line, end=end, file=sys.stderr, flush=True)


def check_all(checker: Checker, batches: list[Batch], jobs: int) -> list[Cell]:
    """Compiling takes most of the time, and other threads run meanwhile."""
    progress = Progress(checker.target.name, sum(len(batch.operations) for batch in batches))
    pool = ThreadPoolExecutor(max(jobs, 1))
    try:
        # The longest first, so that no thread is left alone with one at the end.
        order = sorted(range(len(batches)), key=lambda position: -batches[position].lanes)
        futures = {position: pool.submit(checker.check, batches[position]) for position in order}
        for future in as_completed(futures.values()):
            progress.advance(future.result())
    finally:
        pool.shutdown(cancel_futures=True)
    return [cell for position in sorted(futures) for cell in futures[position].result()]


def run_on(target: lw.Target, options: argparse.Namespace) -> report.Run:
    start = time.monotonic()
    device = "simulated" if options.simulate else console.device_of(target).name
    checker = Checker(target, options.simulate)
    selection = Selection(options.full, options.type, options.lanes, options.operation)
    batches = list(selection.batches(checker.has_float64))
    chosen = [operation for batch in batches for operation in batch.operations]
    names = {name for operation in chosen for name in (operation.name, operation.group)}
    if absent := [name for name in options.operation if name not in names]:
        raise lw.ArgumentError(f"no cell has the operation {' or '.join(absent)}")
    cells = check_all(checker, batches, options.jobs)
    return report.Run(
        version=lw.__version__,
        target=target.name,
        device=device,
        features=list(target.features),
        full=selection == Selection(True, [], [], []),
        seconds=round(time.monotonic() - start, 1),
        cells=cells,
    )


def run(options: argparse.Namespace) -> int:
    targets = [lw.Target(name) for name in options.target or [None]]
    if not options.target and targets[0].kind == "reference":
        print("There is no device here, so this tests the interpreter.", file=sys.stderr)
    if options.json:
        options.json.touch()  # A path that cannot be written should fail before the work.
    runs = []
    for target in targets:
        runs.append(run_on(target, options))
        print(report.summary(runs[-1]), flush=True)
        if options.json:
            options.json.write_text(json.dumps(runs) + "\n")
    return int(any(cell["status"] == "failed" for each in runs for cell in each["cells"]))
