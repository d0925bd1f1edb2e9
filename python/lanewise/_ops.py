"""Takes any kind of array to the kernels of src/ops. Importing this does not import NumPy."""

from typing import Any

from lanewise import _core
from lanewise._core import ArgumentError, Array, Device, Quantized, Target

DLPACK_CUDA = 2


def matmul(a: Any, b: Any, out_dtype: object = None) -> Any:
    """`a @ b` by NumPy's rules for shapes, as an array of `a`'s kind.

    Integers accumulate in int32 and floats in float32, or in 64 bits if an operand has them. The
    result has that type unless `out_dtype` is given.
    """
    left, first = describe(a, "matmul: a")
    right, second = describe(b, "matmul: b")
    kernel, of_left, of_right, shape = _core.prepare_matmul(first, second, out_dtype)
    return reshaped(kernel(reshaped(left, of_left), reshaped(right, of_right)), shape)


def linear(x: Any, w: Quantized, activations: object = None) -> Any:
    """`x @ w.T`, accumulated in float32 on `w`'s device, as an array of `x`'s kind and type.

    With `activations="int8"`, each 32 elements of `x` are first rounded to int8 and a scale.
    """
    require_array(x, "linear: x")
    products, of_x, shape = _core.prepare_linear(x.dtype, tuple(x.shape), w, activations)
    if len(products) == 1:
        kernel, weights = products[0]
        return reshaped(kernel(reshaped(x, of_x), weights), shape)
    from lanewise._interop import adopt, as_array

    y = _core.linear(as_array(x, "linear: x"), w, activations)
    return y if isinstance(x, Array) else adopt(y, x)


def dequantize(w: Quantized) -> Array:
    """The decoded weights, as float32 on their device."""
    return _core.dequantize(w)


def quantize(x: Any, format: str, device: Target | Device | str | None = None) -> Quantized:
    """`x` in a format that has an encoder: on `device`, or else where `x` is or on the best one."""
    import numpy as np

    from lanewise._interop import as_array

    if isinstance(x, np.ndarray) and x.dtype == np.float64:
        x = x.astype(np.float32)  # Encoders start from float32, and not every device has float64.
    return _core.quantize(as_array(x, "quantize: x"), format, device)


def require_array(x: Any, what: str) -> None:
    needed = ("__dlpack_device__", "dtype", "reshape")
    if not isinstance(x, Array) and not all(hasattr(x, name) for name in needed):
        raise ArgumentError(
            f"{what} must be an array (NumPy's, PyTorch's or an lw.Array), not "
            f"{type(x).__name__}. lw.array and lw.from_dlpack make one."
        )


def describe(x: Any, what: str) -> tuple[Any, tuple[object, ...]]:
    """`x` in the order of its memory; and its type, shape, device and if it is transposed."""
    if isinstance(x, Array):
        return x, (x.dtype, x.shape, x.device, False)
    require_array(x, what)
    try:
        kind, index = x.__dlpack_device__()
    except (BufferError, RuntimeError, ValueError) as error:
        raise ArgumentError(f"{what} cannot be shared by DLPack: {error}") from error
    turned = x.ndim > 1 and not is_dense(x) and is_dense(x.swapaxes(-1, -2))
    device = f"cuda:{index}" if kind == DLPACK_CUDA else "reference"
    return x.swapaxes(-1, -2) if turned else x, (x.dtype, tuple(x.shape), device, turned)


def is_dense(x: Any) -> bool:
    if hasattr(x, "is_contiguous"):
        return bool(x.is_contiguous())
    return not hasattr(x, "flags") or bool(x.flags.c_contiguous)


def reshaped(x: Any, shape: tuple[int, ...]) -> Any:
    if x.shape == shape:
        return x
    return x.view(x.dtype, shape) if isinstance(x, Array) else x.reshape(shape)
