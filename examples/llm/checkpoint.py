"""A model's sizes and weights on the host, under GGUF's names."""

import math
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

import lanewise as lw

Array = NDArray[Any]
Forms = dict[str, tuple[tuple[int, ...], str]]
"""For each tensor of a kernel, its shape and its type or block format."""


class ModelError(Exception):
    """What the user named cannot be run."""


@dataclass(frozen=True)
class Config:
    width: int
    hidden: int
    layers: int
    heads: int
    groups: int
    """Of heads that share keys and values."""
    head_size: int
    vocabulary: int
    epsilon: float = 1e-5
    theta: float = 500_000.0
    slowdowns: tuple[float, ...] = field(default=(1.0,), repr=False)
    """What divides each frequency of the rotary positions."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            kinds = (int, float) if name in ("epsilon", "theta") else int
            if name != "slowdowns" and not (isinstance(value, kinds) and value > 0):
                raise ModelError(f"the model states {value!r} for its {name}")

    def shapes(self) -> dict[str, tuple[int, ...]]:
        queries, keys = self.heads * self.head_size, self.groups * self.head_size
        layer = {
            "attn_norm": (self.width,),
            "attn_q": (queries, self.width),
            "attn_k": (keys, self.width),
            "attn_v": (keys, self.width),
            "attn_output": (self.width, queries),
            "ffn_norm": (self.width,),
            "ffn_gate": (self.hidden, self.width),
            "ffn_up": (self.hidden, self.width),
            "ffn_down": (self.width, self.hidden),
        }
        return {
            "token_embd": (self.vocabulary, self.width),
            **{f"blk.{n}.{part}": layer[part] for n in range(self.layers) for part in layer},
            "output_norm": (self.width,),
            "output": (self.vocabulary, self.width),
        }

    def frequencies(self) -> Array:
        steps = np.arange(0, self.head_size, 2) / self.head_size
        return np.asarray(self.theta**-steps / self.slowdowns)

    def rotations(self, context: int) -> Array:
        angles = np.arange(context)[:, None] * self.frequencies()
        return np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)


LLAMA_3_8B = Config(4096, 14336, 32, 32, 8, 128, 128256)


@dataclass(frozen=True, eq=False)
class Weight:
    data: Array
    """The elements, or for a block format the bytes of each row."""
    kind: str
    shape: tuple[int, ...]

    @staticmethod
    def of(values: Array) -> "Weight":
        values = values.astype(np.float32) if values.ndim == 1 else values
        return Weight(values, values.dtype.name, values.shape)

    @property
    def is_quantized(self) -> bool:
        return self.kind in lw.formats()

    def stored(self, target: lw.Target) -> lw.Quantized:
        return lw.quantized(self.data, self.kind, self.shape, target)

    def quantized(self, format: str, target: lw.Target) -> "Weight":
        if self.is_quantized or len(self.shape) == 1:
            return self
        data = np.frombuffer(lw.ops.quantize(self.data, format, target).tobytes(), np.uint8)
        return Weight(data.reshape(self.shape[0], -1), format, self.shape)


@dataclass(frozen=True)
class Checkpoint:
    config: Config
    weights: dict[str, Weight]
    """A model that ties its output to its embeddings has one Weight under both names."""

    def __post_init__(self) -> None:
        shapes = self.config.shapes()
        for name, shape in shapes.items():
            if name not in self.weights:
                raise ModelError(f"the model lacks the tensor {name}")
            if self.weights[name].shape != shape:
                raise ModelError(f"{name} has the shape {self.weights[name].shape}, not {shape}")
        if others := sorted(self.weights.keys() - shapes.keys()):
            raise ModelError(f"the model has a tensor that Llama does not have: {others[0]}")
        if self.config.heads % self.config.groups:
            raise ModelError(f"{self.config.heads} heads make no {self.config.groups} equal groups")

    def parts(self) -> list[dict[str, Weight]]:
        """The weights of the embedding, of each layer and of the head, in their kernels' order."""
        parts: dict[str, dict[str, Weight]] = {}
        for name in self.config.shapes():
            layer, _, own = name.rpartition(".")
            parts.setdefault(layer or name.partition("_")[0], {})[own] = self.weights[name]
        return list(parts.values())

    def quantized(self, format: str, target: lw.Target) -> "Checkpoint":
        """Matrices that are quantized already stay as they are."""
        made = {weight: weight.quantized(format, target) for weight in set(self.weights.values())}
        return Checkpoint(self.config, {name: made[old] for name, old in self.weights.items()})


def seeded(config: Config, seed: int = 0, distinct: bool = True) -> Checkpoint:
    """Random bfloat16 weights. Unless `distinct`, the host holds one layer and repeats it."""
    rng = np.random.default_rng(seed)
    made: dict[str, Weight] = {}
    weights = {}
    for name, shape in config.shapes().items():
        key = name if distinct else name.rpartition(".")[2]
        if key not in made and len(shape) == 1:
            made[key] = Weight.of(rng.uniform(0.5, 1.5, shape))
        elif key not in made:
            # Drawing billions of numbers would take minutes, so rows are windows on fewer.
            pool = rng.normal(0, 1 / math.sqrt(shape[1]), 1 << 20).astype(ml_dtypes.bfloat16)
            rows = np.lib.stride_tricks.sliding_window_view(pool, shape[1])
            made[key] = Weight.of(rows[rng.choice(len(rows), shape[0], replace=False)])
        weights[name] = made[key]
    return Checkpoint(config, weights)
