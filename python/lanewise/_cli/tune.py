"""`lanewise tune`."""

import argparse
from typing import Any

import lanewise as lw
from lanewise._cli import console
from lanewise._cli.source import Source


def add_to(commands: console.Commands) -> None:
    examples = [
        "kernels.py:gemv --set n=4096",
        "kernels.py:gemv --set n=4096 --target vulkan --target webgpu --seconds 120",
    ]
    parser = console.add_command(commands, "tune", run, examples)
    console.add_source(parser, "the best device")
    parser.add_argument(
        "--seconds", type=float, default=30, help="the budget for each target; by default, 30"
    )


def tune(source: Source, named: lw.Target | None, seconds: float) -> dict[str, Any]:
    definition = source.define(named)
    target, inputs = definition.target(named), source.complete_inputs(definition)
    title = f"tuning {source.name} for {target.name}"
    with console.Progress(title) as progress:

        def update(state: lw.Tuning) -> None:
            best, default = map(console.duration, (state.seconds, state.default_seconds))
            progress.text = f"{title}: {state.tried} tried, {best} from {default}"

        tuning = lw.tune(definition.what, definition.arguments, target, inputs, seconds, update)
    fields = ("choices", "seconds", "default_seconds", "tried", "rejected", "record")
    found = {"target": target.name, "device": console.device_of(target).name}
    return found | {name: getattr(tuning, name) for name in fields}


def paragraph(row: dict[str, Any]) -> str:
    best, default = map(console.duration, (row["seconds"], row["default_seconds"]))
    if not row["tried"]:
        outcome = f"{default}; nothing to choose, or no time to try it"
    elif row["seconds"] < row["default_seconds"]:
        outcome = f"{best} from {default}, {row['default_seconds'] / row['seconds']:.2f}x as fast"
    else:
        outcome = f"{default}; the default stays"
    details = [
        row["choices"] and console.pairs(row["choices"]),
        *(f"rejected {line}" for line in row["rejected"]),
        row["record"] and f"{row['tried']} candidates tried; recorded in {row['record']}",
    ]
    return "\n  ".join([f"{row['target']} ({row['device']}): {outcome}", *filter(None, details)])


def run(options: argparse.Namespace) -> int:
    """Find a faster schedule on the device, and record it for later builds.

    Each candidate's outputs are compared with the default's. The default stays unless it is beaten.
    """
    source = Source(options.source, options.set)
    rows = [tune(source, target, options.seconds) for target in console.targets_of(options)]
    console.finish(options, rows, "\n".join(map(paragraph, rows)))
    return 0
