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


def chosen_rows(options: argparse.Namespace) -> list[table.Row]:
    works: dict[str, Callable[..., Result]] = {
        work.name: functools.partial(throughput.measure, work)
        for work in workloads.table(options.small)
    }
    works[compile_time.NAME] = compile_time.measure
    return [
        (work, target, functools.partial(measure, target, with_peer=not options.small))
        for work, measure in works.items()
        for target in (PORTABLE_TARGETS if options.small else ["cuda", *PORTABLE_TARGETS])
        if table.is_chosen(work, target, options)
    ]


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
        sys.exit("error: --only matches no row; try cast, quantize, gemv, compile or a target")
    with tempfile.TemporaryDirectory() as empty:
        # Disk caches would answer the rows that time a compiler.
        os.environ.update(TRITON_CACHE_DIR=empty, CUDA_CACHE_DISABLE="1")
        # Inductor's pool of compiling processes would compete with the rows timed on the host.
        os.environ.update(TORCHINDUCTOR_COMPILE_THREADS="1")
        return table.run(rows, lambda: describe(options.small), "GB/s", options.json)


if __name__ == "__main__":
    sys.exit(main())
