"""Measures rows. Kernels and times are kept, since several rows stand beside the same one."""

import dataclasses
import functools
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lanewise as lw
from benchmarks.matrix.products import Product, check_close
from benchmarks.matrix.rows import Budget, Row
from benchmarks.results import POISON, Peer, Result
from benchmarks.table import describe_devices
from benchmarks.timing import Burst, time_in_queue, time_on_host

Arrays = list[NDArray[Any]]


def build(product: Product, target: str) -> lw.Kernel:
    arguments = product.define()
    return lw.build(arguments[-1], arguments, target=target)


@functools.cache
def kernel_for(product: Product, target: str) -> lw.Kernel:
    kernel = build(product, target)
    if target == "cuda":
        _ = kernel.binary
    return kernel


def prepare(rows: list[Row], small: bool) -> dict[str, object]:
    """Builds the kernels while PyTorch starts. One that fails here fails again in its own row."""
    wanted = [(row.product, row.target) for row in rows]
    wanted += [(row.beside, "cuda") for row in rows if isinstance(row.beside, Product)]
    with ThreadPoolExecutor() as pool:
        for product, target in dict.fromkeys(wanted):
            pool.submit(kernel_for, product, target)
        return describe_devices(with_peers=not small)


def host_inputs(product: Product, small: bool) -> Arrays:
    if not small:
        from benchmarks.cuda import download
        from benchmarks.matrix import cuda

        return [download(tensor) for tensor in cuda.data(product)[0]]
    rng = np.random.default_rng(0)
    return [
        (rng.integers(0, 256, shape) if "int" in dtype else rng.normal(size=shape)).astype(dtype)
        for shape, dtype in product.inputs()
    ]


def check_host_output(product: Product, output: NDArray[Any], small: bool) -> None:
    if small:
        inputs = (x.astype(np.float64) for x in host_inputs(product, small))
        check_close(product, output.astype(np.float64), product.answer(*inputs))
    else:
        from benchmarks.cuda import upload
        from benchmarks.matrix import cuda

        cuda.check(product, upload(output))


@functools.cache
def time_ours(product: Product, target: str, small: bool) -> float:
    kernel = kernel_for(product, target)
    if target == "cuda":
        from benchmarks.matrix import cuda

        return cuda.time_kernel(product, kernel)

    shape, dtype = product.output()
    size = math.prod(shape) * np.dtype(dtype).itemsize
    arrays = [*host_inputs(product, small), np.full(size, POISON, "u1").view(dtype).reshape(shape)]
    count = 1 if small else product.sets
    sets = [[lw.array(x, device=target) for x in arrays] for _ in range(count)]
    calls = [functools.partial(kernel, *arguments) for arguments in sets]
    calls[0]()  # The driver compiles on the first call, which must not eat the rest.
    lw.synchronize()
    microseconds = time_in_queue(calls, Burst(1, 1, 0) if small else product.burst)
    for arguments in sets:
        check_host_output(product, arguments[-1].numpy(), small)
    return microseconds


@functools.cache
def time_compile(product: Product, target: str, small: bool) -> dict[str, float]:
    """Every repetition has a depth of its own, so that no cache can answer it."""
    products = [dataclasses.replace(product, depth=product.depth + 128 * i) for i in range(1, 5)]
    kernels: list[lw.Kernel] = []

    def compile_one(each: Product) -> object:
        kernels.append(build(each, target))
        return kernels[-1].source

    source = time_on_host([functools.partial(compile_one, each) for each in products])
    binary = time_on_host([functools.partial(getattr, kernel, "binary") for kernel in kernels])
    check_host_output(products[-1], kernels[-1](*host_inputs(products[-1], small)), small)
    return {"source": source, "binary": source + binary}


def time_beside(row: Row) -> Peer | None:
    if row.beside is None:
        return None
    if isinstance(row.beside, Budget):
        return Peer(row.beside.name, row.beside.microseconds, row.goal)
    if isinstance(row.beside, Product):
        share = row.product.operations / row.beside.operations
        name = f"our plain {row.beside.name.split()[0]}"
        return Peer(name, time_ours(row.beside, "cuda", False) * share, row.goal)
    from benchmarks.matrix import cuda

    return Peer(row.beside, cuda.time_peer(row.product, row.beside), row.goal)


def measure(row: Row, small: bool) -> Result:
    if row.compiles:
        microseconds = time_compile(row.product, row.target, small)[row.compiles]
        return Result(row.work, row.target, microseconds, peer=time_beside(row))
    microseconds = time_ours(row.product, row.target, small)
    operations = row.product.operations
    return Result(row.work, row.target, microseconds, peer=time_beside(row), operations=operations)
