"""What a call needs from PyTorch. Lanewise never imports it: it only meets its tensors."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from lanewise._core import ArgumentError, DeviceError
from lanewise._host import Memory

# PyTorch names these, but cannot hold them.
NARROW_INTEGERS = ("uint1", "int2", "uint2", "int4", "uint4")


class Torch:
    name = "PyTorch"

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._types = {
            name: kind
            for name, kind in vars(torch).items()
            if isinstance(kind, torch.dtype) and name not in NARROW_INTEGERS
        }
        self.exchange_api: object = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
        # These two cost a tenth of `Tensor.__dlpack__` and `torch.cuda.current_stream`.
        self.to_dlpack: Callable[[Any], object] = torch.utils.dlpack.to_dlpack
        self.current_stream: Callable[[int], int] = getattr(
            torch._C,
            "_cuda_getCurrentRawStream",
            lambda index: torch.cuda.current_stream(index).cuda_stream,
        )

    def share(self, tensor: Any) -> object:
        # A graph cannot hold a wait by the default stream.
        captured = tensor.is_cuda and self._torch.cuda.is_current_stream_capturing()
        return tensor.detach().__dlpack__(stream=-1 if captured else None)

    def allocate(self, like: Any, name: str, dtype: str, shape: tuple[int, ...]) -> Any:
        if dtype == "float4_e2m1fn" and shape and shape[-1] % 2 == 0:
            dtype, shape = "float4_e2m1fn_x2", (*shape[:-1], shape[-1] // 2)
        kind = self._types.get(dtype)
        if kind is None:
            raise ArgumentError(
                f"The output {name} is {dtype}, which PyTorch cannot hold. Pass an lw.Array for "
                "it: from lw.empty, or a view of a tensor of bytes from lw.from_dlpack."
            )
        try:
            return like.new_empty(shape, dtype=kind)
        except RuntimeError as error:
            raise DeviceError(f"PyTorch cannot allocate the output {name}: {error}") from error

    def footprint(self, tensor: Any) -> Memory:
        size = tensor.element_size()
        strides = tuple(stride * size for stride in tensor.stride())
        return Memory(tensor.data_ptr(), size, tuple(tensor.shape), strides)

    def is_dense(self, tensor: Any) -> bool:
        return bool(tensor.is_contiguous())

    def copy(self, source: Any, destination: Any) -> None:
        self._bits(destination).copy_(self._bits(source))

    def _bits(self, tensor: Any) -> Any:
        """The same elements as integers, which PyTorch copies exactly and without autograd."""
        return tensor.detach().view(getattr(self._torch, f"int{8 * tensor.element_size()}"))

    def dense_copy(self, tensor: Any, what: str) -> Any:
        try:
            return self._bits(tensor).contiguous().view(tensor.dtype)
        except self._torch.cuda.OutOfMemoryError as error:
            raise DeviceError(f"PyTorch cannot copy {what}: {error}") from error
        except (RuntimeError, AttributeError) as error:
            raise ArgumentError(
                f"PyTorch cannot copy {what}: {error}. Pass a contiguous tensor."
            ) from error


@functools.cache
def adapter(torch: Any) -> Torch:
    return Torch(torch)


@functools.cache
def torch_for(kind: type) -> Torch | None:
    """None unless `kind` is a PyTorch tensor's type."""
    torch = sys.modules.get("torch")
    return adapter(torch) if torch is not None and issubclass(kind, torch.Tensor) else None
