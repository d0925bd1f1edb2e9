"""Writes the text of a random definition."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from fuzz.model import MAX_RANK, is_float, limits

# fmt: off
TYPES = {
    "int32": 8, "float32": 6, "int8": 5, "uint8": 4, "int4": 2, "uint4": 2, "int2": 1, "uint2": 1,
    "int16": 2, "uint16": 1, "uint32": 2, "int64": 1, "uint64": 1, "bool": 2, "float16": 3,
    "bfloat16": 2, "float8_e4m3fn": 2, "float8_e5m2": 1, "float8_e4m3fnuz": 0.5, "float4_e2m1fn": 1,
    "uint1": 0.7,
}
EXTENTS = [
    2, 1, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 24, 31, 32, 33, 40, 48, 64, 65, 96, 100, 128, 130, 256,
    257, 320, 512, 1000, 1024, 2048, 4100, 16384, 70000,
]
# fmt: on
INTEGERS = [name for name in TYPES if "int" in name]


class Extent(NamedTuple):
    text: str
    most: int

    @property
    def constant(self):
        return self.most if self.text.isdigit() else None


def fixed(count):
    return Extent(str(count), count)


def formula(pattern, *extents):
    most = eval(pattern.format(*(extent.most for extent in extents)))
    if all(extent.constant is not None for extent in extents):
        return fixed(most)
    return Extent(f"({pattern.format(*(extent.text for extent in extents))})", most)


class Axis(NamedTuple):
    """`text` lies in [0, extent)."""

    text: str
    extent: Extent


@dataclass(eq=False)
class Tensor:
    name: str
    shape: list[Extent]
    dtype: str
    lanes: int = 1
    kind: str = "input"
    reads: list["Tensor"] = field(default_factory=list)
    base: "Tensor | None" = None
    """What an update changes. Its `shape` is that of the base, and `domain` that of its loops."""
    domain: list[Extent] = field(default_factory=list)


def listed(texts):
    texts = list(texts)
    return f"({', '.join(texts)}{',' if len(texts) == 1 else ''})"


def shape_text(shape):
    return listed(extent.text for extent in shape)


def size_of(shape):
    return math.prod(max(extent.most, 1) for extent in shape)


def type_text(dtype, lanes):
    return f'"{dtype}x{lanes}"' if lanes > 1 else f'"{dtype}"'


def cast(text, source, dtype):
    return text if source == dtype else f'{text}.astype("{dtype}")'


class Definition:
    """`lines` define the tensors; each of `calls` has a value for every var and scalar."""

    def __init__(self, choices):
        self.choose = choices
        self.lines = []
        self.tensors = []
        self.scalars = []
        self.calls = [{}, {}]
        self._extents = []
        self._names = {}
        self._readable = []
        self._reads = []
        self._unread = None

        choices.enter("program")
        self._budget = choices.weighted({1500: 12, 12000: 6, 150000: 1})
        self._symbolic = choices.chance(0.4)
        self._has_vectors = choices.chance(0.12)
        for number in range(choices.weighted({1: 4, 2: 4, 3: 2, 4: 1})):
            if not choices.chance(0.97) and number > 0:
                continue
            choices.enter(f"stage {number}")
            self._add_stage()
            choices.enter("program")
        stages = [tensor for tensor in self.tensors if tensor.kind != "input"]
        self.outputs = [
            stage
            for stage in stages
            if not self.readers(stage) or (not self._is_updated(stage) and choices.chance(0.1))
        ]
        inputs = [tensor for tensor in self.tensors if tensor.kind == "input"]
        self.arguments = inputs + [
            storage for output in self.outputs if (storage := self.storage(output)) not in inputs
        ]
        for extent in self._extents:
            if extent.constant is None and not any(extent in each.shape for each in self.arguments):
                self.arguments.append(self._placeholder([extent], "int32"))

    def readers(self, tensor):
        return [other for other in self.tensors if tensor in other.reads or tensor is other.base]

    def storage(self, tensor):
        return self.storage(tensor.base) if tensor.base else tensor

    def _is_updated(self, tensor):
        return any(other.base is tensor for other in self.tensors)

    def _name(self, prefix):
        self._names[prefix] = self._names.get(prefix, -1) + 1
        return f"{prefix}{self._names[prefix]}"

    def _room(self, extents):
        return max(self._budget // size_of(extents), 2)

    def _extent(self, room):
        known = [extent for extent in self._extents if extent.most <= room]
        if known and self.choose.chance(0.3):
            return self.choose.pick(known)
        most = self.choose.pick([count for count in EXTENTS if count <= room])
        if self._symbolic and self.choose.chance(0.5):
            name = self._name("n")
            step = self.choose.pick([1, 1, *(step for step in (2, 4, 8, 16) if most % step == 0)])
            promise = f", multiple_of={step}" if step > 1 else ""
            self.lines.append(f'{name} = lw.var("{name}"{promise})')
            self.calls[0][name] = most
            self.calls[1][name] = most - step * self.choose.below(most // step + 1)
            extent = Extent(name, most)
        else:
            extent = fixed(0 if self.choose.chance(0.01) else most)
        self._extents.append(extent)
        return extent

    def _shape(self, rank):
        shape = []
        for left in range(rank, 0, -1):
            share = 1 if self.choose.chance(0.3) else 1 / left
            shape.append(self._extent(max(self._room(shape) ** share, 2)))
        return shape

    def _scalar(self, most):
        name = self._name("p")
        self.lines.append(f'{name} = lw.scalar("{name}", "int32")')
        for call in self.calls:
            call[name] = most - self.choose.below(most + 3)
        self.scalars.append(name)
        return name

    def _type(self):
        return self.choose.weighted(TYPES)

    def _lanes(self):
        return self.choose.pick([1, 2, 3, 4, 8]) if self._has_vectors else 1

    # Stages

    def _define(self, tensor, call):
        self.lines.append(f"{tensor.name} = lw.{call}")
        self.tensors.append(tensor)
        self._readable.append(tensor)
        return tensor

    def _placeholder(self, shape, dtype, lanes=1):
        name = self._name("A")
        call = f'placeholder({shape_text(shape)}, {type_text(dtype, lanes)}, name="{name}")'
        return self._define(Tensor(name, shape, dtype, lanes), call)

    def _add_stage(self):
        stages = [tensor for tensor in self._readable if tensor.kind != "input"]
        last = stages[-1] if stages and self.choose.chance(0.9) else None
        self._reads, self._unread = [], last
        kinds = {"map": 8, "reduction": 6, "contraction": 4, "row": 3, "reshape": 1, "update": 1}
        kind = self.choose.weighted(kinds)
        if kind == "reshape":
            self._reshape(last or self._placeholder(self._shape(2), self._type(), self._lanes()))
        elif kind == "update":
            rank = 1 + self.choose.below(2)
            fresh = last is None or not last.shape or self.choose.chance(0.5)
            self._update(self._placeholder(self._shape(rank), self._type()) if fresh else last)
        else:
            self._compute(kind, last)

    def _compute(self, kind, last):
        reduces = kind in ("reduction", "contraction")
        if last is None:
            shape = self._shape(self.choose.weighted({1: 3, 2: 6, 3: 3, 4: 0.5, 0: 0.2}) + reduces)
        else:
            shape = list(last.shape)
            if len(shape) < MAX_RANK and self._room(shape) > 2 and self.choose.chance(0.25):
                shape.insert(self.choose.below(len(shape) + 1), self._extent(self._room(shape)))
        if self.choose.chance(0.2):
            shape = self.choose.shuffled(shape)
        reduced = []
        if reduces:
            count = self.choose.weighted({1: 6, 2: 1}) if kind == "reduction" else 1
            reduced = [shape.pop() if shape else self._extent(64) for _ in range(count)]
        axes = [Axis(f"i{at}", extent) for at, extent in enumerate(shape)]
        dtype, lanes = self._type(), self._lanes()
        if kind == "map":
            body = self._value(dtype, lanes, axes, self.choose.below(4))
        elif kind == "row":
            whole = self._reduction(dtype, lanes, axes[:-1], shape[-1:] or [fixed(3)], 1)
            body = self._combine(dtype, whole, self._value(dtype, lanes, axes, 1))
        else:
            if kind == "reduction":
                body = self._reduction(dtype, lanes, axes, reduced, self.choose.below(3))
                if self.choose.chance(0.15):
                    whole = self._reduction(dtype, lanes, axes[:-1], reduced, 0)
                    body = self._combine(dtype, whole, body)
            else:
                total, body = self._contraction(axes, reduced[0])
                dtype, lanes = dtype if self.choose.chance(0.3) else total, 1
                body = cast(body, total, dtype)
            if self.choose.chance(0.25):
                body = self._combine(dtype, body, self._value(dtype, lanes, axes, 1))
        name = self._name("T")
        parameters = ", ".join(axis.text for axis in axes)
        call = f'compute({shape_text(shape)}, lambda {parameters}: {body}, name="{name}")'
        self._define(Tensor(name, shape, dtype, lanes, kind, self._reads, domain=shape), call)

    def _reshape(self, source):
        shape = self.choose.shuffled(source.shape)
        count = shape[-1].constant if shape else None
        if len(shape) > 1 and self.choose.chance(0.5):
            shape[:2] = [formula("{} * {}", *shape[:2])]
        elif count and len(shape) < MAX_RANK:
            inner = self.choose.pick([step for step in range(1, 33) if count % step == 0])
            shape[-1:] = [fixed(count // inner), fixed(inner)]
        name = self._name("T")
        tensor = Tensor(name, shape, source.dtype, source.lanes, "reshape", [source], domain=shape)
        self._define(tensor, f"reshape({source.name}, {shape_text(shape)})")

    def _update(self, base):
        self._unread = None if self._unread is base else self._unread
        axes, indices = [], []
        for extent in base.shape:
            i, n = f"i{len(axes)}", extent.text
            form = self.choose.weighted({"whole": 3, "turned": 1, "strided": 2, "one": 1})
            if form == "one":
                indices.append(f"{n} // 2")
                continue
            axes.append(Axis(i, formula("{} // 2", extent) if form == "strided" else extent))
            indices.append(
                {"whole": i, "turned": f"({i} + 3) % {n}", "strided": f"{i} * 2 + 1"}[form]
            )
        index = listed(indices)
        value = self._value(base.dtype, base.lanes, axes, self.choose.below(3))
        if self.choose.chance(0.5):
            value = self._combine(base.dtype, f"{base.name}[{index}]", value)
        name, domain = self._name("T"), [axis.extent for axis in axes]
        change = f"lambda {', '.join(axis.text for axis in axes)}: ({index}, {value})"
        self._define(
            Tensor(name, base.shape, base.dtype, base.lanes, "update", self._reads, base, domain),
            f'update({base.name}, {shape_text(domain)}, {change}, name="{name}")',
        )

    # Reductions

    def _reduce_axis(self, extent):
        name, n = self._name("k"), extent.text
        form = self.choose.weighted({"whole": 16, "shifted": 1, "head": 1, "tail": 1})
        bounds = n
        if form == "shifted":
            bounds = f"(-2, {n} - 2)"
        elif form == "head":
            bounds = f"lw.minimum({self._scalar(extent.most)}, {n})"
        elif form == "tail":
            bounds = f"(lw.maximum({self._scalar(extent.most)}, 0), {n})"
        self.lines.append(f'{name} = lw.reduce_axis({bounds}, name="{name}")')
        return name, Axis(f"({name} + 2)" if form == "shifted" else name, extent)

    def _reduction(self, dtype, lanes, axes, extents, depth):
        names, inner = zip(*map(self._reduce_axis, extents), strict=True)
        function = self.choose.weighted(
            {"sum": 5 * (dtype != "bool"), "max": 2, "min": 1, "argmax": 1}
        )
        term_type = self._type() if function == "argmax" else dtype
        term = self._value(term_type, lanes, [*axes, *inner], depth)
        if function != "argmax" and dtype != "bool" and self.choose.chance(0.15):
            term = self._masked(term, function, dtype, self.choose.pick(inner))
        total = f"lw.{function}({term}, axis=[{', '.join(names)}])"
        return cast(total, "int32" if function == "argmax" else dtype, dtype)

    def _masked(self, term, function, dtype, axis):
        """The term up to a run-time length, and past it what changes no result."""
        limit = self._scalar(axis.extent.most)
        if self.choose.chance(0.5):
            stored = self._element(self._placeholder([fixed(2)], "int32"), ["1"])
            limit = f"{stored} % {axis.extent.most + 2} - 1"
        ends = {"sum": 0, "max": limits(dtype).min, "min": limits(dtype).max}
        if dtype == "float32":
            ends |= {"max": '-float("inf")', "min": 'float("inf")'}
        rest = f'lw.const({ends[function]}, "{dtype}")'
        comparison = self.choose.pick(["<", "<=", ">", ">="])
        arms = (term, rest) if "<" in comparison else (rest, term)
        return f"lw.where({axis.text} {comparison} {limit}, {', '.join(arms)})"

    def _contraction(self, axes, extent):
        name, k = self._reduce_axis(extent)
        total = self.choose.weighted({"int32": 6, "float32": 3, "uint32": 0.5})
        types = {"int8": 4, "uint8": 3, "int4": 1, "uint2": 0.3}
        if total == "float32":
            types = {"float32": 2, "float16": 2, "bfloat16": 1, "float8_e4m3fn": 1, "int8": 1}
        factors = []
        for own in (axes[:-1], axes[:-2] + axes[-1:]):
            scope = self.choose.shuffled([*own, k]) if self.choose.chance(0.25) else [*own, k]
            if self._unread:
                factors.append(self._read(total, 1, [*axes, k]))
            else:
                tensor, indices = self._input_over(scope, self.choose.weighted(types), 1)
                factors.append(cast(self._element(tensor, indices), tensor.dtype, total))
        return total, f"lw.sum({factors[0]} * {factors[1]}, axis=[{name}])"

    # Values

    def _combine(self, dtype, a, b):
        forms = ["({} + {})", "({} - {})", "({} * {})", "lw.minimum({}, {})", "lw.maximum({}, {})"]
        bitwise = ["({} ^ {})", "({} & {})", "({} | {})"]
        if dtype == "bool":
            forms = bitwise
        elif not is_float(dtype):
            forms += [*forms[:3], *bitwise, "({} // {})", "({} % {})", "({} << {})", "({} >> {})"]
        return self.choose.pick(forms).format(a, b)

    def _value(self, dtype, lanes, axes, depth):
        def operand(dtype=dtype, lanes=lanes):
            return self._value(dtype, lanes, axes, depth - 1)

        room = self._room([axis.extent for axis in axes])
        kinds = {"read": 1}
        if depth > 0:
            kinds |= {"binary": 6, "constant": 2, "cast": 2, "unary": 1, "where": 2, "bits": 0.7}
            kinds |= {"position": 1, "reduction": 1.2 * (room > 2), "lanes": 2 * self._has_vectors}
            kinds["dot"] = 0.5 * (dtype == "int32" and lanes == 1)
        kind = self.choose.weighted(kinds)
        if kind == "binary":
            return self._combine(dtype, operand(), operand())
        if kind == "constant":
            return self._combine(dtype, operand(), self._constant(dtype))
        if kind == "position":
            return self._combine(dtype, operand(), cast(self._position(axes), "int32", dtype))
        if kind == "cast":
            saturate = ", saturate=True" if dtype != "bool" and self.choose.chance(0.4) else ""
            return f'{operand(self._type())}.astype("{dtype}"{saturate})'
        if kind == "unary":
            forms = ["(~{})"] if not is_float(dtype) else ["lw.floor({})", "lw.round({})"]
            forms += ["(-{})", "lw.abs({})"] if dtype != "bool" else []
            return self.choose.pick(forms).format(operand())
        if kind == "where":
            return f"lw.where({self._condition(axes, depth - 1)}, {operand()}, {operand()})"
        if kind == "reduction":
            outer = [axis for axis in axes if not self.choose.chance(0.2)]
            return self._reduction(dtype, lanes, outer, [self._extent(room)], depth - 1)
        if kind == "dot":
            a, b = (self._read(self.choose.pick(["int8", "uint8"]), 4, axes) for _ in range(2))
            return f"lw.dot4({a}, {b}, {operand()})"
        if kind == "lanes" and lanes > 1:
            return f"lw.vector({', '.join(self._read(dtype, 1, axes) for _ in range(lanes))})"
        if kind == "lanes":
            return f"{operand(lanes=4)}[{self.choose.below(4)}]"
        if kind == "bits" and dtype != "bool":
            bits, target = limits(dtype).bits, type_text(dtype, lanes)
            if lanes > 1 and not is_float(dtype) and f"uint{bits * lanes}" in TYPES:
                return f"{operand(f'uint{bits * lanes}', 1)}.reinterpret({target})"
            peers = [name for name in TYPES if name != "bool" and limits(name).bits == bits]
            return f"{operand(self.choose.pick(peers))}.reinterpret({target})"
        return self._read(dtype, lanes, axes)

    def _constant(self, dtype):
        if dtype == "bool":
            number = self.choose.pick([True, False])
        elif is_float(dtype):
            number = self.choose.pick([1.0, 0.0, -1.5, 2.0, 0.5, 3.0])
        else:
            low, high = limits(dtype).min, limits(dtype).max
            number = min(
                max(self.choose.pick([1, 0, 2, 3, -1, 7, 16, -5, 100, low, high]), low), high
            )
        return f'lw.const({number}, "{dtype}")'

    def _position(self, axes):
        """Any int32 that does not come from memory."""
        if not axes or self.choose.chance(0.15):
            return self._scalar(9)
        a, b = self.choose.pick(axes).text, self.choose.pick(axes).text
        step = self.choose.pick([2, 3, 4, 8, 32])
        return self.choose.pick(
            [a, f"({a} + {b})", f"({a} // {step})", f"({a} * {step} - {b})", f"({a} % {step})"]
        )

    def _condition(self, axes, depth):
        comparison = self.choose.pick(["<", "<=", "==", "!=", ">"])
        kind = self.choose.weighted({"position": 2, "values": 2, "flag": 1})
        if kind == "flag":
            return self._value("bool", 1, axes, depth)
        if kind == "position":
            other = self._position(axes) if self.choose.chance(0.5) else self.choose.below(8)
            return f"({self._position(axes)} {comparison} {other})"
        dtype = self._type()
        return f"({self._value(dtype, 1, axes, depth)} {comparison} {self._read(dtype, 1, axes)})"

    # Reads

    def _element(self, tensor, indices):
        if tensor not in self._reads:
            self._reads.append(tensor)
        return f"{tensor.name}[{', '.join(indices) or '()'}]"

    def _read(self, dtype, lanes, axes):
        tensor, self._unread = self._unread, None
        if tensor is None and self._readable and self.choose.chance(0.45):
            tensor = self.choose.pick(self._readable[::-1])
        guards = []
        if tensor is None:
            scope = [axis for axis in axes if not self.choose.chance(0.15)][-MAX_RANK:]
            scope = self.choose.shuffled(scope) if self.choose.chance(0.2) else scope
            stored = self._type() if self.choose.chance(0.4) else dtype
            tensor, indices = self._input_over(scope, stored, lanes)
        else:
            unused = list(axes)
            indices = [self._index(extent, axes, unused, guards) for extent in tensor.shape[::-1]]
            indices.reverse()
        text = cast(self._element(tensor, indices), tensor.dtype, dtype)
        if tensor.lanes not in (1, lanes):
            text += f"[{self.choose.below(tensor.lanes)}]"
        if tensor.lanes != lanes and lanes > 1:
            text = f"lw.broadcast({text}, {lanes})"
        return (
            f"lw.where({' & '.join(guards)}, {text}, {self._constant(dtype)})" if guards else text
        )

    def _input_over(self, axes, dtype, lanes):
        """A new input that is just large enough, and indices into it."""
        left, shape, indices = list(axes), [], []
        while left:
            i, n = left.pop(0)
            pairs = 0.6 * bool(left)
            form = self.choose.weighted(
                {"plain": 14, "offset": 1, "stride": 1, "window": pairs, "flat": pairs}
            )
            if form == "offset":
                i, n = f"{i} + {1 + self.choose.below(4)}", formula("{} + 4", n)
            elif form == "stride":
                i, n = f"{i} * 2", formula("{} * 2", n)
            elif form != "plain":
                j, m = left.pop(-1 if form == "window" else 0)
                i = f"{i} + {j}" if form == "window" else f"{i} * {m.text} + {j}"
                n = formula("{} + {}" if form == "window" else "{} * {}", n, m)
            shape.append(n)
            indices.append(i)
        return self._placeholder(shape, dtype, lanes), indices

    def _index(self, extent, axes, unused, guards):
        n = extent.text
        fitting = [axis for axis in unused if axis.extent == extent]
        forms = {"same": 14, "stencil": 2, "reversed": 1} if fitting else {}
        forms |= {"wrapped": 0.7, "clamped": 0.5, "guarded": 0.5, "gathered": 0.7}
        form = self.choose.weighted(forms)
        if form in ("same", "stencil", "reversed"):
            unused.remove(fitting[-1])
            index = fitting[-1].text
            if form != "stencil":
                return index if form == "same" else f"{n} - 1 - {index}"
            index = f"({index} + {self.choose.pick([1, -1, 2, -3])})"
        elif form == "gathered":
            dtype = self.choose.pick(INTEGERS)
            scope = [self.choose.pick(axes)] if axes else []
            index = self._element(*self._input_over(scope, dtype, 1))
            if self.choose.chance(0.05):
                return index
            index = cast(index, dtype, "int32")
            form = self.choose.pick(["wrapped", "clamped", "guarded"])
        else:
            index = self._position(axes)
        if form == "wrapped":
            return f"{index} % {n}"
        if form == "clamped":
            return f"lw.minimum(lw.maximum({index}, 0), {n} - 1)"
        guards.append(f"({index} >= 0) & ({index} < {n})")
        return index
