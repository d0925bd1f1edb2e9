"""Time Lanewise beside PyTorch and Triton. Exits with 1 if a row fails or gives a wrong value."""

import argparse
import functools
import importlib.util
import json
import os
import re
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import lanewise as lw
from benchmarks import compile_time, throughput, workloads
from benchmarks.results import HEADING, Result

PORTABLE_TARGETS = ["vulkan", "webgpu"]

Rows = dict[tuple[str, str], Callable[..., Result]]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        type=pattern,
        metavar="REGEX",
        help='run the rows whose "work target" matches; given twice, those that match both',
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the rows here too")
    parser.add_argument(
        "--small",
        action="store_true",
        help="try the Vulkan and WebGPU rows on any driver, with tiny tensors and no peers",
    )
    return parser.parse_args()


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from error


def chosen_rows(patterns: list[re.Pattern[str]], small: bool) -> Rows:
    works: dict[str, Callable[..., Result]] = {
        work.name: functools.partial(throughput.measure, work) for work in workloads.table(small)
    }
    works[compile_time.NAME] = compile_time.measure
    return {
        (work, target): measure
        for work, measure in works.items()
        for target in (PORTABLE_TARGETS if small else ["cuda", *PORTABLE_TARGETS])
        if all(pattern.search(f"{work} {target}") for pattern in patterns)
    }


def describe_peers() -> dict[str, object]:
    if not importlib.util.find_spec("torch"):
        sys.exit(f"error: the peers need PyTorch, which {sys.executable} lacks; try --small")
    import torch

    from benchmarks import cuda

    if not torch.cuda.is_available():
        sys.exit("error: the peers need an NVIDIA GPU, and PyTorch finds none; try --small")
    torch.manual_seed(0)
    return cuda.describe()


def run(options: argparse.Namespace) -> int:
    start = time.monotonic()
    rows = chosen_rows(options.only, options.small)
    if not rows:
        sys.exit("error: --only matches no row; try cast, quantize, gemv, compile or a target")
    records: list[dict[str, object]] = []
    setup = {
        "devices": "; ".join(f"{device.kind}: {device.name}" for device in lw.devices()),
        **({} if options.small else describe_peers()),
    }

    def save() -> None:
        try:
            if options.json:
                options.json.write_text(json.dumps({**setup, "rows": records}, indent=1))
        except OSError as error:
            sys.exit(f"error: --json cannot write {options.json}: {error.strerror}")

    save()
    print(*(f"{name}: {value}" for name, value in setup.items()), HEADING, sep="\n")
    for (work, target), measure in rows.items():
        try:
            result = measure(target, with_peer=not options.small)
            records.append(result.record())
            print(result, flush=True)
        except Exception as error:  # One row's failure, ours or a peer's, must not cost the rest.
            records.append({"work": work, "target": target, "error": traceback.format_exc()})
            print(f"{work:<36} {target:<7} FAILED {type(error).__name__}: {error}", flush=True)
        save()
    failed = sum("error" in record for record in records)
    missed = sum(record.get("met") is False for record in records)
    seconds = time.monotonic() - start
    print(f"{len(records)} rows in {seconds:.0f} s: {failed} failed, {missed} missed their goals")
    return int(failed > 0)


def main() -> int:
    options = parse_options()
    with tempfile.TemporaryDirectory() as empty:
        # Disk caches would answer the rows that time a compiler.
        os.environ.update(TRITON_CACHE_DIR=empty, CUDA_CACHE_DISABLE="1")
        # Inductor's pool of compiling processes would compete with the rows timed on the host.
        os.environ.update(TORCHINDUCTOR_COMPILE_THREADS="1")
        return run(options)


if __name__ == "__main__":
    sys.exit(main())
