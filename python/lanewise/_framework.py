"""Libraries with a current stream, whose tensors a call uses without waiting."""

import functools
from collections.abc import Callable
from typing import Any, Protocol

from lanewise._cupy import cupy_for
from lanewise._host import Memory
from lanewise._torch import torch_for


class Framework(Protocol):
    name: str
    to_dlpack: Callable[[Any], object]
    """A tensor's capsule, with no ordering between streams."""
    current_stream: Callable[[int], int]
    """The handle of the stream that is current on the CUDA device of that index."""
    exchange_api: object
    """DLPack's table of C functions for those two, or None."""

    def share(self, tensor: Any) -> object:
        """A capsule that is ready for work on CUDA's default stream."""

    def allocate(self, like: Any, name: str, dtype: str, shape: tuple[int, ...]) -> Any:
        """A tensor for the output `name`, on the device of `like`."""

    def footprint(self, tensor: Any) -> Memory:
        """The addresses of its elements, to be compared and never read."""

    def is_dense(self, tensor: Any) -> bool: ...

    def dense_copy(self, tensor: Any, what: str) -> Any: ...

    def copy(self, source: Any, destination: Any) -> None: ...


@functools.cache
def framework_for(kind: type) -> Framework | None:
    return torch_for(kind) or cupy_for(kind)
