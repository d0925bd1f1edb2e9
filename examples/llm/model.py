"""Builds the kernels, puts the weights on a device, and generates tokens there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

import lanewise as lw
from llm import kernels
from llm.checkpoint import Checkpoint, Config, ModelError, Weight


@dataclass(frozen=True)
class Program:
    config: Config
    context: int
    target: lw.Target
    kernels: dict[str, lw.Kernel]
    steps: list[tuple[str, dict[str, Weight]]]
    """The kernel and the weights of the embedding, of each layer, and of the head."""


def build(checkpoint: Checkpoint, context: int, target: lw.Target) -> Program:
    """Layers whose weights have the same formats share a kernel."""
    config, parts = checkpoint.config, checkpoint.parts()
    first, *layers, last = ({name: (w.shape, w.kind) for name, w in p.items()} for p in parts)
    names = [f"layer{layers.index(forms)}" for forms in layers]
    built = {
        "embed": kernels.build_embed(context, first, target),
        "head": kernels.build_head(config, last, target),
        "choose": kernels.build_choose(config, context, target),
        "advance": kernels.build_advance(target),
    }
    for name, forms in dict(zip(names, layers, strict=True)).items():
        built[name] = kernels.build_layer(config, context, forms, target)
    steps = list(zip(["embed", *names, "head"], parts, strict=True))
    return Program(config, context, target, built, steps)


def check_prompt(prompt: Sequence[int], context: int, vocabulary: int) -> None:
    if not 0 < len(prompt) < context:
        raise ModelError(f"the prompt has {len(prompt)} tokens; the context is {context}")
    if not 0 <= min(prompt) <= max(prompt) < vocabulary:
        raise ModelError(f"the prompt has tokens outside the model's {vocabulary}")


class Model:
    def __init__(self, program: Program) -> None:
        config, context = program.config, program.context
        device = program.target.device or program.target.kind
        self._kernels = program.kernels
        self.context, self._vocabulary = context, config.vocabulary
        self._tokens = lw.zeros((context,), "int32", device)
        self._position = lw.zeros((1,), "int32", device)
        self.logits = lw.zeros((config.vocabulary,), "float32", device)
        """Those from which the last token was chosen."""

        def upload(kernel: lw.Kernel, name: str, weight: Weight) -> lw.Array | lw.Quantized:
            if not weight.is_quantized:
                return lw.array(weight.data, device)
            return kernel.repack(name, weight.stored(program.target))

        (embed, table), *layers, (head, output) = (
            (built, [upload(built, *entry) for entry in weights.items()])
            for built, weights in ((self._kernels[name], part) for name, part in program.steps)
        )
        rotations = lw.array(config.rotations(context), device)
        cache = (config.groups, context, config.head_size)
        caches = [[lw.zeros(cache, "float16", device) for _ in range(2)] for _ in layers]
        with lw.record() as self._read:
            x = embed(self._tokens, self._position, *table)
            for (layer, weights), (keys, values) in zip(layers, caches, strict=True):
                x = layer(x, self._position, rotations, keys, values, *weights)
            self._kernels["advance"](self._position)
        with lw.record() as self._predict:
            self._read.replay()
            head(x, *output, self.logits)

    def generate(
        self,
        prompt: Sequence[int],
        count: int,
        temperature: float = 0,
        seed: int = 0,
        ahead: int = 1,
    ) -> Iterator[int]:
        """Up to `count` tokens, as the context allows. The device makes `ahead` for each wait."""
        check_prompt(prompt, self.context, self._vocabulary)
        self._tokens.write(np.pad(np.array(prompt, np.int32), (0, self.context - len(prompt))))
        self._position.write(np.zeros(1, np.int32))
        with lw.record() as step:
            self._predict.replay()
            self._kernels["choose"](self.logits, temperature, seed, self._position, self._tokens)
        for _ in prompt[1:]:
            self._read.replay()
        end = min(len(prompt) + count, self.context)
        for start in range(len(prompt), end, ahead):
            stop = min(start + ahead, end)
            for _ in range(start, stop):
                step.replay()
            yield from self._tokens.numpy()[start:stop].tolist()
