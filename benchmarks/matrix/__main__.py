"""Time matrix products beside their peers. Exits with 1 if a row fails or gives a wrong value."""

import functools
import multiprocessing
import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from benchmarks import table
from benchmarks.matrix import measure, rows

SECONDS_TO_PREPARE = 300
SECONDS_FOR_A_ROW = 30


class Worker:
    """Rows run in a second process, which is replaced after a fault, a crash or a hang."""

    def __init__(self, chosen: list[rows.Row], small: bool) -> None:
        self._left = list(chosen)
        self._small = small
        self._pool: ProcessPoolExecutor | None = None

    def start(self) -> Any:
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        return self._call(SECONDS_TO_PREPARE, measure.prepare, self._left, self._small)

    def stop(self) -> None:
        if self._pool:
            for child in multiprocessing.active_children():
                child.kill()
            self._pool.shutdown()
            self._pool = None

    def measure(self, row: rows.Row) -> Any:
        if not self._pool:
            self.start()
        self._left.remove(row)
        try:
            return self._call(SECONDS_FOR_A_ROW, measure.measure, row, self._small)
        except Exception:
            try:
                self._call(2, measure.check_health, self._small)
            except Exception:
                self.stop()
            raise

    def _call(self, seconds: float, function: Callable[..., Any], *arguments: object) -> Any:
        assert self._pool
        return self._pool.submit(function, *arguments).result(seconds)


def main() -> int:
    options = table.parse_options("python -m benchmarks.matrix", __doc__)
    chosen = [r for r in rows.table(options.small) if table.is_chosen(r.work, r.target, options)]
    if not chosen:
        sys.exit("error: --only matches no row; try s8, e4m3, bf16, conv, compile or a target")
    # The driver's disk cache would answer the rows that time the compiler.
    os.environ.update(CUDA_CACHE_DISABLE="1")
    worker = Worker(chosen, options.small)
    lines: list[table.Row] = [
        (row.work, row.target, functools.partial(worker.measure, row)) for row in chosen
    ]
    try:
        return table.run(lines, worker.start, "TOP/s", options.json)
    finally:
        worker.stop()


if __name__ == "__main__":
    sys.exit(main())
