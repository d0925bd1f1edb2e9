"""The side that needs PyTorch: data and answers made on the GPU, and the peers."""

import functools
from collections.abc import Callable

import torch

import lanewise as lw
from benchmarks.cuda import Tensors, check_alike, poison, time_in_graph
from benchmarks.matrix.products import Product, check_close
from benchmarks.results import WrongOutput

# Takes the inputs and an output, and returns that output or one of its own.
Contender = Callable[..., torch.Tensor]


def random(shape: tuple[int, ...], dtype: str) -> torch.Tensor:
    kind = getattr(torch, dtype)
    if kind.is_floating_point:
        return torch.randn(shape, device="cuda").to(kind)
    return torch.randint(0, 256, shape, dtype=torch.uint8, device="cuda").view(kind)


@functools.lru_cache(maxsize=1)
def data(product: Product) -> tuple[Tensors, torch.Tensor]:
    """The inputs, and the answer in float64, which holds sums of 8-bit integers exactly."""
    torch.manual_seed(0)
    inputs = [random(*operand) for operand in product.inputs()]
    return inputs, product.answer(*(x.float().double() for x in inputs))


def check(product: Product, output: torch.Tensor) -> None:
    wide = output.float() if output.is_floating_point() else output
    check_close(product, wide.double(), data(product)[1])


def time_contender(product: Product, contender: Contender) -> float:
    shape, dtype = product.output()
    inputs = [[x.clone() for x in data(product)[0]] for _ in range(product.sets)]
    outputs = [[torch.empty(shape, dtype=getattr(torch, dtype), device="cuda")] for _ in inputs]

    def call(index: int) -> None:
        outputs[index] = [contender(*inputs[index], *outputs[index])]

    calls = [functools.partial(call, index) for index in range(product.sets)]
    microseconds = time_in_graph(calls, lambda: poison(outputs), product.burst)
    check(product, outputs[0][0])
    check_alike(outputs)
    return microseconds


def time_kernel(product: Product, kernel: lw.Kernel) -> float:
    def contender(*arguments: torch.Tensor) -> torch.Tensor:
        kernel(*arguments)
        return arguments[-1]

    return time_contender(product, contender)


def contenders(product: Product, peer: str) -> list[Contender]:
    if peer == "Triton":
        from benchmarks.matrix import triton_int8

        return [functools.partial(triton_int8.launch, tiling) for tiling in triton_int8.TILINGS]
    one = torch.ones((), device="cuda")
    libraries: dict[str, Contender] = {
        "cuBLAS": lambda a, b, _: a @ b.T,
        "_int_mm": lambda a, b, _: torch._int_mm(a, b.T),
        "_scaled_mm": lambda a, b, out: torch._scaled_mm(
            a, b.T, one, one, out_dtype=out.dtype, use_fast_accum=product.fast
        ),
    }
    return [libraries[peer]]


@functools.cache
def time_peer(product: Product, peer: str) -> float:
    """With its best settings."""
    try:
        return min(time_contender(product, each) for each in contenders(product, peer))
    except WrongOutput as error:
        raise WrongOutput(f"from {peer}, {error}") from error
