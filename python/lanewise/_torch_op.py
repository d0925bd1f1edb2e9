"""Kernels as PyTorch's custom operators."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lanewise import _core
from lanewise._core import ArgumentError, Array, Kernel
from lanewise._signature import (
    ON_INTEGERS,
    Access,
    Kind,
    Parameter,
    count_required,
    parameters_of,
    shapes_left_off,
)
from lanewise._torch import NARROW_INTEGERS, adapter

NAME = re.compile(r"[A-Za-z_]\w*::[A-Za-z_]\w*", re.ASCII)


def register_operator(kernel: Kernel, name: str, weights: Sequence[object]) -> Any:
    if not NAME.fullmatch(name):
        raise ArgumentError(f'torch_op: {name!r} is no operator\'s name. Write "library::name".')
    torch = sys.modules.get("torch")
    if torch is None:
        raise ArgumentError("torch_op: PyTorch has not been imported. Import torch first.")
    operator = Operator(kernel, _core.weights_by_slot(kernel, tuple(weights)), torch)
    try:
        registered = torch.library.custom_op(
            name, operator.run, mutates_args=operator.mutated(), schema=operator.schema()
        )
    except (RuntimeError, ValueError) as error:
        raise ArgumentError(f"torch_op: PyTorch refuses {name}: {error}") from error
    registered.register_fake(operator.fake)
    return registered


class Operator:
    """Takes what a call must pass but for the `weights`, which it holds, and returns the rest."""

    def __init__(self, kernel: Kernel, weights: dict[int, Array], torch: Any) -> None:
        self._kernel = kernel
        self._weights = weights
        self._torch = adapter(torch)
        self._bytes = torch.uint8
        self._operations = {**ON_INTEGERS, Kind.MIN: torch.sym_min, Kind.MAX: torch.sym_max}
        self._parameters = parameters_of(kernel)
        required = count_required(self._parameters)
        self._taken = [self._parameters[slot] for slot in range(required) if slot not in weights]
        self._returned = self._parameters[required:]
        self._is_plain_call = not weights and not any(map(is_packed, self._parameters))
        tensors = [position for position, taken in enumerate(self._taken) if not taken.is_scalar]
        if not tensors:
            raise ArgumentError(
                "torch_op: PyTorch finds an operator's device from a tensor, and this one would "
                "take none. Give the kernel an input."
            )
        self._first = tensors[0]

    def mutated(self) -> list[str]:
        return [f"arg{position}" for position, taken in enumerate(self._taken) if is_written(taken)]

    def schema(self) -> str:
        taken = ", ".join(f"{schema_type(each, i)} arg{i}" for i, each in enumerate(self._taken))
        returned = ", ".join(["Tensor"] * len(self._returned))
        return f"({taken}) -> " + (returned if len(self._returned) == 1 else f"({returned})")

    def fake(self, *given: Any) -> Any:
        return as_result(self._allocate(given))

    def run(self, *given: Any) -> Any:
        if self._is_plain_call:
            return self._kernel(*given)
        outputs = self._allocate(given)
        first = given[self._first]
        _core.call_on_stream(
            self._kernel,
            self._torch.current_stream(first.device.index) if first.is_cuda else 0,
            self._among(map(self._borrow, self._taken, given), self._weights),
            tuple(map(self._borrow, self._returned, outputs)),
        )
        return as_result(outputs)

    def _among(self, taken: Iterator[Any], held: Mapping[int, Any]) -> tuple[Any, ...]:
        slots = range(len(self._taken) + len(held))
        return tuple(held[slot] if slot in held else next(taken) for slot in slots)

    def _borrow(self, parameter: Parameter, x: Any) -> Any:
        if parameter.is_scalar:
            return x
        if not (is_written(parameter) or x.is_contiguous()):
            x = self._torch.dense_copy(x, parameter.name)
        array = _core.wrap_capsule(self._torch.to_dlpack(x), f"The argument {parameter.name}")
        if parameter.bits < 8 and (is_packed(parameter) or array.dtype == parameter.dtype):
            return array.view(parameter.dtype, self._form(parameter, x))
        return array

    def _form(self, parameter: Parameter, x: Any) -> Any:
        """A scalar's value, or a tensor's shape in the kernel's elements."""
        if parameter.is_scalar:
            return x
        if is_packed(parameter) and (x.dtype != self._bytes or x.ndim == 0):
            raise ArgumentError(
                f"The argument {parameter.name} is {parameter.dtype}, so an operator takes it as "
                f"torch.uint8, packed along its last axis. It got {x.dtype} of shape {x.shape}."
            )
        if parameter.bits >= 8 or x.ndim == 0:
            return tuple(x.shape)
        return (*x.shape[:-1], x.shape[-1] * 8 // parameter.bits)

    def _allocate(self, given: Sequence[Any]) -> list[Any]:
        held = {slot: array.shape for slot, array in self._weights.items()}
        forms = self._among(map(self._form, self._taken, given), held)
        shapes = shapes_left_off(self._parameters, forms, self._operations)
        return [
            self._torch.allocate(given[self._first], output.name, *as_held(output, shape))
            for output, shape in zip(self._returned, shapes, strict=True)
        ]


def is_written(parameter: Parameter) -> bool:
    return parameter.access not in (Access.SCALAR, Access.READ)


def is_packed(parameter: Parameter) -> bool:
    return parameter.dtype in NARROW_INTEGERS and not parameter.is_scalar


def schema_type(parameter: Parameter, position: int) -> str:
    if not parameter.is_scalar:
        return f"Tensor(a{position}!)" if is_written(parameter) else "Tensor"
    if parameter.dtype == "bool":
        return "bool"
    return "SymInt" if re.fullmatch(r"u?int\d+", parameter.dtype) else "float"


def as_held(output: Parameter, shape: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    if not is_packed(output):
        return output.dtype, shape
    in_byte = 8 // output.bits
    if not shape or shape[-1] % in_byte != 0:
        raise ArgumentError(
            f"The rows of the output {output.name}, of {output.dtype} with shape {shape}, do not "
            f"fill whole bytes. Make its last extent a multiple of {in_byte}."
        )
    return "uint8", (*shape[:-1], shape[-1] // in_byte)


def as_result(outputs: Sequence[Any]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs) or None
