"""Options that the commands share, and their output: results on stdout, progress on stderr."""

import argparse
import json
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, Self

import lanewise as lw
from lanewise._cli.source import setting

Commands = Any  # What add_subparsers returns has no public name.
# How often a terminal's line is rewritten, and a log gets a new one.
TERMINAL_SECONDS, LOG_SECONDS = 0.5, 5


def add_command(
    commands: Commands, name: str, run: Callable[[argparse.Namespace], int], examples: Sequence[str]
) -> argparse.ArgumentParser:
    """`run`'s docstring is the help."""
    summary, _, details = (run.__doc__ or "").partition("\n")
    parser: argparse.ArgumentParser = commands.add_parser(
        name,
        help=summary[:1].lower() + summary[1:-1],
        description=summary + details.replace("\n    ", "\n").replace("\n", "\n\n", 1).rstrip(),
        epilog="examples:" + "".join(f"\n  lanewise {name} {each}" for each in examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(run=run)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def add_source(parser: argparse.ArgumentParser, targets: str, count: str | None = None) -> None:
    """`targets` says what they are by default."""
    parser.add_argument(
        "source",
        nargs=count,
        metavar="FILE.py:NAME",
        help="a kernel, a tensor or schedule (alone, or in a pair with its arguments), or a "
        "function that returns one",
    )
    parser.add_argument(
        "--target",
        action="append",
        default=[],
        help=f"such as cuda, vulkan:1 or webgpu:baseline; by default, {targets}; may be repeated",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=setting,
        metavar="NAME=VALUE",
        help="a parameter of the function, an extent, a scalar, or a .npy file for a tensor",
    )


def add_choices(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--untuned", action="store_true", help="ignore the tuner's records")
    parser.add_argument(
        "--choose",
        action="append",
        default=[],
        type=setting,
        metavar="CHOICE=NUMBER",
        help="the same, and force one of the choices that `lanewise show ... choices` lists",
    )


def choices_of(options: argparse.Namespace) -> dict[str, int] | None:
    return dict(options.choose) if options.choose or options.untuned else None


def targets_of(options: argparse.Namespace) -> list[lw.Target | None]:
    """None stands for the default."""
    return [lw.Target(name) for name in dict.fromkeys(options.target)] or [None]


def device_of(target: lw.Target) -> lw.Device:
    return target.device or lw.Device(target.kind)


def finish(options: argparse.Namespace, result: object, text: str) -> None:
    print(json.dumps(result, indent=2) if options.json else text.rstrip("\n"))


def columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def pairs(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in values.items())


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} us" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"


class Progress:
    """Shows `text` and the time so far, once the work takes long."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._done.set()
        self._thread.join()

    def _show(self) -> None:
        start, is_terminal = time.monotonic(), sys.stderr.isatty()
        erase, end = ("\r\033[K", "") if is_terminal else ("", "\n")
        while not self._done.wait(TERMINAL_SECONDS if is_terminal else LOG_SECONDS):
            line = f"{erase}{self.text} ({time.monotonic() - start:.0f} s)"
            print(line, end=end, file=sys.stderr, flush=True)
        print(erase, end="", file=sys.stderr, flush=True)
