"""What a call needs from CuPy. Lanewise never imports it: it only meets its arrays."""

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

from lanewise._core import ArgumentError, DeviceError
from lanewise._host import Memory, numpy_dtype

NO_ORDERING = -1


class CuPy:
    name = "CuPy"
    exchange_api: object = None

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self.to_dlpack: Callable[[Any], object] = operator.methodcaller(
            "__dlpack__", stream=NO_ORDERING
        )
        stream_on = cupy.cuda.get_current_stream
        self.current_stream: Callable[[int], int] = lambda index: stream_on(index).ptr

    def share(self, tensor: Any) -> object:
        return tensor.__dlpack__()

    def allocate(self, like: Any, name: str, dtype: str, shape: tuple[int, ...]) -> Any:
        kind = held_type(dtype)
        if kind is None:
            raise ArgumentError(
                f"The output {name} is {dtype}, which CuPy cannot hold. Pass an lw.Array for it: "
                "from lw.empty, or a view of an array of bytes from lw.from_dlpack."
            )
        try:
            with like.device:
                return self._cupy.empty(shape, kind)
        except MemoryError as error:
            raise DeviceError(f"CuPy cannot allocate the output {name}: {error}") from error

    def footprint(self, tensor: Any) -> Memory:
        return Memory(tensor.data.ptr, tensor.itemsize, tensor.shape, tensor.strides)

    def is_dense(self, tensor: Any) -> bool:
        return bool(tensor.flags.c_contiguous)

    def dense_copy(self, tensor: Any, what: str) -> Any:
        if self.is_dense(tensor):
            return tensor
        try:
            with tensor.device:
                dense = self._cupy.empty(tensor.shape, tensor.dtype)
        except MemoryError as error:
            raise DeviceError(f"CuPy cannot copy {what}: {error}") from error
        self.copy(tensor, dense)
        return dense

    def copy(self, source: Any, destination: Any) -> None:
        with destination.device:
            self._cupy.copyto(destination, source)


@functools.cache
def held_type(dtype: str) -> object:
    kind = numpy_dtype(dtype)
    return kind if kind.name == dtype and (kind.isbuiltin == 1 or dtype == "bfloat16") else None


@functools.cache
def adapter(cupy: Any) -> CuPy:
    return CuPy(cupy)


def cupy_for(kind: type) -> CuPy | None:
    """None unless `kind` is a CuPy array's type."""
    cupy = sys.modules.get("cupy")
    return adapter(cupy) if cupy is not None and issubclass(kind, cupy.ndarray) else None
