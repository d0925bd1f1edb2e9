"""What the benchmark commands share: their options, and printing and saving rows as they come."""

import argparse
import importlib.util
import json
import re
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import lanewise as lw
from benchmarks.results import Result, heading

# The work, the target, and what measures them.
Row = tuple[str, str, Callable[[], Result]]


def parse_options(command: str, description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=command, description=description)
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
        help="try the rows on any Vulkan and WebGPU drivers, with tiny tensors and no peers",
    )
    return parser.parse_args()


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from error


def is_chosen(work: str, target: str, options: argparse.Namespace) -> bool:
    return all(pattern.search(f"{work} {target}") for pattern in options.only)


def describe_devices(with_peers: bool) -> dict[str, object]:
    """Also gets PyTorch ready, or exits if the peers cannot run."""
    setup: dict[str, object] = {
        "devices": "; ".join(f"{device.kind}: {device.name}" for device in lw.devices())
    }
    if not with_peers:
        return setup
    if not importlib.util.find_spec("torch"):
        sys.exit(f"error: the peers need PyTorch, which {sys.executable} lacks; try --small")
    import torch

    if not torch.cuda.is_available():
        sys.exit("error: the peers need an NVIDIA GPU, and PyTorch finds none; try --small")
    torch.manual_seed(0)
    return {**setup, "torch": f"{torch.__version__} on {torch.cuda.get_device_name()}"}


def run(
    rows: list[Row], describe: Callable[[], dict[str, object]], unit: str, file: Path | None
) -> int:
    """Returns the exit status."""
    start = time.monotonic()
    setup = describe()
    records: list[dict[str, object]] = []

    def save() -> None:
        try:
            if file:
                file.write_text(json.dumps({**setup, "rows": records}, indent=1))
        except OSError as error:
            sys.exit(f"error: --json cannot write {file}: {error.strerror}")

    save()
    print(*(f"{name}: {value}" for name, value in setup.items()), heading(unit), sep="\n")
    for work, target, measure in rows:
        try:
            result = measure()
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
