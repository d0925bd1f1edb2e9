"""Takes any kind of array to the kernels of src/ops."""

from typing import Any

from lanewise import _core
from lanewise._core import ArgumentError, Array
from lanewise._torch import torch_for

DLPACK_CUDA = 2


def matmul(a: Any, b: Any, out_dtype: object = None) -> Any:
    """`a @ b` by NumPy's rules for shapes, as an array of `a`'s kind.

    Integers accumulate in int32 and floats in float32, or in 64 bits if an operand has them. The
    result has that type unless `out_dtype` is given.
    """
    left, first = describe(a, "a")
    right, second = describe(b, "b")
    kernel, of_left, of_right, shape = _core.prepare_matmul(first, second, out_dtype)
    return reshaped(kernel(reshaped(left, of_left), reshaped(right, of_right)), shape)


def describe(x: Any, name: str) -> tuple[Any, tuple[object, ...]]:
    """`x` in the order of its memory; and its type, shape, device and if it is transposed."""
    if isinstance(x, Array):
        return x, (x.dtype, x.shape, x.device, False)
    if not all(hasattr(x, needed) for needed in ("__dlpack_device__", "dtype", "reshape")):
        raise ArgumentError(
            f"matmul: {name} must be an array (NumPy's, PyTorch's or an lw.Array), not "
            f"{type(x).__name__}. lw.array and lw.from_dlpack make one."
        )
    try:
        kind, index = x.__dlpack_device__()
    except (BufferError, RuntimeError, ValueError) as error:
        raise ArgumentError(f"matmul: {name} cannot be shared by DLPack: {error}") from error
    turned = x.ndim > 1 and not is_dense(x) and is_dense(x.swapaxes(-1, -2))
    device = f"cuda:{index}" if kind == DLPACK_CUDA else "reference"
    return x.swapaxes(-1, -2) if turned else x, (x.dtype, tuple(x.shape), device, turned)


def is_dense(x: Any) -> bool:
    if torch_for(x.__class__):
        return bool(x.is_contiguous())
    return not hasattr(x, "flags") or bool(x.flags.c_contiguous)


def reshaped(x: Any, shape: tuple[int, ...]) -> Any:
    if x.shape == shape:
        return x
    return x.view(x.dtype, shape) if isinstance(x, Array) else x.reshape(shape)
