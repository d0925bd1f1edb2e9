"""Time `lw.ops.linear` beside its peers. Exits with 1 if a row fails or gives a wrong value."""

import sys

from benchmarks import table, worker
from benchmarks.quantized import measure, rows


def main() -> int:
    options = table.parse_options("python -m benchmarks.quantized", __doc__)
    chosen = [r for r in rows.table(options.small) if table.is_chosen(r.work, r.target, options)]
    if not chosen:
        sys.exit("error: --only matches no row; try int4, q4_k, 'M=16 ', s8, mean or a target")
    return worker.run(chosen, measure.prepare, measure.measure, "GB/s", options)


if __name__ == "__main__":
    sys.exit(main())
