"""Timers that use the host's clock. Each gives the median microseconds of one call."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import lanewise as lw

Call = Callable[[], object]


@dataclass(frozen=True)
class Burst:
    """A card that has just worked hard is slower for a moment, so all rest and work alike."""

    calls: int
    repeats: int
    """How often that many calls are timed."""
    rest_seconds: float = 0.05


IN_QUEUE = Burst(calls=1000, repeats=3)


def time_on_host(calls: Sequence[Call]) -> float:
    """The first call only warms up."""
    seconds = []
    for call in calls:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:]) * 1e6


def time_in_queue(calls: Sequence[Call], burst: Burst = IN_QUEUE) -> float:
    """Time Vulkan or WebGPU calls in rotation, submission and waiting included."""

    def batch() -> None:
        for index in range(burst.calls):
            calls[index % len(calls)]()
        lw.synchronize()

    time.sleep(burst.rest_seconds)
    return time_on_host([batch] * (1 + burst.repeats)) / burst.calls
