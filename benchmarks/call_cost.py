"""Times what a call from Python costs the host, on PyTorch tensors too short to busy the device."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl

import lanewise as lw
from benchmarks.results import Peer, Result, check
from benchmarks.timing import Burst, time_in_queue

LENGTH = 1024
SHORT_BURSTS = Burst(calls=500, repeats=21)


@triton.jit  # type: ignore[untyped-decorator]
def add(a, b, y, length, block: tl.constexpr):  # type: ignore[no-untyped-def]
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(y + i, tl.load(a + i, i < length) + tl.load(b + i, i < length), i < length)


def add_in_triton(a: Any, b: Any, y: Any = None) -> Any:
    y = torch.empty_like(a) if y is None else y
    add[(1,)](a, b, y, LENGTH, LENGTH)
    return y


def time_call(function: Callable[..., Any], allocates: bool) -> float:
    a, b = torch.randn(2, LENGTH, device="cuda")
    given = [] if allocates else [torch.zeros_like(a)]
    call = functools.partial(function, a, b, *given)
    microseconds = time_in_queue([call], SHORT_BURSTS)
    y = call() if allocates else given[0]
    check(y.cpu().numpy(), a.cpu().numpy() + b.cpu().numpy())
    return microseconds


def measure(name: str, allocates: bool) -> Result:
    n = lw.var("n")
    A, B = (lw.placeholder((n,), "float32", name=name) for name in "AB")
    Y = lw.compute((n,), lambda i: A[i] + B[i], name="Y")
    ours = time_call(lw.build(Y, [A, B, Y], target="cuda"), allocates)
    return Result(name, "cuda", ours, peer=Peer("Triton", time_call(add_in_triton, allocates), 2.0))
