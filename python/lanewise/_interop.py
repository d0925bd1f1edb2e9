"""Other libraries' arrays, for the compiled module, which imports this one when it meets them."""

import contextlib
import itertools
import mmap
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanewise import _core
from lanewise._core import ArgumentError, Array, DefinitionError, DeviceError
from lanewise._framework import Framework, framework_for
from lanewise._host import from_host, numpy_dtype, to_host
from lanewise._jax import call_in_jax, copy_to_jax, is_jax, is_traced
from lanewise._torch_op import register_operator

__all__ = [
    "Staging",
    "adopt",
    "as_array",
    "as_named_arrays",
    "call_in_jax",
    "framework_for",
    "from_dlpack",
    "is_for_jax",
    "register_operator",
    "to_numpy",
]

# Name, type, whether it is a scalar, and whether the kernel writes it.
Slot = tuple[str, str, bool, bool]

# Deciding whether two strided views meet can take exponential time.
OVERLAP_WORK = 1 << 20


@contextlib.contextmanager
def host_memory() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise DeviceError(f"The host is out of memory: {error}") from error


def to_numpy(array: Array) -> NDArray[Any]:
    with host_memory():
        return from_host(_core.array(array, "reference"))


def from_dlpack(x: Any, what: str = "from_dlpack: x") -> Array:
    if isinstance(x, _core.Quantized):
        raise ArgumentError(
            f"{what} must be an array, not {x.format} weights. Declare a placeholder with that "
            "format, or pass the result of lw.ops.dequantize."
        )
    if not hasattr(x, "__dlpack__"):
        raise ArgumentError(
            f"{what} must be an array (NumPy's, an lw.Array, or a tensor with DLPack), "
            f"not {type(x).__name__}."
        )
    framework = framework_for(x.__class__)
    try:
        capsule = framework.share(x) if framework else x.__dlpack__()
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ArgumentError(f"{what} cannot be shared by DLPack: {error}") from error
    return _core.wrap_capsule(capsule, what)


def from_numpy(values: NDArray[Any], what: str, wanted: str | None = None) -> tuple[Array, bool]:
    """A host array, and whether it is a copy. The codes of a declared float stand for it."""
    dtype = wanted if wanted and values.dtype == numpy_dtype(wanted) else values.dtype.name
    try:
        with host_memory():
            return to_host(values, dtype)
    except DefinitionError:
        advice = f"Convert it to {wanted}." if wanted else "Convert it first."
        raise ArgumentError(f"{what} is {dtype}, a type that Lanewise lacks. {advice}") from None


def as_array(x: Any, what: str) -> Array:
    """`x` wherever it is now, for the caller to copy. `what` names it in errors."""
    if isinstance(x, Array):
        return x
    if isinstance(x, bytes | bytearray | mmap.mmap):
        x = np.frombuffer(x, np.uint8)
    if isinstance(x, np.ndarray | np.generic | memoryview | list | tuple | int | float):
        try:
            values = np.asarray(x)
        except ValueError as error:
            raise ArgumentError(f"{what} is not rectangular: {error}") from error
        return from_numpy(values, what)[0]
    framework = framework_for(x.__class__)
    return from_dlpack(framework.dense_copy(x, what) if framework else x, what)


def as_named_arrays(data: Any) -> dict[object, Array]:
    """The tensors of quantized weights. A `BlockFormat` has one."""
    named = data if isinstance(data, Mapping) else {"data": data}
    return {name: as_array(x, f"quantized: {name}") for name, x in named.items()}


def adopt(output: Array, first: Any) -> Any:
    """An output that a call allocated, as the kind of array that `first` is."""
    if first is None or isinstance(first, np.ndarray | np.generic):
        with host_memory():
            return from_host(output) if output.device.kind == "reference" else to_numpy(output)
    if is_jax(first):
        return copy_to_jax(output)
    library = sys.modules.get(type(first).__module__.partition(".")[0])
    if hasattr(first, "__array_namespace__"):
        library = first.__array_namespace__()
    return getattr(library, "from_dlpack", lambda array: array)(output)


def is_for_jax(given: Sequence[Any], slots: Sequence[Slot]) -> bool:
    """Whether this call goes through a program of JAX's: it is tracing, or holds every array."""
    arrays = [(x, slot) for x, slot in zip(given, slots, strict=False) if not slot[2]]
    for x, (name, _, _, written) in arrays:
        if written and is_jax(x):
            raise ArgumentError(
                f"The kernel writes {name}, and JAX's arrays never change. Leave it off the call "
                "to get a new array, or pass an lw.Array."
            )
    if not any(is_traced(x) for x, _ in arrays):
        return all(is_jax(x) for x, _ in arrays)
    for x, (name, _, _, written) in arrays:
        if written or not (is_jax(x) or isinstance(x, Array)):
            raise ArgumentError(
                f"Inside a function that JAX traces, a kernel only reads JAX's arrays and "
                f"Lanewise's own, and {name} is no such input. Convert it with "
                "jax.numpy.asarray, or leave it off if it is an output."
            )
    return True


class Staging:
    """Dense stand-ins for the arguments of one call. `finish` copies the written ones back."""

    def __init__(self, given: Sequence[Any], slots: Sequence[Slot]) -> None:
        self.arguments = list(given)
        # Each gets its argument's stand-in. Closing over `self` would keep large arrays in a cycle.
        self._afterwards: dict[int, Callable[[Any], object]] = {}
        self._copied: set[int] = set()
        self._slots = slots
        self._framework = next(filter(None, (framework_for(x.__class__) for x in given)), None)
        self._footprints: dict[int, NDArray[Any]] = {}
        for position, (x, slot) in enumerate(zip(given, slots, strict=False)):
            if not slot[2]:
                self._stage(position, x)
        if self._copied:
            self._check_overlaps()

    def finish(self) -> None:
        with host_memory():
            for position, step in self._afterwards.items():
                step(self.arguments[position])

    def _stage(self, position: int, x: Any) -> None:
        name = self._slots[position][0]
        if isinstance(x, np.ndarray | np.generic):
            self._stage_numpy(position, x)
        elif self._framework and framework_for(x.__class__) is self._framework:
            self._stage_tensor(position, x, self._framework)
        elif not isinstance(x, Array):
            array = self.arguments[position] = from_dlpack(x, f"The argument {name}")
            # Its library's stream is not the call's, so the call stands between two waits.
            array.device.synchronize()
            self._afterwards[position] = lambda array: array.device.synchronize()

    def _stage_numpy(self, position: int, x: NDArray[Any] | np.generic) -> None:
        name, dtype, _, written = self._slots[position]
        if written and not (isinstance(x, np.ndarray) and x.flags.writeable):
            raise ArgumentError(f"The output {name} is read-only. Pass a writable array.")
        values = self._footprints[position] = np.asarray(x)
        self.arguments[position], copied = from_numpy(values, f"The argument {name}", dtype)
        if copied:
            self._copied.add(position)
        if copied and written:
            self._afterwards[position] = lambda dense: np.copyto(values, from_host(dense))

    def _stage_tensor(self, position: int, x: Any, framework: Framework) -> None:
        name, _, _, written = self._slots[position]
        if 0 not in x.shape:
            self._footprints[position] = np.asarray(framework.footprint(x))
        if framework.is_dense(x):
            return
        self.arguments[position] = framework.dense_copy(x, name)
        self._copied.add(position)
        if written:
            self._afterwards[position] = lambda dense: framework.copy(dense, x)

    def _check_overlaps(self) -> None:
        """The runtime checks those that it can see, but copies hide theirs."""
        written = {position for position in self._footprints if self._slots[position][3]}
        for position in written & self._copied:
            if repeats_elements(self._footprints[position]):
                raise ArgumentError(
                    f"The strides of the output {self._slots[position][0]} give several elements "
                    "one address. Pass a contiguous array."
                )
        for pair in itertools.combinations(self._footprints, 2):
            if written.isdisjoint(pair) or self._copied.isdisjoint(pair):
                continue
            a, b = (self._footprints[position] for position in pair)
            if layout(a) == layout(b) and self._slots[pair[0]][1] == self._slots[pair[1]][1]:
                # One copy for both: the runtime knows whether this kernel may work in place.
                self.arguments[pair[1]] = self.arguments[pair[0]]
            elif may_overlap(a, b):
                first, second = (self._slots[position][0] for position in pair)
                raise ArgumentError(
                    f"The arguments {first} and {second} overlap, and the kernel writes one of "
                    "them. Pass a copy."
                )


def layout(view: NDArray[Any]) -> object:
    return view.ctypes.data, view.dtype, view.shape, view.strides


def may_overlap(a: NDArray[Any], b: NDArray[Any]) -> bool:
    try:
        return bool(np.shares_memory(a, b, max_work=OVERLAP_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def repeats_elements(view: NDArray[Any]) -> bool:
    """True unless each axis steps over all that the finer ones span."""
    span = view.itemsize
    for stride, extent in sorted(zip(map(abs, view.strides), view.shape, strict=True)):
        if extent > 1 and stride < span and view.size > 0:
            return True
        span += stride * (extent - 1)
    return False
