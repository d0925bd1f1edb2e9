"""Compares the logits and 32 greedy tokens with those of `transformers`, in float32.

Quantized weights reach it as the `gguf` package decodes them. Exits with 1 if they disagree.
"""

import argparse
import functools
import itertools
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
import transformers

import lanewise as lw
from llm import files
from llm.checkpoint import Array, Checkpoint, Weight
from llm.command import MODEL
from llm.model import Model, build
from llm.text import Tokenizer

TOKENS = 32
# Of the logits' standard deviation. Nearly all of the error is from the float16 cache.
TOLERANCE = 0.02


class Reference:
    def __init__(self, checkpoint: Checkpoint, folder: Path | None = None) -> None:
        """With a folder, `transformers` reads for itself whatever was not quantized."""
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        model = self._model = self._read(folder) if folder else self._empty(checkpoint)
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, checkpoint.config.layers)
        decoded = functools.cache(self._decoded)
        for name, module in model.named_modules():
            weight = checkpoint.weights.get(names.get_name(name))
            if weight and (weight.is_quantized or not folder):
                module.weight = decoded(weight)
        model.to(self._device)

    @staticmethod
    def _read(folder: Path) -> Any:
        return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)

    @staticmethod
    def _empty(checkpoint: Checkpoint) -> Any:
        ours = checkpoint.config
        config = transformers.LlamaConfig(
            vocab_size=ours.vocabulary,
            hidden_size=ours.width,
            intermediate_size=ours.hidden,
            num_hidden_layers=ours.layers,
            num_attention_heads=ours.heads,
            num_key_value_heads=ours.groups,
            head_dim=ours.head_size,
            rms_norm_eps=ours.epsilon,
            rope_parameters={"rope_type": "default", "rope_theta": ours.theta},
        )
        with torch.device("meta"):
            model = transformers.LlamaForCausalLM(config)
        model.model.rotary_emb = type(model.model.rotary_emb)(config)
        return model

    def _decoded(self, weight: Weight) -> Any:
        values = weight.data
        if weight.is_quantized:
            values = gguf.dequantize(values, gguf.GGMLQuantizationType[weight.kind.upper()])
        tensor = torch.from_numpy(values.astype(np.float32, copy=False))
        return torch.nn.Parameter(tensor.to(self._device), requires_grad=False)

    def compare(self, tokens: Sequence[int], logits: Array) -> tuple[float, int]:
        """`logits` gave the last tokens. Returns their error, and how many it would choose too."""
        with torch.no_grad():
            given = torch.tensor([tokens[:-1]], device=self._device)
            theirs = self._model(given, logits_to_keep=len(logits)).logits[0].cpu().numpy()
        same = theirs.argmax(1) == tokens[-len(logits) :]
        return float(np.abs(logits - theirs).max() / theirs.std()), int(same.sum())


def generate(checkpoint: Checkpoint, target: str, prompt: list[int]) -> tuple[list[int], Array]:
    model = Model(build(checkpoint, 2048, lw.Target(target)))
    steps = [(token, model.logits.numpy()) for token in model.generate(prompt, TOKENS)]
    return prompt + [token for token, _ in steps], np.stack([logits for _, logits in steps])


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.language_model.accuracy", None, __doc__)
    parser.add_argument("--model", default=MODEL, help="a safetensors folder, or a name on the hub")
    parser.add_argument("--target", action="append", help="repeatable (each kind of device found)")
    parser.add_argument("--format", action="append", help="repeatable (none, q8_0 and q4_0)")
    options = parser.parse_args()
    targets = options.target or list(dict.fromkeys(device.kind for device in lw.devices()))
    folder = files.locate(options.model)
    plain = files.read(folder)
    prompt = Tokenizer(folder, is_chat=True).encode("Why is the sky blue?")
    status = 0
    for format, target in itertools.product(options.format or ["none", "q8_0", "q4_0"], targets):
        checkpoint = plain if format == "none" else plain.quantized(format, lw.Target(target))
        error, same = Reference(checkpoint, folder).compare(*generate(checkpoint, target, prompt))
        print(f"{format:5} {target:7} error {error:.4f}, {same} of {TOKENS} tokens", flush=True)
        status |= not (error <= TOLERANCE and same == TOKENS)
    return status


if __name__ == "__main__":
    sys.exit(main())
