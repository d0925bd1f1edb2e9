"""The side that needs PyTorch: timing in graphs, Humming, and PyTorch's own int4 kernel."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from benchmarks.cuda import download, poison, time_in_graph, upload
from benchmarks.quantized.layers import SCALED, Layer, scaled_codes
from benchmarks.results import WrongOutput

# Takes the activations and one set of weights.
Contender = Callable[[torch.Tensor, Any], torch.Tensor]

HUMMING_FORMATS: dict[str, dict[str, object]] = {
    "int4": {"dtype": "int4"},
    "ocp_mxfp4": {"dtype": "float4e2m1", "scale_dtype": "float8e8m0"},
    "nvfp4": {"dtype": "float4e2m1", "scale_dtype": "float8e4m3", "scale_2_type": "tensor"},
}
# Where a sweep of its int4 kernels on an H100 beat Humming's own choice. For M, N and K: the unit,
# the block's and the warp's tiles, the stages, the blocks on a processor, and what is switched on.
HUMMING_SETTINGS = {
    (1, 4096, 4096): ("mma", (8, 64, 512), (8, 32, 64), 4, 1, ""),
    (1, 14336, 4096): ("mma", (8, 64, 256), (8, 32, 64), 4, 2, ""),
    (1, 28672, 8192): ("mma", (8, 64, 256), (8, 32, 64), 4, 2, ""),
    (16, 4096, 4096): ("mma", (16, 64, 512), (16, 32, 64), 4, 1, ""),
    (16, 14336, 4096): ("mma", (16, 64, 256), (16, 32, 64), 4, 2, ""),
    (16, 4096, 14336): ("wgmma", (16, 128, 128), (16, 32, 64), 4, 2, "tma warp_spec stream_k"),
    (16, 28672, 8192): ("mma", (16, 64, 128), (16, 32, 64), 4, 4, ""),
    (64, 4096, 4096): ("mma", (32, 64, 256), (32, 32, 64), 4, 1, "tma warp_spec"),
    (64, 14336, 4096): ("wgmma", (64, 128, 128), (64, 32, 64), 6, 1, "tma warp_spec"),
    (64, 28672, 8192): ("wgmma", (64, 256, 128), (64, 64, 64), 4, 1, "tma warp_spec"),
    (256, 4096, 4096): ("wgmma", (64, 128, 128), (64, 32, 64), 4, 1, "tma warp_spec"),
}


def time_contender(layer: Layer, contender: Contender, sets: Sequence[Any]) -> float:
    x = upload(layer.activations())
    outputs: list[list[torch.Tensor]] = [[] for _ in sets]

    def call(index: int) -> None:
        outputs[index] = [contender(x, sets[index])]

    calls = [functools.partial(call, index) for index in range(len(sets))]
    microseconds = time_in_graph(calls, lambda: poison(outputs), layer.burst)
    for output in (outputs[0], outputs[-1]):
        layer.check(download(output[0]))
    return microseconds


def codes_and_scales(layer: Layer) -> list[torch.Tensor]:
    weights = layer.weights
    rows = upload(weights.rows)
    parts = scaled_codes(weights.format, weights.depth)[:2]
    return [x.view(torch.uint8)[rows].view(x.dtype) for x in map(upload, parts)]


def tinygemm(layer: Layer) -> tuple[Contender, Any]:
    codes, scales = codes_and_scales(layer)
    packed = torch._convert_weight_to_int4pack(codes[:, ::2] << 4 | codes[:, 1::2], 8)
    with_offsets = torch.stack([scales.T, torch.zeros_like(scales.T)], -1).contiguous()
    group = SCALED["int4"][1]
    return lambda x, w: torch._weight_int4pack_mm(x, w[0], group, w[1]), (packed, with_offsets)


def humming(layer: Layer, tuned: bool) -> tuple[Contender, Any]:
    from humming import ops, tune
    from humming.layer import HummingLayer

    weights = layer.weights
    schema = {**HUMMING_FORMATS[weights.format], "group_size": SCALED[weights.format][1]}
    module = HummingLayer(weights.n, weights.depth, schema, None, torch_dtype=torch.bfloat16).cuda()
    codes, scales = codes_and_scales(layer)
    module.load_from_tensors(
        {
            "weight": ops.pack_weight(codes.int(), 4),
            "weight_scale": scales,
            "weight_scale_2": torch.ones(1),
        }
    )
    module.transform()
    settings = tune.get_heuristics_config(module.humming_config, shape_m=layer.m)
    settings = {**settings, "use_pdl": True}
    if tuned:
        *values, switches = HUMMING_SETTINGS[layer.m, weights.n, weights.depth]
        names = ["mma_type", "block_shape", "warp_shape", "num_stages", "num_ctas_per_sm"]
        settings.update(zip(names, values, strict=True))
        settings.update({f"use_{x}": x in str(switches) for x in ("tma", "warp_spec", "stream_k")})
    return lambda x, w: w(x, tuning_config=settings, use_pdl=True), module


PEERS: dict[str, Callable[[Layer], tuple[Contender, Any]]] = {
    "Humming": functools.partial(humming, tuned=False),
    "Humming, tuned": functools.partial(humming, tuned=True),
    "PyTorch int4": tinygemm,
}


def peers_of(layer: Layer) -> list[str]:
    """PyTorch's kernel is made for few rows."""
    weights = layer.weights
    takes_part = {
        "Humming": True,
        "Humming, tuned": (layer.m, weights.n, weights.depth) in HUMMING_SETTINGS,
        "PyTorch int4": weights.format == "int4" and layer.m <= 16,
    }
    return [peer for peer in PEERS if takes_part[peer]]


def compile_peer(layer: Layer, peer: str) -> None:
    """Fills its cache on disk."""
    contender, weights = PEERS[peer](layer)
    contender(upload(layer.activations()), weights)
    torch.cuda.synchronize()


def time_peer(layer: Layer, peer: str) -> float:
    contender, weights = PEERS[peer](layer)
    try:
        return time_contender(layer, contender, [copy.deepcopy(weights) for _ in range(layer.sets)])
    except WrongOutput as error:
        raise WrongOutput(f"from {peer}, {error}") from error


@functools.cache
def best_peer(layer: Layer) -> tuple[float, str]:
    return min((time_peer(layer, peer), peer) for peer in peers_of(layer))
