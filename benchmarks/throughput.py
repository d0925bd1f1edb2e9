"""Times one workload on one target."""

import functools
from collections.abc import Callable

import numpy as np

import lanewise as lw
from benchmarks.results import POISON, Peer, Result, check
from benchmarks.timing import time_in_queue
from benchmarks.workloads import Workload, data

Scheduler = Callable[[list[lw.Tensor], list[lw.Tensor]], lw.Schedule]

# Fewer than on CUDA, because each set travels through the host.
PORTABLE_SETS = 2


def measure(
    workload: Workload, target: str, schedule: Scheduler | None = None, with_peer: bool = True
) -> Result:
    """`schedule(inputs, outputs)` replaces the default schedule."""
    inputs, outputs = workload.define()
    what = schedule(inputs, outputs) if schedule else outputs
    kernel = lw.build(what, [*inputs, *outputs], target=target)
    device = target.partition(":")[0]
    microseconds = time_kernel(kernel, workload, device)
    size = sum(array.nbytes for arrays in data(workload) for array in arrays)
    peer = time_peer(workload, device, size) if with_peer else None
    return Result(workload.name, target, microseconds, size, peer)


def time_kernel(kernel: lw.Kernel, workload: Workload, device: str) -> float:
    """The microseconds of one call of a kernel that was built from the workload's definition."""
    if device == "cuda":
        from benchmarks import cuda

        return cuda.time_kernel(kernel, workload)

    inputs, answers = data(workload)
    poisoned = [np.full_like(a.view(np.uint8), POISON).view(a.dtype) for a in answers]
    sets = [[lw.array(a, device=device) for a in inputs + poisoned] for _ in range(PORTABLE_SETS)]
    microseconds = time_in_queue([functools.partial(kernel, *arrays) for arrays in sets])
    for arrays in sets:
        for output, answer in zip(arrays[len(inputs) :], answers, strict=True):
            check(output.numpy(), answer)
    return microseconds


def time_peer(workload: Workload, device: str, size: int) -> Peer:
    from benchmarks import cuda

    goal = workload.cuda_goal if device == "cuda" else workload.portable_goal
    if device == "cuda" and workload.peer:
        return Peer("torch.compile", cuda.time_torch_compile(workload), goal)
    bandwidth = cuda.BANDWIDTHS[workload.bandwidth]()
    return Peer(f"{workload.bandwidth} bandwidth", size / bandwidth, goal)
