"""Time matrix products beside their peers. Exits with 1 if a row fails or gives a wrong value."""

import os
import sys

from benchmarks import table, worker
from benchmarks.matrix import measure, rows


def main() -> int:
    options = table.parse_options("python -m benchmarks.matrix", __doc__)
    chosen = [r for r in rows.table(options.small) if table.is_chosen(r.work, r.target, options)]
    if not chosen:
        sys.exit("error: --only matches no row; try s8, e4m3, bf16, conv, compile or a target")
    # The driver's disk cache would answer the rows that time the compiler.
    os.environ.update(CUDA_CACHE_DISABLE="1")
    return worker.run(chosen, measure.prepare, measure.measure, "TOP/s", options)


if __name__ == "__main__":
    sys.exit(main())
