"""`lanewise build` and `lanewise show`."""

import argparse
from collections.abc import Callable
from pathlib import Path

import lanewise as lw
from lanewise import _core
from lanewise._cli import console
from lanewise._cli.source import Source, refuse_unknown


def list_choices(kernel: lw.Kernel) -> str:
    rows = [
        [name, str(kernel.choices[name]), ", ".join(map(str, values))]
        for name, values in kernel.alternatives.items()
    ]
    return console.columns([["choice", "value", "on offer"], *rows])


LEVELS: dict[str, Callable[[lw.Kernel], str]] = {
    "schedule": lambda kernel: str(_core.recipe_of(kernel)[0]),
    "choices": list_choices,
    "tiles": lambda kernel: kernel.ir("tiles"),
    "threads": lambda kernel: kernel.ir("threads"),
    "legal": lambda kernel: kernel.ir("legal"),
    "code": lambda kernel: kernel.source,
    "report": lambda kernel: kernel.report(),
}


def add_to(commands: console.Commands) -> None:
    examples = [
        "kernels.py:gemv -o bundle",
        "kernels.py:gemv kernels.py:norm --target cuda:sm_90a --target webgpu:baseline -o bundle",
    ]
    parser = console.add_command(commands, "build", build, examples)
    console.add_source(parser, "the best device", count="+")
    console.add_choices(parser)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FOLDER", help="by default, NAME-bundle"
    )

    examples = [
        "kernels.py:gemv",
        "kernels.py:gemv code --target cuda:sm_90a > gemv.cu",
        "kernels.py:gemv tiles threads --set rows=64",
    ]
    parser = console.add_command(commands, "show", show, examples)
    console.add_source(parser, "the best device")
    console.add_choices(parser)
    parser.add_argument(
        "levels",
        nargs="*",
        type=level,
        metavar="LEVEL",
        help=f"{', '.join(LEVELS)} or all; by default, report",
    )


def level(text: str) -> str:
    if text not in (*LEVELS, "all"):
        raise argparse.ArgumentTypeError(f"{text!r} is none of {', '.join(LEVELS)} and all")
    return text


def argument_names(kernel: lw.Kernel) -> list[str]:
    arguments = _core.recipe_of(kernel)[1]
    return [each.name if isinstance(each, lw.Tensor) else repr(each) for each in arguments]


def build_all(sources: list[Source], options: argparse.Namespace) -> dict[str, list[lw.Kernel]]:
    targets = console.targets_of(options)
    known = [source.known_names(source.define(targets[0])) for source in sources]
    refuse_unknown(dict(options.set), set().union(*known))
    for name in dict(options.set).keys() - {name for each in sources for name in each.parameters}:
        raise lw.ArgumentError(f"--set {name}: that is given at each call, and changes no code.")
    kernels: dict[str, list[lw.Kernel]] = {}
    for source in sources:
        if source.name in kernels:
            raise lw.ArgumentError(f"Two kernels are called {source.name}. Rename one.")
        with console.Progress(f"building {source.name}"):
            kernels[source.name] = [
                source.define(target).build(target, console.choices_of(options))
                for target in targets
            ]
    return kernels


def build(options: argparse.Namespace) -> int:
    """Write a bundle of kernels, each built for each target.

    It replaces a bundle that the folder holds, and never any other file.
    """
    kernels = build_all([Source(text, options.set) for text in options.source], options)
    folder = options.output or Path(f"{next(iter(kernels))}-bundle")
    with console.Progress(f"writing {folder}"):
        lw.export(folder, kernels)
    result = {
        name: {
            "arguments": argument_names(builds[0]),
            "targets": [each.target.name for each in builds],
        }
        for name, builds in kernels.items()
    }
    lines = [
        f"{name}({', '.join(each['arguments'])}) for {', '.join(each['targets'])}"
        for name, each in result.items()
    ]
    text = "\n".join([*lines, f"wrote {folder}"])
    console.finish(options, {"folder": str(folder), "kernels": result}, text)
    return 0


def show(options: argparse.Namespace) -> int:
    """Print a kernel's report, its code, or its program at any level."""
    levels = list(LEVELS) if "all" in options.levels else options.levels or ["report"]
    (kernels,) = build_all([Source(options.source, options.set)], options).values()
    result = [
        {"target": kernel.target.name} | {level: LEVELS[level](kernel) for level in levels}
        for kernel in kernels
    ]
    sections = [
        (f"{level} for {each['target']}", each[level]) for each in result for level in levels
    ]
    titled = "\n".join(f"=== {title} ===\n{text.rstrip()}\n" for title, text in sections)
    console.finish(options, result, titled if len(sections) > 1 else sections[0][1])
    return 0
