"""Times examples/llm on each API beside llama.cpp, on seeded q4_0 weights of Llama-3-8B's shapes.

It needs an NVIDIA GPU, `transformers` with PyTorch, and a `llama-bench` with Vulkan on PATH.
"""

import argparse
import os
import shutil
import sys

import lanewise as lw
from benchmarks.language_model import peer
from llm import speed
from llm.checkpoint import LLAMA_3_8B, seeded

# The share of the limit on CUDA, and of llama.cpp's speed on the others; and the seconds to build.
GOALS = {"cuda": (0.6, 10), "vulkan": (1.25, 2), "webgpu": (1.0, 2)}


def main() -> int:
    argparse.ArgumentParser("python -m benchmarks.language_model", None, __doc__).parse_args()
    if not shutil.which("llama-bench"):
        sys.exit("error: llama-bench is not on PATH; conda-forge's llama.cpp has one with Vulkan")
    os.environ.update(speed.COLD)
    checkpoint = seeded(LLAMA_3_8B, distinct=False).quantized("q4_0", lw.Target("cuda"))
    ours = {}
    for api in GOALS:
        ours[api] = speed.measure(checkpoint, 2048, lw.Target(api))
        print(f"{api}: {ours[api]}", flush=True)
    theirs = peer.tokens_a_second(checkpoint)
    print(f"llama.cpp on Vulkan: {theirs:.0f} tokens a second", flush=True)

    from benchmarks.cuda import read_bandwidth
    from benchmarks.language_model.accuracy import TOLERANCE, Reference

    limit = read_bandwidth() * 1e6 / ours["cuda"].weight_bytes
    print(f"reading the weights allows {limit:.0f}", flush=True)
    reference = Reference(checkpoint)
    status = 0
    for api, (goal, seconds) in GOALS.items():
        error, _ = reference.compare(ours[api].tokens, ours[api].logits[None])
        ratio = ours[api].tokens_a_second / (limit if api == "cuda" else theirs)
        met = ratio >= goal and ours[api].build_seconds <= seconds
        verdict = "WRONG" if not error <= TOLERANCE else "met" if met else "missed"
        print(f"{api:7} {ratio:.2f} (goal {goal}), error of the last logits {error:.4f}: {verdict}")
        status |= verdict == "WRONG"
    return status


if __name__ == "__main__":
    sys.exit(main())
