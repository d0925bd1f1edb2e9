"""Rows run in a second process, which is replaced after a fault, a crash or a hang."""

import argparse
import functools
import multiprocessing
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from typing import Any

import lanewise as lw
from benchmarks import table
from benchmarks.results import Result

SECONDS_TO_PREPARE = 300
SECONDS_FOR_A_ROW = 30

# Each also takes whether the run is a small one.
Prepare = Callable[[list[Any], bool], dict[str, object]]
Measure = Callable[[Any, bool], Result]


def end_with_parent() -> None:
    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def process_pool(processes: int) -> ProcessPoolExecutor:
    """If this process is killed they end too, rather than hold the GPU and stdout for ever."""
    return ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), end_with_parent)


def check_health(small: bool) -> None:
    """After a kernel's fault, every CUDA call of the process fails."""
    if not small:
        import torch

        torch.cuda.synchronize()
    lw.synchronize()


class Worker:
    def __init__(self, rows: Sequence[Any], prepare: Prepare, small: bool) -> None:
        self._left = list(rows)
        self._prepare = prepare
        self._small = small
        self._pool: ProcessPoolExecutor | None = None

    def start(self) -> Any:
        self._pool = process_pool(1)
        return self._call(SECONDS_TO_PREPARE, self._prepare, self._left, self._small)

    def stop(self) -> None:
        if self._pool:
            for child in multiprocessing.active_children():
                child.kill()
            self._pool.shutdown()
            self._pool = None

    def measure(self, measure: Measure, row: Any) -> Any:
        if not self._pool:
            self.start()
        self._left.remove(row)
        try:
            return self._call(SECONDS_FOR_A_ROW, measure, row, self._small)
        except Exception:
            try:
                self._call(2, check_health, self._small)
            except Exception:
                self.stop()
            raise

    def _call(self, seconds: float, function: Callable[..., Any], *arguments: object) -> Any:
        assert self._pool
        future = self._pool.submit(function, *arguments)
        if not wait([future], seconds).done:
            raise TimeoutError(f"{function.__name__} took more than {seconds} s")
        return future.result()


def run(
    rows: Sequence[Any], prepare: Prepare, measure: Measure, unit: str, options: argparse.Namespace
) -> int:
    """Each row has a `work` and a `target`. Returns the exit status."""
    worker = Worker(rows, prepare, options.small)
    lines: list[table.Row] = [
        (row.work, row.target, functools.partial(worker.measure, measure, row)) for row in rows
    ]
    try:
        return table.run(lines, worker.start, unit, options.json)
    finally:
        worker.stop()
