"""Timers that use the host's clock. Each gives the median microseconds of one call."""

import statistics
import time
from collections.abc import Callable, Sequence

import lanewise as lw

Call = Callable[[], object]

CALLS_IN_BATCH = 1000
BATCHES = 3


def rest() -> None:
    """A card that has just worked hard is slower for a moment; every contender starts alike."""
    time.sleep(0.05)


def time_on_host(calls: Sequence[Call]) -> float:
    """The first call only warms up."""
    seconds = []
    for call in calls:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:]) * 1e6


def time_in_queue(calls: Sequence[Call]) -> float:
    """Time Vulkan or WebGPU calls in rotation, submission and waiting included."""

    def batch() -> None:
        for index in range(CALLS_IN_BATCH):
            calls[index % len(calls)]()
        lw.synchronize()

    rest()
    return time_on_host([batch] * (1 + BATCHES)) / CALLS_IN_BATCH
