"""Quantized weights beside PyTorch's tensors: on the caller's stream, and in graphs."""

import numpy as np
import pytest
import torch
from support.formats import assert_is_product, assert_same_bits, sample
from support.frameworks import DELAY_CYCLES

import lanewise as lw


def normal(*shape, seed=0):
    values = np.random.default_rng(seed).normal(size=shape).astype(np.float16)
    return torch.from_numpy(values).cuda()


def test_weights_come_from_tensors_and_stay_on_their_device():
    it = sample("gptq", (64, 256))
    tensors = {name: torch.from_numpy(array).cuda() for name, array in it.data.items()}
    w = lw.quantized(tensors, "gptq", (64, 256))
    for tensor in tensors.values():
        tensor.zero_()
    assert w.device.kind == "cuda"
    assert_same_bits(torch.from_dlpack(lw.ops.dequantize(w)).cpu().numpy(), it.values)
    x = normal(4, 64)
    assert lw.ops.quantize(x, "q8_0").tobytes() == lw.ops.quantize(x.cpu(), "q8_0").tobytes()


def test_linear_runs_on_the_current_stream():
    it = sample("q4_k", (256, 512), tame=True)
    w, values = it.on("cuda"), normal(2, 3, 512)
    x = torch.zeros_like(values)
    lw.ops.linear(x, w)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY_CYCLES)
        x.copy_(values)
        y = lw.ops.linear(x, w).cpu()
    assert_is_product(y.numpy(), values.cpu().numpy(), it.values)


@pytest.mark.parametrize(("batch", "activations"), [(1, None), (1, "int8"), (64, None)])
def test_linear_is_captured_in_a_graph_after_one_call(batch, activations):
    it = sample("gptq", (256, 512), tame=True)
    w, x = it.on("cuda"), normal(batch, 512)
    lw.ops.linear(x, w, activations)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = lw.ops.linear(x, w, activations)
    for seed in (1, 2):
        x.copy_(normal(batch, 512, seed=seed))
        graph.replay()
        assert_is_product(y.cpu().numpy(), x.cpu().numpy(), it.values, int8=bool(activations))
