"""Calls on JAX's arrays.

JAX shows its stream only to a part of a compiled program, so a call becomes one. JAX then owns the
outputs and orders the reuse of all memory, and the same call works inside `jax.jit`.
"""

import functools
import sys
from collections.abc import Sequence
from typing import Any

from lanewise import _core
from lanewise._core import ArgumentError, Array, DefinitionError, DeviceError, Kernel
from lanewise._host import numpy_dtype
from lanewise._signature import parameters_of, shapes_left_off

# What is fixed in a program, with its text: -0.0 equals 0.0, and they must not share one.
Constant = tuple[str, Any]


def is_jax(x: object) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(x, jax.Array)


def is_traced(x: object) -> bool:
    return is_jax(x) and isinstance(x, sys.modules["jax"].core.Tracer)


def held_type(dtype: str, what: str) -> object:
    kind = numpy_dtype(dtype)
    if kind.name != dtype or _core.bits_of(dtype) < 8:
        raise ArgumentError(f"{what} is {dtype}, which JAX cannot share. Pass an lw.Array for it.")
    if sys.modules["jax"].dtypes.canonicalize_dtype(kind) != kind:
        raise ArgumentError(f"{what} is {dtype}, which JAX would narrow. Set jax_enable_x64.")
    return kind


def copy_to_jax(output: Array) -> Any:
    """JAX may drop borrowed memory while work on it is still queued, so it gets a copy."""
    held_type(output.dtype, "An output")
    return sys.modules["jax"].numpy.from_dlpack(output).copy().block_until_ready()


def call_in_jax(kernel: Kernel, given: Sequence[Any]) -> Any:
    constants = tuple(None if is_jax(x) else (repr(x), x) for x in given)
    call = lanewise_kernel if any(map(is_traced, given)) else compiled_call()
    try:
        outputs = call(kernel, constants, *filter(is_jax, given))
    except sys.modules["jax"].errors.JaxRuntimeError as error:
        raise DeviceError(f"JAX could not run the kernel: {error}") from error
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def stand_in(x: Any) -> Array:
    """Inputs may overlap, so one address that is never read serves them all."""
    try:
        held_type(x.dtype.name, "An argument")
    except DefinitionError:
        raise ArgumentError(
            f"An argument is {x.dtype.name}, a type that Lanewise lacks. Convert it first."
        ) from None
    return _core.wrap_host(1, x.dtype.name, x.shape, None)


@functools.cache
def compiled_call() -> Any:
    return sys.modules["jax"].jit(lanewise_kernel, static_argnums=(0, 1))


def lanewise_kernel(kernel: Kernel, constants: Sequence[Constant | None], *arrays: Any) -> Any:
    """JAX traces this once for each kernel, set of shapes and value of the scalars."""
    from jax import ShapeDtypeStruct
    from jax.experimental.buffer_callback import buffer_callback

    def with_constants(tensors: Sequence[object]) -> tuple[Any, ...]:
        rest = iter(tensors)
        return tuple(constant[1] if constant else next(rest) for constant in constants)

    def borrow(buffer: Any) -> Array:
        return _core.wrap_capsule(buffer.__dlpack__(), "An array of JAX's")

    def launch(context: Any, outputs: Sequence[Any], *inputs: Any) -> None:
        borrowed = [borrow(buffer) for buffer in inputs]
        stream = context.stream if borrowed[0].device.kind == "cuda" else 0
        _core.call_on_stream(kernel, stream, with_constants(borrowed), tuple(map(borrow, outputs)))

    parameters = parameters_of(kernel)
    stand_ins = with_constants([stand_in(x) for x in arrays])
    _core.check_call(kernel, stand_ins)
    shapes = shapes_left_off(
        parameters, [x.shape if isinstance(x, Array) else x for x in stand_ins]
    )
    results = [
        ShapeDtypeStruct(shape, held_type(output.dtype, f"The output {output.name}"))
        for output, shape in zip(parameters[len(constants) :], shapes, strict=True)
    ]
    return buffer_callback(launch, results, vmap_method="sequential")(*arrays)
