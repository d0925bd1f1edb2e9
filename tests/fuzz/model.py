"""Lanewise's way of writing definitions, computed by NumPy and ml_dtypes alone.

A value is an array with one dimension for each axis in scope, and a last one for its lanes. Beside
it go flags for the elements whose bits docs/numerics.md leaves open, such as a float sum that
depends on its order, and for those that come from a read outside a tensor.
"""

import functools
import operator
import zlib

import ml_dtypes
import numpy as np

OPEN, STRAY = np.uint8(1), np.uint8(2)
MAX_RANK = 4


def is_float(dtype):
    return "float" in dtype


@functools.cache
def numpy_type(dtype):
    return np.dtype(getattr(ml_dtypes, dtype, dtype))


@functools.cache
def limits(dtype):
    return (ml_dtypes.finfo if is_float(dtype) else ml_dtypes.iinfo)(numpy_type(dtype))


@functools.cache
def working_type(dtype):
    """Floats are held exactly in float64, and integers in at least a byte."""
    if dtype == "bool":
        return np.dtype(bool)
    if is_float(dtype):
        return np.dtype(np.float64)
    return np.dtype(f"{dtype.rstrip('0123456789')}{max(limits(dtype).bits, 8)}")


def split_type(dtype):
    element, _, lanes = dtype.partition("x")
    return element, int(lanes or 1)


def narrowed(data, dtype):
    """`data` wrapped or rounded to a type."""
    if is_float(dtype):
        if dtype == "float4_e2m1fn":
            data = np.where(np.isnan(data), 0, data)
        return data.astype(np.float32).astype(numpy_type(dtype)).astype(np.float64)
    data = data.astype(working_type(dtype))
    spare = 0 if dtype == "bool" else max(8 - limits(dtype).bits, 0)
    return data << spare >> spare if spare else data


def is_tame(data):
    """Whether every driver's float32 arithmetic takes and gives these numbers as they are."""
    return (data == 0) | (np.abs(data) >= 2.0**-100) & (np.abs(data) <= 2.0**100)


class Value:
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, dtype, data, flags=0):
        self.dtype = dtype
        self.data = np.atleast_1d(data)
        self.flags = np.asarray(flags, np.uint8)

    def __index__(self):
        return int(self.data.item())

    def full_flags(self):
        return np.broadcast_to(self.flags, np.broadcast_shapes(self.data.shape, self.flags.shape))

    def __getitem__(self, lane):
        return Value(self.dtype, self.data[..., [lane]], self.full_flags()[..., [lane]])

    def astype(self, dtype, saturate=False):
        data, flags = self.data, self.flags
        if dtype == "bool":
            return Value(dtype, data != 0, flags)
        low, high = limits(dtype).min, limits(dtype).max
        if is_float(dtype):
            data = data.astype(np.float64)
            # NumPy would round twice.
            inexact = (data.astype(np.float32) != data) & (dtype != "float32")
            if not is_float(self.dtype):
                flags = flags | OPEN * (inexact | (np.abs(data) >= 2.0**53))
            data = np.clip(data, float(low), float(high)) if saturate else data
        elif is_float(self.dtype):
            inside = np.where((data > low) & (data < high), data, 0).astype(working_type(dtype))
            data = np.where(data >= high, high, np.where(data <= low, low, inside))
        elif saturate and self.dtype != "bool":
            own = limits(self.dtype)
            data = np.clip(data, max(low, own.min), min(high, own.max))
        return Value(dtype, narrowed(data, dtype), flags)

    def reinterpret(self, dtype):
        """To any type of the same width, or from a scalar integer to lanes of integers."""
        dtype, lanes = split_type(dtype)
        stored = self.data.astype(numpy_type(self.dtype))
        codes, flags = stored.view(f"u{stored.itemsize}"), self.flags
        if is_float(self.dtype):
            flags = flags | OPEN * ((self.data == 0) | np.isnan(self.data))
        if limits(dtype).bits != limits(self.dtype).bits:
            codes = codes >> (np.arange(lanes) * limits(dtype).bits).astype(codes.dtype)
        if is_float(dtype):
            return Value(dtype, codes.view(numpy_type(dtype)).astype(np.float64), flags)
        return Value(dtype, narrowed(codes, dtype), flags)


def lift(*operands):
    dtype = next((x.dtype for x in operands if isinstance(x, Value)), "int32")
    return [x if isinstance(x, Value) else Model.const(x, dtype) for x in operands]


def lanewise(function, *, rounds=False, tests=False):
    def apply(*operands):
        operands = lift(*operands)
        dtype = operands[0].dtype
        exact = function(*(x.data for x in operands))
        flags = functools.reduce(operator.or_, (x.flags for x in operands))
        if tests:
            return Value("bool", exact, flags)
        result = narrowed(exact, dtype)
        if rounds and dtype in ("float32", "bfloat16"):
            promised = is_tame(exact) & is_tame(operands[0].data) & is_tame(operands[1].data)
            flags = flags | OPEN * ~(promised & ((result == exact) | (dtype != "float32")))
        return Value(dtype, result, flags)

    return apply


def _add_operators():
    binary = ["add", "sub", "mul", "floordiv", "mod", "lshift", "rshift", "and", "or", "xor"]
    for name in binary:
        apply = lanewise(getattr(operator, f"__{name}__"), rounds=name in binary[:3])
        setattr(Value, f"__{name}__", apply)
        setattr(Value, f"__r{name}__", lambda a, b, apply=apply: apply(b, a))
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        setattr(Value, f"__{name}__", lanewise(getattr(operator, name), tests=True))
    for name in ("neg", "invert"):
        setattr(Value, f"__{name}__", lanewise(getattr(operator, name)))


_add_operators()


def axis_value(dimension, start, stop):
    steps = np.arange(start, stop, dtype=np.int32)
    return Value("int32", steps.reshape(-1, *[1] * (dimension + 1)))


class Tensor:
    def __init__(self, dtype, data, flags):
        self.dtype, self.data, self.flags = dtype, data, flags

    def locate(self, indices):
        """Indices that NumPy can use, where they are inside, and their flags."""
        indices = [lift(x)[0] for x in (indices if isinstance(indices, tuple) else (indices,))]
        inside, flags = np.ones(1, bool), np.uint8(0)
        for index, extent in zip(indices, self.data.shape[:-1], strict=True):
            inside = inside & (index.data >= 0) & (index.data < extent)
            flags = flags | index.flags
        safe = tuple(np.where(inside, index.data, 0)[..., 0].astype(np.intp) for index in indices)
        return safe, inside, flags | STRAY * ~inside

    def __getitem__(self, indices):
        safe, inside, flags = self.locate(indices)
        if self.data.size == 0:
            zeros = np.zeros((*inside.shape[:-1], self.data.shape[-1]), self.data.dtype)
            return Value(self.dtype, zeros, flags)
        data = np.where(inside, self.data[safe], self.data.dtype.type(0))
        return Value(self.dtype, data, flags | self.flags[safe] * inside)

    def array(self):
        """As a kernel takes it."""
        data = self.data if self.data.shape[-1] > 1 else self.data[..., 0]
        return data.astype(numpy_type(self.dtype))


def random_data(rng, dtype, shape):
    if dtype == "bool":
        return rng.random(shape) < 0.5
    if is_float(dtype):
        data = rng.integers(-8, 9, shape) / rng.choice([1, 1, 4])
        if rng.random() < 0.15:
            odd = rng.choice([np.nan, np.inf, -np.inf, 1e-40, 300.7, -6e4], shape)
            data = np.where(rng.random(shape) < 0.1, odd, data)
        return narrowed(np.asarray(data), dtype)
    low, high = limits(dtype).min, limits(dtype).max
    if rng.random() < 0.4:
        low, high = max(low, -3), min(high, 12)
    return rng.integers(low, high, shape, working_type(dtype), endpoint=True)


class Model:
    """Stands for the `lanewise` module. It invents the inputs, from a seed and their names."""

    def __init__(self, seed, numbers):
        self._seed = seed
        self._numbers = numbers
        self._reduce_axes = 0
        self.has_strays = False

    minimum = staticmethod(lanewise(np.minimum))
    maximum = staticmethod(lanewise(np.maximum))
    abs = staticmethod(lanewise(np.abs))
    floor = staticmethod(lanewise(np.floor))
    round = staticmethod(lanewise(np.rint))

    @staticmethod
    def const(number, dtype):
        return Value(dtype, narrowed(np.array([number]), dtype))

    @staticmethod
    def where(condition, a, b):
        a, b = lift(a, b)
        flags = condition.flags | np.where(condition.data, a.flags, b.flags)
        return Value(a.dtype, np.where(condition.data, a.data, b.data), flags)

    @staticmethod
    def vector(*lanes):
        parts = np.broadcast_arrays(*(x.data for x in lanes), *(x.flags for x in lanes))
        count = len(lanes)
        return Value(lanes[0].dtype, *(np.concatenate(parts[at:][:count], -1) for at in (0, count)))

    def dot4(self, a, b, total):
        products = a.astype("int32") * b.astype("int32")
        return functools.reduce(operator.add, (products[lane] for lane in range(4)), total)

    def broadcast(self, x, lanes):
        return self.vector(*[x] * lanes)

    def var(self, name, multiple_of=1):
        return self.const(self._numbers[name], "int32")

    scalar = var

    def reduce_axis(self, bounds, name):
        start, stop = map(operator.index, bounds if isinstance(bounds, tuple) else (0, bounds))
        self._reduce_axes += 1
        return axis_value(MAX_RANK + self._reduce_axes - 1, start, stop)

    @staticmethod
    def _terms(x, axes):
        """The data and the combined flags, with the axes merged into a new last dimension."""
        data, flags, *_ = np.broadcast_arrays(x.data, x.flags, *(axis.data for axis in axes))
        dimensions = [data.ndim - axis.data.ndim for axis in axes]
        kept = [1 if at in dimensions else extent for at, extent in enumerate(data.shape)]
        count = int(np.prod([axis.data.size for axis in axes]))
        moved = np.moveaxis(data, dimensions, range(-len(axes), 0))
        flags = np.bitwise_or.reduce(flags, tuple(dimensions), keepdims=True)
        return moved.reshape(*kept, count), flags

    def sum(self, x, axis):
        terms, flags = self._terms(x, axis)
        if is_float(x.dtype):
            on_grid = (np.floor(terms * 256) == terms * 256).all(-1)
            flags = flags | OPEN * ~(on_grid & (np.abs(terms).sum(-1) < 2**16))
        return Value(x.dtype, narrowed(terms.sum(-1), x.dtype), flags)

    def _extreme(self, x, axes, function, lowest):
        terms, flags = self._terms(x, axes)
        if x.dtype == "bool":
            nothing = not lowest
        elif is_float(x.dtype):
            nothing = -np.inf if lowest else np.inf
        else:
            nothing = limits(x.dtype).min if lowest else limits(x.dtype).max
        result = Value(x.dtype, function(terms, -1, initial=nothing), flags)
        has_infinity = not is_float(x.dtype) or np.isinf(self.const(np.inf, x.dtype).data)
        return result if has_infinity else result.astype(x.dtype, saturate=True)

    def max(self, x, axis):
        return self._extreme(x, axis, np.max, lowest=True)

    def min(self, x, axis):
        return self._extreme(x, axis, np.min, lowest=False)

    def argmax(self, x, axis):
        terms, flags = self._terms(x, axis)
        if terms.shape[-1] == 0:
            return Value("int32", np.full(terms.shape[:-1], 2**31 - 1, np.int32), flags)
        start = axis[0].data.flat[0] if len(axis) == 1 else 0
        return Value("int32", terms.argmax(-1).astype(np.int32) + start, flags)

    def placeholder(self, shape, dtype, name):
        dtype, lanes = split_type(dtype)
        rng = np.random.default_rng([self._seed, zlib.crc32(name.encode())])
        data = random_data(rng, dtype, (*map(operator.index, shape), lanes))
        return Tensor(dtype, data, np.zeros(data.shape, np.uint8))

    @staticmethod
    def _axes(shape):
        return [axis_value(len(shape) - 1 - at, 0, int(extent)) for at, extent in enumerate(shape)]

    def _tabulate(self, shape, value):
        self._reduce_axes = 0
        shape = (*map(operator.index, shape), value.data.shape[-1])
        data, flags = (
            np.broadcast_to(part.reshape(part.shape[-len(shape) :]), shape)
            for part in (value.data, value.flags)
        )
        self.has_strays |= bool((flags & STRAY).any())
        return Tensor(value.dtype, data, flags & OPEN)

    def compute(self, shape, body, name):
        return self._tabulate(shape, body(*self._axes(shape)))

    def reshape(self, tensor, shape):
        shape = (*map(operator.index, shape), tensor.data.shape[-1])
        return Tensor(tensor.dtype, tensor.data.reshape(shape), tensor.flags.reshape(shape))

    def update(self, tensor, shape, change, name):
        indices, value = change(*self._axes(shape))
        safe, inside, _ = tensor.locate(indices)
        value = self._tabulate(shape, value)
        chosen = np.broadcast_to(inside[..., 0], value.data.shape[:-1])
        self.has_strays |= not chosen.all()
        places = tuple(np.broadcast_to(index, chosen.shape)[chosen] for index in safe)
        data, flags = tensor.data.copy(), tensor.flags.copy()
        data[places], flags[places] = value.data[chosen], value.flags[chosen]
        return Tensor(tensor.dtype, data, flags)
