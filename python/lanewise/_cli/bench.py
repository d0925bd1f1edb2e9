"""`lanewise bench`."""

import argparse
import functools
from typing import Any

import lanewise as lw
from lanewise import _core
from lanewise._cli import console
from lanewise._cli.source import Source

# With fewer operations for each byte, no device is short of arithmetic.
LEAST_INTENSITY = 8


def add_to(commands: console.Commands) -> None:
    examples = [
        "kernels.py:gemv --set n=4096",
        "kernels.py:gemv --set n=4096 --target cuda --target vulkan --untuned",
    ]
    parser = console.add_command(commands, "bench", run, examples)
    console.add_source(parser, "the best device")
    console.add_choices(parser)


def trial_of(output: lw.Tensor, device: str) -> _core.Trial:
    return _core.Trial(lw.build(output, _core.arguments_of(output), device, choices={}), {})


def bytes_of(trial: _core.Trial) -> int:
    return sum(size for _, size, _ in trial.arrays)


@functools.cache
def memory_ceiling(device: str) -> float:
    """Bytes in a second, of a copy or of a read, whichever is faster."""
    most = 16 << 20 if lw.Device(device).is_software else 512 << 20
    rows = min(most, lw.Target(device).limits["buffer_bytes"]) // (4 * 4096)
    X = lw.placeholder((rows, 4096), "uint32")
    k = lw.reduce_axis(4096)
    copy = lw.compute(X.shape, lambda i, j: X[i, j])
    read = lw.compute((rows,), lambda i: lw.sum(X[i, k], axis=k))
    trials = (trial_of(output, device) for output in (copy, read))
    return max(bytes_of(trial) / trial.time() for trial in trials)


@functools.cache
def arithmetic_ceiling(device: str, dtype: str) -> float:
    """Operations in a second, of a large product of that type."""
    size = 256 if lw.Device(device).is_software else 4096
    total = {"float64": "float64", "int8": "int32", "int32": "int32"}.get(dtype, "float32")
    A, B = (lw.placeholder((size, size), dtype, name) for name in "AB")
    k = lw.reduce_axis(size)

    def element(i: lw.Expr, j: lw.Expr) -> lw.Expr:
        return lw.sum(A[i, k].astype(total) * B[j, k].astype(total), axis=k)

    trial = trial_of(lw.compute((size, size), element), device)
    return trial.operations / trial.time()


def operand_type(trial: _core.Trial) -> str:
    """The widest type of the two inputs with the most elements. Others are scales or biases."""
    inputs = [(size / _core.bits_of(dtype), dtype) for dtype, size, plain in trial.arrays if plain]
    large = [dtype for _, dtype in sorted(inputs)[-2:]]
    if floats := [dtype for dtype in large if "int" not in dtype and dtype != "bool"]:
        return max(floats, key=_core.bits_of)
    return "int8" if all(_core.bits_of(dtype) <= 8 for dtype in large) else "int32"


def measure(source: Source, named: lw.Target | None, options: argparse.Namespace) -> dict[str, Any]:
    definition = source.define(named)
    inputs = source.complete_inputs(definition)
    with console.Progress(f"timing {source.name}") as progress:
        kernel = definition.build(named, console.choices_of(options))
        trial = _core.Trial(kernel, inputs)
        seconds, moved, operations = trial.time(), bytes_of(trial), trial.operations
        device = console.device_of(kernel.target)
        progress.text = f"measuring the ceilings of {device.label}"
        ceilings = {"memory": memory_ceiling(device.label)}
        shares = {"memory": moved / seconds / ceilings["memory"]}
        if operations > LEAST_INTENSITY * moved:
            ceilings["arithmetic"] = arithmetic_ceiling(device.label, operand_type(trial))
            shares["arithmetic"] = operations / seconds / ceilings["arithmetic"]
    bound = max(shares, key=shares.__getitem__)
    return {
        "target": kernel.target.name,
        "device": device.name,
        "choices": kernel.choices,
        "seconds": seconds,
        "bytes": moved,
        "operations": int(operations),
        "gb_per_second": moved / seconds / 1e9,
        "tera_ops_per_second": operations / seconds / 1e12,
        "bound": bound,
        "ceiling": ceilings[bound] / (1e9 if bound == "memory" else 1e12),
        "share": shares[bound],
    }


def cells_of(row: dict[str, Any]) -> list[str]:
    unit = "GB/s" if row["bound"] == "memory" else "TOP/s"
    return [
        row["target"],
        row["device"],
        console.duration(row["seconds"]),
        f"{row['gb_per_second']:.4g}",
        f"{row['tera_ops_per_second']:.4g}" if row["operations"] else "-",
        f"{row['share']:.0%} of {row['ceiling']:.4g} {unit}",
    ]


def run(options: argparse.Namespace) -> int:
    """Time a kernel, and compare it with what the device can do.

    Each argument's bytes count once. The ceiling is measured in the same run: a large copy or read,
    or a large matrix product of the operands' type, whichever the kernel comes nearer to.
    """
    source = Source(options.source, options.set)
    rows = [measure(source, target, options) for target in console.targets_of(options)]
    heading = ["target", "device", "time", "GB/s", "TOP/s", "ceiling"]
    console.finish(options, rows, console.columns([heading, *map(cells_of, rows)]))
    return 0
