"""Finds what `file.py:name` stands for, and builds it."""

import argparse
import ast
import contextlib
import functools
import inspect
import io
import runpy
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import lanewise as lw
from lanewise import _core
from lanewise._host import numpy_dtype

SHAPES = (
    "a kernel, a tensor, a list of tensors, a schedule, (one of those three, arguments), or a "
    "function that returns any of these"
)
MODULE = "__kernels__"


def setting(text: str) -> tuple[str, Any]:
    """NAME=VALUE, where the value is a Python literal or else text."""
    name, equals, value = text.partition("=")
    if not name or not equals or not value:
        raise argparse.ArgumentTypeError(f"write NAME=VALUE, not {text!r}")
    try:
        return name, ast.literal_eval(value)
    except (SyntaxError, TypeError, ValueError):
        return name, float(value) if value in ("inf", "-inf", "nan") else value


@contextlib.contextmanager
def users_code(path: Path) -> Iterator[None]:
    """What it prints stays out of the results, and a failure shows only its own frames."""
    arguments, sys.argv = sys.argv, [str(path)]
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except SystemExit:
        raise lw.ArgumentError(
            f'{path} exits when it is run. Put its script under `if __name__ == "__main__":`.'
        ) from None
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") != MODULE:
            frames = frames.tb_next
        text = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
        raise lw.ArgumentError(f"{path} failed:\n{text}") from None
    finally:
        sys.argv = arguments


@functools.cache
def names_in(path: Path) -> dict[str, Any]:
    """Runs the file as an import would. It may import its neighbours."""
    if not path.is_file():
        raise lw.ArgumentError(f"There is no file {path}. Name a kernel as file.py:name.")
    root = path.resolve().parent
    packages: list[str] = []
    sys.path.insert(0, str(root))
    while (root / "__init__.py").is_file():
        packages.insert(0, root.name)
        root = root.parent
    with users_code(path):
        if not packages:
            return runpy.run_path(str(path), run_name=MODULE)
        sys.path.insert(0, str(root))
        return runpy.run_module(".".join([*packages, path.stem]), run_name=MODULE)


def is_buildable(value: object) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(item, lw.Tensor) for item in value)
    return isinstance(value, lw.Tensor | lw.Schedule)


def is_definition(value: object) -> bool:
    """Whether it is (what, arguments), perhaps with a dict of inputs after them."""
    return (
        isinstance(value, list | tuple)
        and len(value) in (2, 3)
        and is_buildable(value[0])
        and isinstance(value[1], list | tuple)
        and all(isinstance(inputs, dict) for inputs in value[2:])
    )


def is_placeholder(tensor: lw.Tensor) -> bool:
    try:
        lw.Schedule(tensor)
    except lw.Error:
        return True
    return False


def offers(names: dict[str, Any]) -> str:
    def is_offer(value: Any) -> bool:
        if inspect.isfunction(value):
            return value.__module__ == MODULE
        if isinstance(value, lw.Tensor):
            return not is_placeholder(value)
        return isinstance(value, lw.Kernel) or is_buildable(value) or is_definition(value)

    found = [name for name, value in names.items() if name[0] != "_" and is_offer(value)]
    return f"It has: {', '.join(found)}." if found else f"Define in it {SHAPES}."


def is_same(a: lw.Target, b: lw.Target) -> bool:
    """A target keeps its name when it is adjusted."""
    return (a.name, a.features, a.limits) == (b.name, b.features, b.limits)


@dataclass
class Definition:
    what: Any
    arguments: list[Any]
    inputs: dict[str, Any] = field(default_factory=dict)
    # If the file built one.
    kernel: lw.Kernel | None = None

    def target(self, named: lw.Target | None) -> lw.Target:
        return named or (self.kernel.target if self.kernel else lw.Target())

    def build(self, named: lw.Target | None, choices: dict[str, int] | None = None) -> lw.Kernel:
        if self.kernel and choices is None and is_same(self.target(named), self.kernel.target):
            return self.kernel
        return lw.build(self.what, self.arguments, self.target(named), choices)

    def tensors(self) -> dict[str, lw.Tensor]:
        return {each.name: each for each in self.arguments if isinstance(each, lw.Tensor)}

    def interpreted(self) -> lw.Kernel:
        return lw.build(self.what, self.arguments, "reference")


class Source:
    """One `file.py:name`, with the values of `--set`."""

    def __init__(self, text: str, settings: list[tuple[str, Any]]) -> None:
        file, _, self.name = text.rpartition(":")
        if not file or Path(text).is_file():
            file, self.name = text, ""
        self.path, self.settings = Path(file), dict(settings)
        names = names_in(self.path)
        if not self.name:
            raise lw.ArgumentError(f"Name a kernel, as in {file}:name. {offers(names)}")
        if self.name not in names:
            raise lw.ArgumentError(f"{file} does not define {self.name}. {offers(names)}")
        self.value = names[self.name]
        self.is_function = callable(self.value) and (
            inspect.isfunction(inspect.unwrap(self.value))
            or isinstance(self.value, functools.partial)
        )
        found = inspect.signature(self.value).parameters if self.is_function else {}
        self.parameters = {
            name: each
            for name, each in found.items()
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        }
        self._definitions: dict[str | None, Definition] = {}

    def define(self, target: lw.Target | None) -> Definition:
        """The same object for all targets, unless a function asks for the target."""
        key = (target or lw.Target()).name if "target" in self.parameters else None
        if key not in self._definitions:
            value = self._call(target) if self.is_function else self.value
            self._definitions[key] = self._understand(value)
        return self._definitions[key]

    def known_names(self, definition: Definition) -> set[str]:
        symbols = {name for name, _ in _core.symbols_of(definition.interpreted())}
        return symbols | {*self.parameters, *definition.tensors()} - {"target"}

    def inputs(self, definition: Definition) -> dict[str, Any]:
        """The file's own, and those of `--set` that the function does not take."""
        refuse_unknown(self.settings, self.known_names(definition))
        inputs, tensors = dict(definition.inputs), definition.tensors()
        formats = _core.formats_of(definition.interpreted())
        for name, value in self.settings.items():
            if name in self.parameters:
                continue
            if name in formats:
                raise lw.ArgumentError(
                    f"--set {name}: weights in {formats[name]} cannot come from a file. Leave them "
                    f"random, or make {self.name} give (what, arguments, "
                    f'{{"{name}": lw.quantized(...)}}).'
                )
            inputs[name] = read_array(value, tensors[name]) if name in tensors else value
        return inputs

    def complete_inputs(self, definition: Definition) -> dict[str, Any]:
        inputs = self.inputs(definition)
        if missing := open_symbols(definition, inputs):
            flags = " ".join(f"--set {name}=VALUE" for name in missing)
            raise lw.ArgumentError(f"{self.name} needs typical values to run on. Add {flags}")
        return inputs

    def _call(self, target: lw.Target | None) -> Any:
        values = {name: value for name, value in self.settings.items() if name in self.parameters}
        if "target" in self.parameters:
            values["target"] = target or lw.Target()
        required = [name for name, each in self.parameters.items() if each.default is each.empty]
        if flags := [f"--set {name}=VALUE" for name in required if name not in values]:
            raise lw.ArgumentError(
                f"The function {self.name} has parameters. Add {' '.join(flags)}"
            )
        with users_code(self.path):
            return self.value(**values)

    def _understand(self, value: Any) -> Definition:
        if isinstance(value, lw.Kernel):
            return Definition(*_core.recipe_of(value), kernel=value)
        if is_buildable(value):
            return Definition(value, _core.arguments_of(value))
        if is_definition(value):
            return Definition(*value)
        subject = f"What {self.name} returns" if self.is_function else self.name
        found = "None" if value is None else f"of type {type(value).__name__}"
        raise lw.ArgumentError(f"{subject} is {found}. It must be {SHAPES}.")


def refuse_unknown(settings: dict[str, Any], known: set[str]) -> None:
    for name in settings.keys() - known:
        raise lw.ArgumentError(
            f"--set {name}: there is no parameter, extent, scalar or tensor of that name. There "
            f"are: {', '.join(sorted(known))}."
        )


def open_symbols(definition: Definition, inputs: dict[str, Any]) -> dict[str, int]:
    """The extents and scalars that `inputs` leave open. Each has its multiple, or 0 if a scalar."""
    given = [tensor for name, tensor in definition.tensors().items() if name in inputs]
    extents = {repr(extent) for tensor in given for extent in tensor.shape}
    return {
        name: multiple
        for name, multiple in _core.symbols_of(definition.interpreted())
        if name not in inputs and name not in extents
    }


def read_array(file: object, tensor: lw.Tensor) -> Any:
    try:
        # NumPy cannot read what it writes for float8_e5m2.
        data = Path(str(file)).read_bytes().replace(b"{'descr': '<f1'", b"{'descr': '|V1'", 1)
        values = np.lib.format.read_array(io.BytesIO(data))
    except (OSError, ValueError) as error:
        raise lw.ArgumentError(
            f"--set {tensor.name}: a tensor takes a file from numpy.save, not {file}: {error}"
        ) from None
    # Those files hold the types of ml_dtypes as plain bytes.
    dtype = numpy_dtype(_core.empty(0, tensor.dtype, "reference").dtype)
    is_raw = values.dtype.kind == "V" and values.itemsize == dtype.itemsize
    return values.view(dtype) if is_raw else values
