"""Generates text with a Llama-architecture model, on CUDA, Vulkan, WebGPU or in a browser."""

import argparse
import itertools
import math
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import lanewise as lw
from llm import files, speed, web
from llm.checkpoint import LLAMA_3_8B, Checkpoint, ModelError, seeded
from llm.model import Model, build, check_prompt
from llm.text import Tokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FORMATS = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "mxfp4"]


def between(kind: type, least: float, most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        value: float = kind(text)
        if not least <= value <= most:
            raise argparse.ArgumentTypeError(f"must be from {least} to {most}")
        return value

    return number


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python examples/llm", description=__doc__)
    add = parser.add_argument
    add("prompt", nargs="?", default="Why is the sky blue?")
    add("--model", help=f"a GGUF file, a safetensors folder, or a name on the hub ({MODEL})")
    add("--tokenizer", help="the same, for the tokenizer alone (the model's own)")
    add("--target", help="cuda, vulkan or webgpu (the best device)")
    add("--format", choices=FORMATS, help="quantize the matrices that are not quantized yet")
    add("--raw", action="store_true", help="continue the prompt, without the chat template")
    add("--tokens", type=between(int, 1, math.inf), default=128, help="the most to make (128)")
    add("--context", type=between(int, 2, 1 << 20), default=2048, help="tokens in all (2048)")
    add("--temperature", type=between(float, 0, 100), default=0.0, help="0 takes the likeliest (0)")
    add("--seed", type=between(int, 0, 2**32 - 1), default=0, help="of the sampling (0)")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--bench", action="store_true", help="time --model, or Llama-3-8B's shapes in q4_0")
    mode("--web", type=Path, metavar="FOLDER", help="export a page with the model, and serve it")
    add("--port", type=between(int, 0, 65535), default=8000, help="for --web (8000)")
    return parser.parse_args()


def write(
    model: Model, tokenizer: Tokenizer, prompt: list[int], options: argparse.Namespace, ahead: int
) -> None:
    made = model.generate(prompt, options.tokens, options.temperature, options.seed, ahead)
    tokens: list[int] = []
    shown, start = "", time.perf_counter()
    for token in itertools.takewhile(lambda token: token not in tokenizer.ends, made):
        tokens.append(token)
        text = tokenizer.decode(tokens)
        print(text[len(shown) :], end="", flush=True)
        shown = text
    rate = (len(prompt) + len(tokens)) / (time.perf_counter() - start)
    print(flush=True)
    note = "; the context is full" * (len(prompt) + len(tokens) == model.context)
    print(f"{len(prompt)} + {len(tokens)} tokens, {rate:.1f} a second{note}", file=sys.stderr)


def run(options: argparse.Namespace) -> None:
    if options.bench:
        os.environ.update(speed.COLD)
    target = lw.Target(options.target)
    if not options.web and target.kind == "reference":
        raise ModelError("the model needs a device with CUDA, Vulkan or WebGPU; or try --web")

    def prepared(checkpoint: Checkpoint, format: str | None = options.format) -> Checkpoint:
        return checkpoint.quantized(format, target) if format else checkpoint

    if options.bench and not options.model:
        checkpoint = prepared(seeded(LLAMA_3_8B, distinct=False), options.format or "q4_0")
    else:
        path = files.locate(options.model or MODEL)
        checkpoint = prepared(files.read(path))
    if options.bench:
        print(f"{target.name}: {speed.measure(checkpoint, options.context, target)}")
        return
    source = files.locate(options.tokenizer or str(path), with_weights=False)
    tokenizer = Tokenizer(source, is_chat=not options.raw)
    if options.web:
        title = Path(options.model or MODEL).name
        web.export(options.web, checkpoint, options.context, title, tokenizer.ends)
        with web.server(options.web, tokenizer, options.port) as server:
            print(f"Open http://127.0.0.1:{server.server_port}/ (Ctrl-C stops)", flush=True)
            server.serve_forever()
    else:
        device = target.device or lw.Device(target.kind)
        prompt = tokenizer.encode(options.prompt)
        check_prompt(prompt, options.context, checkpoint.config.vocabulary)
        print(f"On {device.name}, through {device.kind}", file=sys.stderr)
        model = Model(build(checkpoint, options.context, target))
        write(model, tokenizer, prompt, options, 1 if device.is_software else speed.AHEAD)


def main() -> int:
    try:
        run(parse_options())
    except (ModelError, OSError, lw.Error) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
