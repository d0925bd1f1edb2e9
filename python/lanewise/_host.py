"""NumPy arrays as host arrays, and back."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanewise import _core


class Memory:
    """Shows NumPy the memory at an address, and keeps its owner alive."""

    def __init__(
        self,
        address: int,
        itemsize: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...] | None = None,
        owner: object = None,
    ) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "typestr": f"V{itemsize}",
            "shape": shape,
            "strides": strides,
        }


@functools.cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    """A declared float that ml_dtypes lacks travels as its codes."""
    if name in np.sctypeDict and np.dtype(name).name == name:
        return np.dtype(name)
    import ml_dtypes  # It takes longer to import than NumPy does.

    kind = getattr(ml_dtypes, name, None)
    if isinstance(kind, type) and issubclass(kind, np.generic):
        return np.dtype(kind)
    return np.dtype(np.uint8 if _core.bits_of(name) <= 8 else np.uint16)


def pack(codes: NDArray[np.uint8], bits: int) -> NDArray[np.uint8]:
    """One code in each byte to several, the lower index in the lower bits."""
    in_byte = 8 // bits
    packed = np.zeros(-(-codes.size // in_byte), np.uint8)
    for slot in range(in_byte):
        part = codes[slot::in_byte]
        packed[: part.size] |= (part & np.uint8(2**bits - 1)) << np.uint8(slot * bits)
    return packed


def unpack(packed: NDArray[np.uint8], bits: int, count: int) -> NDArray[np.uint8]:
    in_byte = 8 // bits
    codes = np.empty(count, np.uint8)
    for slot in range(in_byte):
        part = codes[slot::in_byte]
        part[...] = (packed[: part.size] >> np.uint8(slot * bits)) & np.uint8(2**bits - 1)
    return codes


def to_host(values: NDArray[Any], dtype: str) -> tuple[_core.Array, bool]:
    """`values` as a host array of that type, and whether it is a copy."""
    bits = _core.bits_of(dtype)
    native = values.dtype if values.dtype.isnative else values.dtype.newbyteorder("=")
    dense = np.asarray(values, native, "C")
    if bits < 8:
        dense = pack(dense.reshape(-1).view(np.uint8), bits)
    array = _core.wrap_host(dense.ctypes.data, dtype, values.shape, dense)
    return array, dense is not values


def from_host(array: _core.Array) -> NDArray[Any]:
    """The elements of a host array, in its own memory unless they are packed."""
    dtype, bits = numpy_dtype(array.dtype), _core.bits_of(array.dtype)
    if array.size == 0:
        return np.empty(array.shape, dtype)
    raw = np.asarray(Memory(_core.address_of(array), 1, (array.nbytes,), owner=array))
    codes = raw.view(np.uint8)
    return (unpack(codes, bits, array.size) if bits < 8 else codes).view(dtype).reshape(array.shape)
