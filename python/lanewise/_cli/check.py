"""`lanewise check`."""

import argparse
import math
from typing import Any

import lanewise as lw
from lanewise import _core
from lanewise._cli import console
from lanewise._cli.source import Definition, Source, open_symbols

# Open extents take each of these in turn: one leaves a tail, and one keeps every vector aligned.
EXTENTS = (67, 128)
WITHOUT_A_DEVICE = ("cuda:sm_90a", "vulkan:baseline", "webgpu:baseline")
# What the interpreter does in some minutes.
MOST_STEPS = 5e10


def add_to(commands: console.Commands) -> None:
    examples = [
        "kernels.py:gemv",
        "kernels.py:gemv --set n=1000 --set X=x.npy",
        "kernels.py:gemv --target cuda:sm_80 --simulate",
    ]
    parser = console.add_command(commands, "check", run, examples)
    console.add_source(parser, "every device")
    console.add_choices(parser)
    parser.add_argument(
        "--simulate",
        action="store_true",
        help="run the code in the interpreter, which also finds races and stray accesses",
    )


def default_targets(source: Source) -> list[lw.Target | None]:
    """None stands for a kernel that the file built, which is checked as it is."""
    targets = [lw.Target(each) for each in lw.devices() or WITHOUT_A_DEVICE]
    built = None if "target" in source.parameters else source.define(None).kernel
    if built is None or built.target.kind == "reference":
        return list(targets)
    return [None, *(target for target in targets if target.name != built.target.name)]


def input_sets(source: Source, definition: Definition) -> list[dict[str, Any]]:
    inputs = source.inputs(definition)
    missing = open_symbols(definition, inputs)
    return [
        inputs
        | {name: math.ceil(extent / step) * step if step else 1 for name, step in missing.items()}
        for extent in (EXTENTS if any(missing.values()) else EXTENTS[:1])
    ]


def prepare(definition: Definition, inputs: dict[str, Any]) -> _core.Trial:
    trial = _core.Trial(definition.interpreted(), inputs)
    if trial.steps > MOST_STEPS:
        raise lw.ArgumentError(
            f"The interpreter would need {trial.steps:.0e} steps for this, and `check` allows "
            f"{MOST_STEPS:.0e}. Check the kernel at smaller sizes."
        )
    return trial


def judge(trial: _core.Trial, kernel: lw.Kernel, simulate: bool) -> dict[str, str]:
    try:
        is_identical, fault = trial.check(kernel, simulate)
    except lw.SimulationError as error:
        is_identical, fault = False, str(error)
    if fault:
        return {"status": "failed", "detail": fault}
    return {"status": "passed", "detail": "the same bits" if is_identical else "within rounding"}


def check_target(
    source: Source,
    named: lw.Target | None,
    options: argparse.Namespace,
    trials: dict[tuple[int, int], _core.Trial],
) -> list[dict[str, Any]]:
    """`trials` keeps the interpreter's results for the next target."""
    definition = source.define(named)
    target = definition.target(named)
    simulate = options.simulate or bool(_core.why_missing(target.kind))
    device = "simulated" if simulate else console.device_of(target).name
    row = {"target": target.name, "device": device, "values": {}}
    sets, rows = input_sets(source, definition), []
    for position, inputs in enumerate(sets):
        if (id(definition), position) not in trials:
            trials[id(definition), position] = prepare(definition, inputs)
    try:
        kernel = definition.build(named, console.choices_of(options))
        for position, inputs in enumerate(sets):
            numbers = {name: x for name, x in inputs.items() if isinstance(x, int | float)}
            verdict = judge(trials[id(definition), position], kernel, simulate)
            rows.append(row | {"values": numbers} | verdict)
    except (lw.TargetError, lw.ScheduleError) as error:
        rows.append(row | {"status": "refused", "detail": str(error)})
    return rows


def run(options: argparse.Namespace) -> int:
    """Compare a kernel's outputs on every device with the interpreter's.

    Inputs are random, unless they are set. Extents that are not set take two values in turn, and
    scalars are 1. A target with no device here is simulated. Exits with 1 if an output is wrong.
    """
    source = Source(options.source, options.set)
    trials: dict[tuple[int, int], _core.Trial] = {}
    rows = []
    for target in console.targets_of(options) if options.target else default_targets(source):
        with console.Progress(
            f"checking {source.name} on {source.define(target).target(target).name}"
        ):
            rows += check_target(source, target, options, trials)
    cells = [
        [
            row["target"],
            row["device"],
            console.pairs(row["values"]),
            f"{'FAILED' if row['status'] == 'failed' else row['status']}: {row['detail']}",
        ]
        for row in rows
    ]
    console.finish(options, rows, console.columns(cells))
    statuses = {row["status"] for row in rows}
    if "failed" in statuses:
        return 1
    return 2 if "passed" not in statuses or (options.target and "refused" in statuses) else 0
