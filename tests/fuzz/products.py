"""Random matrix products with default schedules, and random answers to the tuner's choices.

General programs are too small to reach matrix units, rings and decoded weights. Plain operands are
small whole numbers, so that their sums are exact in any order.
"""

import math

import ml_dtypes
import numpy as np
from support import formats

import lanewise as lw
from fuzz.cases import Outcome, WrongValue

E4M3, E5M2 = "float8_e4m3fn", "float8_e5m2"
PAIRS = [
    *((dtype, dtype) for dtype in ("float32", "float16", "bfloat16", E4M3)),
    *((a, b) for a in ("int8", "uint8") for b in ("int8", "uint8", "int4", "uint2")),
    *[(E4M3, E5M2), ("bfloat16", "int8"), ("float16", "uint4"), ("float32", "float4_e2m1fn")],
]
FORMATS = [*formats.ALL, "gptq:bfloat16=1", "gptq:bits=2,group=32"]
ROWS = [1, 1, 1, 2, 3, 5, 8, 9, 16, 17, 33, 64, 65, 128, 130, 257]
COLUMNS = [1, 7, 16, 24, 33, 64, 72, 128, 136, 200, 256, 264, 520]
DEPTHS = [1, 7, 16, 32, 48, 64, 100, 128, 192, 256, 320, 512, 1024, 1152, 2304, 4096]
# Exact steps of an epilogue. Each is a text for both `lw` and NumPy, with `t` for the total.
STEPS = {
    "int32": [
        *["t >> 7", "t & 0x7FFFFFFF", "(t >> 24).astype('uint8').astype('int32')", "t // 3"],
        *["t % 7", "t * 65521", "lw.abs(t)", "lw.minimum(t, 0)", "lw.where(t < 0, t + 1, -t)"],
    ],
    "float32": [
        *["lw.abs(t)", "-t", "lw.where(lw.isnan(t), 0, t)", "lw.floor(t * 0.25)"],
        *["lw.maximum(t, 0)", "t.astype('bfloat16').astype('float32')"],
        "t.astype('int32').astype('uint8').astype('float32')",
    ],
}
OUTPUTS = ["bfloat16", "float16", "int8", "uint4", E4M3]
# What the simulator multiplies in about a second.
MOST_TERMS = 1 << 22
# Of the sum of the terms' sizes: far more than any order costs, and less than a term.
SLACK = 2.0**-17


class Product:
    """Writes the definition's lines, and works out its arguments and its answer."""

    def __init__(self, choices):
        self._choices = choices
        self._rng = np.random.default_rng(choices.seed)
        self.lines, self.arguments, self.repacked = [], {}, set()
        self._choose_operands()
        self._x, x = self._activations()
        total, self.answer, self.bound = self._sum("W", x)
        self._finish(total, x)

    def _choose_operands(self):
        choices = self._choices
        choices.enter("operands")
        self._is_blocked = choices.chance(0.5)
        if self._is_blocked:
            self._types = choices.pick(["float32", "float16", "bfloat16", "int8"]), None
            self._format = choices.pick(FORMATS)
        else:
            self._types = choices.pick(PAIRS)
        is_whole = not self._is_blocked and all("int" in dtype for dtype in self._types)
        self._wide = "int32" if is_whole else "float32"

        choices.enter("sizes")
        self._batch = (2,) if choices.chance(0.15) else ()
        rows, columns, depth = (choices.pick(sizes) for sizes in (ROWS, COLUMNS, DEPTHS))
        while rows * columns * depth > MOST_TERMS:
            depth //= 2
        if self._is_blocked:
            is_grouped = self._format.startswith(("gptq", "awq"))
            is_long = self._format.endswith(("_k", "_xs"))
            depth += -depth % (256 if is_long else 128 if is_grouped else 32)
            columns += -columns % (16 if is_grouped else 1)
        self._rows, self._columns, self._depth = rows, columns, depth
        self.lines.append("m = lw.var('m')" if choices.chance(0.3) else f"m = {rows}")
        self.lines.append(f"k = lw.reduce_axis({depth}, name='k')")

    def _input(self, name, index, dtype, values=None):
        """Returns the text of a read, and the values with the axes in the order of `index`."""
        extents = {"b": 2, "i": self._rows, "j": self._columns, "k": self._depth}
        shape = [math.ceil(extents[text[0]] / int(text.partition("//")[2] or 1)) for text in index]
        if values is None:
            limits = ml_dtypes.iinfo(dtype) if "int" in dtype else None
            is_full = limits and self._wide == "int32"
            least, most = (limits.min, limits.max) if is_full else (-3 * (dtype[0] != "u"), 3)
            values = range(least, most + 1)
        data = self._rng.choice(values, shape)
        if name in "XWV" and self._choices.chance(0.15):
            stored, index = data.swapaxes(-1, -2), [*index[:-2], index[-1], index[-2]]
        else:
            stored = data
        self.arguments[name] = np.ascontiguousarray(stored).astype(dtype)
        sizes = [
            "m" if text == "i" else str(n) for text, n in zip(index, stored.shape, strict=True)
        ]
        self.lines.append(
            f"{name} = lw.placeholder([{', '.join(sizes)}], {dtype!r}, name={name!r})"
        )
        return f"{name}[{', '.join(index)}].astype({self._wide!r})", data.astype(np.float64)

    def _scaled(self, name, axis, text, data):
        if self._wide == "int32" or not self._choices.chance(0.2):
            return text, data
        run = self._choices.pick([32, 128])
        scale, factors = self._input(f"{name}scale", [axis, f"k // {run}"], "float32", [0.5, 1, 2])
        return f"({text} * {scale})", data * factors.repeat(run, axis=1)[:, : self._depth]

    def _activations(self):
        self._choices.enter("X")
        index = ["b"] * len(self._batch) + ["i", "k"]
        return self._scaled("X", "i", *self._input("X", index, self._types[0]))

    def _weights(self, name):
        choices = self._choices
        choices.enter(name)
        if not self._is_blocked:
            return self._scaled(name, "j", *self._input(name, ["j", "k"], self._types[1]))
        shape = (self._columns, self._depth)
        it = formats.sample(self._format, shape, tame=True, seed=self._rng.integers(1 << 32))
        self.arguments[name] = it
        if choices.chance(0.8):
            self.repacked.add(name)
        self.lines.append(
            f"{name} = lw.placeholder({shape}, {it.format!r}, name={name!r}, "
            f"repacked={name in self.repacked})"
        )
        narrow = self._types[0]
        if narrow.endswith("16") and choices.chance(0.7):
            rounded = it.values.astype(narrow).astype(np.float64)
            return f"{name}[j, k].astype({narrow!r}).astype('float32')", rounded
        return f"{name}[j, k]", it.values.astype(np.float64)

    def _sum(self, name, x):
        text, w = self._weights(name)
        bound = np.abs(x).sum(-1, keepdims=True) * np.abs(w).max(1) * SLACK * self._is_blocked
        return f"lw.sum({self._x} * {text}, axis=k)", x @ w.T, bound

    def _finish(self, text, x):
        choices = self._choices
        choices.enter("epilogue")
        outer = ["b"] * len(self._batch) + ["i", "j"]
        if choices.chance(0.2):
            other, answer, bound = self._sum("V", x)
            text = f"lw.maximum({text}, {other})"
            self.answer, self.bound = np.maximum(self.answer, answer), np.maximum(self.bound, bound)
        if choices.chance(0.2):
            signs, values = self._input("Sign", ["i"], self._wide, [-1, 1])
            text, self.answer = f"{text} * {signs}", self.answer * values[:, None]
        for name, index in [("Bias", ["j"]), ("Rest", outer)]:
            if choices.chance(0.2):
                added, values = self._input(name, index, self._wide, range(-9, 10))
                text, self.answer = f"{text} + {added}", self.answer + values
        self.dtype = self._wide
        if self._is_blocked:
            self.bound = self.bound + np.abs(self.answer) * SLACK
        else:
            text = self._exact_steps(text)
        shape = [*map(str, self._batch), "m", str(self._columns)]
        if choices.chance(0.15):
            shape, outer = shape[::-1], outer[::-1]
            self.answer, self.bound = self.answer.T, self.bound.T
        self.lines.append(
            f"Y = lw.compute(({', '.join(shape)}), lambda {', '.join(outer)}: {text}, name='Y')"
        )

    def _exact_steps(self, text):
        choices = self._choices
        values = self.answer.astype(self._wide)
        while choices.chance(0.4):
            step = f"(lambda t: {choices.pick(STEPS[self._wide])})"
            text, values = f"{step}({text})", eval(step, {"lw": np})(values)
        if choices.chance(0.3):
            self.dtype = choices.pick(OUTPUTS)
            limits = (ml_dtypes.iinfo if "int" in self.dtype else ml_dtypes.finfo)(self.dtype)
            text = f"({text}).astype('float32').astype({self.dtype!r}, saturate=True)"
            values = np.clip(values.astype(np.float32), float(limits.min), float(limits.max))
        self.answer = values.astype(self.dtype).astype(np.float64)
        return text


def build_with_choices(choices, output, arguments, target, lines):
    """Changes one choice at a time, as the tuner does, and keeps the changes that build."""
    choices.enter("tuning")
    answers = {}
    kernel = lw.build(output, arguments, target, answers)
    for _ in range(choices.below(5)):
        if not kernel.alternatives:
            break
        name = choices.pick(sorted(kernel.alternatives))
        changed = answers | {name: choices.pick(kernel.alternatives[name])}
        lines.append(f"choices = {changed}")
        try:
            kernel, answers = lw.build(output, arguments, target, changed), changed
        except (lw.ScheduleError, lw.TargetError):
            lines.pop()
    return kernel


def try_product(choices, target):
    """Runs on the `lw.Target`'s device, or in the simulator if it has none."""
    product = Product(choices)
    lines, names = product.lines, {"lw": lw}
    try:
        exec("\n".join(lines), names)
        tensors = [names[name] for name in [*product.arguments, "Y"]]
        kernel = build_with_choices(choices, names["Y"], tensors, target, lines)
        arrays = []
        for name, value in product.arguments.items():
            if isinstance(value, formats.Sample):
                value = value.on(target.device or "reference")
            arrays.append(kernel.repack(name, value) if name in product.repacked else value)
        found = np.full(product.answer.shape, 7, product.dtype)
        lines.append(f"# called for a result of {found.shape}")
        (kernel if target.device else kernel.simulate)(*arrays, found)
        wrong = ~(np.abs(found.astype(np.float64) - product.answer) <= product.bound)
        if wrong.any():
            at = tuple(map(int, np.argwhere(wrong)[0]))
            raise WrongValue(
                f"the result differs from NumPy's in {wrong.sum()} of {wrong.size} elements: "
                f"Y{list(at)} is {found[at]}, not {product.answer[at]}"
            )
    except Exception as error:
        is_crowded = isinstance(error, lw.TargetError) and "buffers in one launch" in str(error)
        message = f"{type(error).__name__}: {error}"
        return Outcome("refused" if is_crowded else "failed", "\n".join(lines), message)
    return Outcome("passed", "\n".join(lines), compared=found.size)
