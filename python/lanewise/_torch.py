"""What a call needs from PyTorch. Lanewise never imports it: it only meets its tensors."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from lanewise._core import ArgumentError, DeviceError


class Torch:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        # These two cost a tenth of `Tensor.__dlpack__` and `torch.cuda.current_stream`.
        self.to_dlpack: Callable[[Any], object] = torch.utils.dlpack.to_dlpack
        self.current_stream: Callable[[int], int] = getattr(
            torch._C,
            "_cuda_getCurrentRawStream",
            lambda index: torch.cuda.current_stream(index).cuda_stream,
        )

    def allocate(self, like: Any, name: str, dtype: str, shape: tuple[int, ...]) -> Any:
        """A tensor for the output `name`, on the device of `like`."""
        if dtype == "float4_e2m1fn" and shape and shape[-1] % 2 == 0:
            dtype, shape = "float4_e2m1fn_x2", (*shape[:-1], shape[-1] // 2)
        kind = getattr(self._torch, dtype, None)
        # PyTorch names integers under 8 bits, but cannot hold them.
        if not isinstance(kind, self._torch.dtype) or dtype in ("int2", "uint2", "int4", "uint4"):
            raise ArgumentError(
                f"The output {name} is {dtype}, which PyTorch cannot hold. Pass an lw.Array for "
                "it: from lw.empty, or a view of a tensor of bytes from lw.from_dlpack."
            )
        try:
            return like.new_empty(shape, dtype=kind)
        except RuntimeError as error:
            raise DeviceError(f"PyTorch cannot allocate the output {name}: {error}") from error

    def bits(self, tensor: Any) -> Any:
        """The same elements as integers, which PyTorch copies exactly and without autograd."""
        return tensor.detach().view(getattr(self._torch, f"int{8 * tensor.element_size()}"))

    def dense_copy(self, tensor: Any, what: str) -> Any:
        try:
            return self.bits(tensor).contiguous().view(tensor.dtype)
        except self._torch.cuda.OutOfMemoryError as error:
            raise DeviceError(f"PyTorch cannot copy {what}: {error}") from error
        except (RuntimeError, AttributeError) as error:
            raise ArgumentError(
                f"PyTorch cannot copy {what}: {error}. Pass a contiguous tensor."
            ) from error


@functools.cache
def torch_for(kind: type) -> Torch | None:
    """None unless `kind` is a PyTorch tensor's type."""
    torch = sys.modules.get("torch")
    return Torch(torch) if torch is not None and issubclass(kind, torch.Tensor) else None
