"""Time Lanewise beside PyTorch and Triton. Exits with 1 if a row fails or gives a wrong value."""

import argparse
import functools
import os
import sys
import tempfile
from collections.abc import Callable

from benchmarks import compile_time, table, throughput, workloads
from benchmarks.results import Result

PORTABLE_TARGETS = ["vulkan", "webgpu"]
# Each with whether the call allocates its output.
CALLS = {"call from Python": False, "call from Python, new output": True}


def measure_call(work: str) -> Result:
    from benchmarks import call_cost

    return call_cost.measure(work, CALLS[work])


def chosen_rows(options: argparse.Namespace) -> list[table.Row]:
    works: dict[str, Callable[..., Result]] = {
        work.name: functools.partial(throughput.measure, work)
        for work in workloads.table(options.small)
    }
    works[compile_time.NAME] = compile_time.measure
    rows: list[table.Row] = [
        (work, target, functools.partial(measure, target, with_peer=not options.small))
        for work, measure in works.items()
        for target in (PORTABLE_TARGETS if options.small else ["cuda", *PORTABLE_TARGETS])
    ]
    if not options.small:
        rows += [(work, "cuda", functools.partial(measure_call, work)) for work in CALLS]
    return [row for row in rows if table.is_chosen(row[0], row[1], options)]


def describe(small: bool) -> dict[str, object]:
    setup = table.describe_devices(with_peers=not small)
    if not small:
        from benchmarks.cuda import BANDWIDTHS

        setup |= {f"{name} GB/s": round(measure() / 1e3) for name, measure in BANDWIDTHS.items()}
    return setup


def main() -> int:
    options = table.parse_options("./dev bench", __doc__)
    rows = chosen_rows(options)
    if not rows:
        sys.exit(
            "error: --only matches no row; try cast, quantize, gemv, compile, call or a target"
        )
    with tempfile.TemporaryDirectory() as empty:
        # Disk caches would answer the rows that time a compiler.
        os.environ.update(TRITON_CACHE_DIR=empty, CUDA_CACHE_DISABLE="1")
        # Inductor's pool of compiling processes would compete with the rows timed on the host.
        os.environ.update(TORCHINDUCTOR_COMPILE_THREADS="1")
        return table.run(rows, lambda: describe(options.small), "GB/s", options.json)


if __name__ == "__main__":
    sys.exit(main())
