"""examples/llm against `transformers`, on seeded weights of SmolLM2-135M's shapes."""

import pytest

import lanewise as lw
from llm.checkpoint import Config, seeded

SMOLLM2 = Config(576, 1536, 30, 9, 3, 64, 49152, theta=100_000.0)


@pytest.mark.parametrize("format", [None, "q8_0", "q4_0"])
def test_logits_and_greedy_tokens_are_those_of_transformers(format):
    from benchmarks.language_model import accuracy

    checkpoint = seeded(SMOLLM2, distinct=False)
    if format:
        checkpoint = checkpoint.quantized(format, lw.Target("cuda"))
    reference = accuracy.Reference(checkpoint)
    for api in ("cuda", "vulkan", "webgpu"):
        made = accuracy.generate(checkpoint, api, list(range(100, 4100, 50)))
        error, same = reference.compare(*made)
        assert error <= accuracy.TOLERANCE and same == accuracy.TOKENS, (api, error, same)
