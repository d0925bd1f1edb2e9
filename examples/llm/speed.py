"""Measures tokens a second at batch 1, and the time to build all kernels."""

import time
from dataclasses import dataclass

import numpy as np

import lanewise as lw
from llm.checkpoint import Checkpoint
from llm.model import Model, Program, build

DEPTH, TIMED, AHEAD = 512, 128, 16
# Switches off the caches on disk: ours, NVIDIA's and Mesa's.
COLD = {"LANEWISE_CACHE_MB": "0", "__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "1"}


@dataclass(frozen=True)
class Speed:
    tokens_a_second: float
    weight_bytes: int
    """What one token reads."""
    build_seconds: float
    tokens: list[int]
    """The prompt, and what followed."""
    logits: np.ndarray
    """Those from which the last token was chosen."""

    def __str__(self) -> str:
        return (
            f"{self.tokens_a_second:.0f} tokens a second after {DEPTH} of context, which reads "
            f"weights at {self.tokens_a_second * self.weight_bytes / 1e9:.0f} GB/s; "
            f"building the kernels took {self.build_seconds:.2f} s"
        )


def timed_build(checkpoint: Checkpoint, context: int, target: lw.Target) -> tuple[Program, float]:
    """The kernels that repack weights are built at their first use, so that counts too."""
    start = time.perf_counter()
    program = build(checkpoint, context, target)
    seconds = time.perf_counter() - start
    for kernel, weights in dict(program.steps).items():
        stored = {name: each.stored(target) for name, each in weights.items() if each.is_quantized}
        lw.synchronize()
        start = time.perf_counter()
        for name in stored:
            program.kernels[kernel].repack(name, stored[name])
        seconds += time.perf_counter() - start
    return program, seconds


def measure(checkpoint: Checkpoint, context: int, target: lw.Target) -> Speed:
    program, seconds = timed_build(checkpoint, max(context, DEPTH + AHEAD + TIMED), target)
    model = Model(program)
    prompt = np.random.default_rng(0).integers(checkpoint.config.vocabulary, size=DEPTH).tolist()
    made = model.generate(prompt, AHEAD + TIMED, ahead=AHEAD)
    tokens = prompt + [next(made) for _ in range(AHEAD)]
    start = time.perf_counter()
    tokens += made
    rate = TIMED / (time.perf_counter() - start)
    read = sum(weight.data.nbytes for part in checkpoint.parts()[1:] for weight in part.values())
    return Speed(rate, read, seconds, tokens, model.logits.numpy())
