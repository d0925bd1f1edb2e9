"""Times the way from a definition to code, for one cast, in a warm process.

Every repetition has a length of its own, and the disk cache is off, so that no cache can answer it.
"""

import functools
import os
from unittest import mock

import lanewise as lw
from benchmarks.results import Peer, Result, check
from benchmarks.timing import time_on_host
from benchmarks.workloads import E4M3, Workload, cast, data

NAME = "compile float32>e4m3"
BLOCK = 1024
PORTABLE_MICROSECONDS = 5000.0


@mock.patch.dict(os.environ, LANEWISE_CACHE_MB="0")
def measure(target: str, with_peer: bool = True) -> Result:
    casts = [cast(BLOCK * (256 + step), "float32", E4M3, saturate=True) for step in range(10)]
    kernels: list[lw.Kernel] = []

    def compile_one(workload: Workload) -> object:
        inputs, outputs = workload.define()
        kernels.append(lw.build(outputs, [*inputs, *outputs], target=target))
        return kernels[-1].source if target == "webgpu" else kernels[-1].binary

    microseconds = time_on_host([functools.partial(compile_one, each) for each in casts])
    for kernel, workload in zip(kernels, casts, strict=True):
        (x,), (answer,) = data(workload)
        check(kernel(x), answer)
    if not with_peer:
        return Result(NAME, target, microseconds)
    if target != "cuda":
        return Result(NAME, target, microseconds, peer=Peer("a budget", PORTABLE_MICROSECONDS, 1.0))

    from benchmarks.triton_cast import time_compile

    return Result(NAME, target, microseconds, peer=Peer("Triton", time_compile(casts, BLOCK), 1.0))
