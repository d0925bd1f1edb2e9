"""All that needs PyTorch: timing in CUDA graphs, torch.compile, and the card's bandwidths."""

import functools
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import lanewise as lw
from benchmarks.results import POISON, WrongOutput, check
from benchmarks.timing import Burst, Call
from benchmarks.workloads import E4M3_LARGEST, SMALLEST_RANGE, Workload, data

Tensors = list[torch.Tensor]

# Calls rotate over this many sets of buffers. The smallest set is near four times an H100's L2.
SETS = 4
IN_GRAPH = Burst(calls=12, repeats=15)


def time_in_graph(calls: Sequence[Call], after_capture: Call, burst: Burst = IN_GRAPH) -> float:
    """The median microseconds of one call on the device, free of the host's cost to launch it."""
    for call in calls:
        call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for index in range(burst.calls):
            calls[index % len(calls)]()
    after_capture()
    torch.cuda.synchronize()
    time.sleep(burst.rest_seconds)
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(burst.repeats + 1)]
    for mark in marks:
        graph.replay()
        mark.record()
    torch.cuda.synchronize()
    milliseconds = [marks[i].elapsed_time(marks[i + 1]) for i in range(burst.repeats)]
    return float(statistics.median(milliseconds)) * 1e3 / burst.calls


def upload(array: NDArray[Any]) -> torch.Tensor:
    return torch.from_numpy(array.view(np.uint8)).cuda().view(getattr(torch, array.dtype.name))


def download(tensor: torch.Tensor) -> NDArray[Any]:
    values: NDArray[Any] = tensor.view(torch.uint8).cpu().numpy()
    return values.view(str(tensor.dtype).removeprefix("torch."))


def copies(arrays: list[NDArray[Any]]) -> list[Tensors]:
    first = [upload(array) for array in arrays]
    return [first, *([tensor.clone() for tensor in first] for _ in range(SETS - 1))]


def poison(sets: list[Tensors]) -> None:
    for tensors in sets:
        for tensor in tensors:
            tensor.view(torch.uint8).fill_(POISON)


def check_alike(sets: list[Tensors]) -> None:
    """All sets had the same inputs, so only the first has to travel to the host."""
    for tensors in sets[1:]:
        for tensor, first in zip(tensors, sets[0], strict=True):
            if not torch.equal(tensor.view(torch.uint8), first.view(torch.uint8)):
                raise WrongOutput("two calls on equal inputs gave different outputs")


def time_kernel(kernel: lw.Kernel, workload: Workload) -> float:
    arrays, answers = data(workload)
    inputs, outputs = copies(arrays), copies(answers)
    calls = [functools.partial(kernel, *a, *b) for a, b in zip(inputs, outputs, strict=True)]
    microseconds = time_in_graph(calls, lambda: poison(outputs))
    check_alike(outputs)
    for output, answer in zip(outputs[0], answers, strict=True):
        check(download(output), answer)
    return microseconds


def cast(dtype: str, clamps: bool) -> Callable[..., Tensors]:
    kind = getattr(torch, dtype)
    return lambda x: [(x.clamp(-E4M3_LARGEST, E4M3_LARGEST) if clamps else x).to(kind)]


def quantize_rows() -> Callable[..., Tensors]:
    def formula(x: torch.Tensor) -> Tensors:
        absmax = x.float().abs().amax(1).clamp_min(SMALLEST_RANGE)
        # A number over a tensor would be a reciprocal and a product: two roundings.
        inverse = torch.full_like(absmax, E4M3_LARGEST) / absmax
        scaled = (x.float() * inverse[:, None]).clamp(-E4M3_LARGEST, E4M3_LARGEST)
        return [scaled.to(torch.float8_e4m3fn), inverse]

    return formula


FORMULAS: dict[str, Callable[..., Callable[..., Tensors]]] = {
    "cast": cast,
    "quantize_rows": quantize_rows,
}


@functools.cache
def time_torch_compile(workload: Workload) -> float:
    assert workload.peer
    name, *options = workload.peer
    torch.compiler.reset()
    compiled = torch.compile(FORMULAS[name](*options), dynamic=False, fullgraph=True)
    arrays, answers = data(workload)
    inputs = copies(arrays)
    outputs: list[Tensors] = [[] for _ in inputs]

    def call(index: int) -> None:
        outputs[index] = compiled(*inputs[index])

    calls = [functools.partial(call, index) for index in range(SETS)]
    microseconds = time_in_graph(calls, lambda: poison(outputs))
    check_alike(outputs)
    # Inductor always saturates e4m3 and divides approximately, so a few elements may differ.
    try:
        check(download(outputs[0][0]), answers[0], tolerated=answers[0].size // 100)
    except WrongOutput as error:
        raise WrongOutput(f"from torch.compile, {error}") from error
    return microseconds


@functools.cache
def copy_bandwidth() -> float:
    """Bytes read and written in a microsecond by PyTorch's copy of 256 MiB."""
    sources = torch.randn(SETS, 1 << 26, device="cuda")
    results = torch.empty_like(sources)
    calls = [functools.partial(results[i].copy_, sources[i]) for i in range(SETS)]
    microseconds = time_in_graph(calls, results.zero_)
    if not torch.equal(results, sources):
        raise WrongOutput("PyTorch's copy differs from its source")
    return float(2 * sources[0].nbytes / microseconds)


@functools.cache
def read_bandwidth() -> float:
    """Bytes read in a microsecond by PyTorch's sum of 1 GiB."""
    sources = torch.rand(SETS, 1 << 28, device="cuda")
    sums = [torch.empty((), device="cuda") for _ in range(SETS)]
    calls = [functools.partial(torch.sum, sources[i], 0, out=sums[i]) for i in range(SETS)]
    microseconds = time_in_graph(calls, lambda: [total.zero_() for total in sums])
    if not torch.allclose(torch.stack(sums).double(), sources.double().sum(1), rtol=1e-4):
        raise WrongOutput("PyTorch's sum differs from the same in float64")
    return float(sources[0].nbytes / microseconds)


BANDWIDTHS = {"copy": copy_bandwidth, "read": read_bandwidth}
