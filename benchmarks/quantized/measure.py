"""Measures rows. Times are kept, since several rows stand beside the same one."""

import functools
import os
import statistics
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import lanewise as lw
from benchmarks.quantized.layers import Layer, Weights
from benchmarks.quantized.rows import PEERS, READING, Row
from benchmarks.results import Peer, Result
from benchmarks.table import describe_devices
from benchmarks.timing import Burst, time_in_queue
from benchmarks.worker import process_pool


def linear(layer: Layer, x: Any, w: lw.Quantized) -> Any:
    return lw.ops.linear(x, w, activations="int8" if layer.int8 else None)


@functools.lru_cache(maxsize=1)
def upload(weights: Weights, target: str, sets: int) -> list[lw.Quantized]:
    data, format = weights.checkpoint()
    shape = (weights.n, weights.depth)
    return [lw.quantized(data, format, shape, device=target) for _ in range(sets)]


def compile_ours(layer: Layer) -> None:
    linear(layer, layer.activations(), upload.__wrapped__(layer.weights, layer.target, 1)[0])


def compile_peers(layers: list[Layer]) -> None:
    from benchmarks.quantized import peers

    jobs = [(x, peer) for x in layers for peer in peers.peers_of(x) if "Humming" in peer]
    processes = min(len(jobs), max((os.cpu_count() or 1) - 2, 1), 12)
    with process_pool(processes) as pool:
        for job in jobs:
            pool.submit(peers.compile_peer, *job)


def prepare(rows: list[Row], small: bool) -> dict[str, object]:
    """Compiles everything at once. What fails here fails again in its own row."""
    ours = [layer for row in rows for layer in row.layers]
    ours += [row.beside for row in rows if isinstance(row.beside, Layer)]
    theirs = [layer for row in rows if row.beside == PEERS for layer in row.layers]
    with ThreadPoolExecutor(8) as pool:
        for layer in dict.fromkeys([] if small else ours):
            pool.submit(compile_ours, layer)
        setup = describe_devices(with_peers=not small)
        if theirs:
            compile_peers(list(dict.fromkeys(theirs)))
        return setup


@functools.cache
def time_ours(layer: Layer, small: bool) -> float:
    sets = upload(layer.weights, layer.target, 1 if small else layer.weights.sets)[: layer.sets]
    if layer.target == "cuda":
        from benchmarks.quantized.peers import time_contender

        return time_contender(layer, functools.partial(linear, layer), sets)

    x = lw.array(layer.activations(), device=layer.target)
    outputs = [linear(layer, x, w) for w in sets]
    lw.synchronize()

    def call(index: int) -> None:
        outputs[index] = linear(layer, x, sets[index])

    calls = [functools.partial(call, index) for index in range(len(sets))]
    microseconds = time_in_queue(calls, Burst(1, 1, 0) if small else layer.burst)
    for output in (outputs[0], outputs[-1]):
        layer.check(output.numpy())
    return microseconds


def time_beside(row: Row) -> Peer | None:
    if row.beside is None:
        return None
    own = row.layers[0]
    if isinstance(row.beside, Layer):
        other = row.beside
        share = own.weights.nbytes / other.weights.nbytes
        name = "M=1" if other.weights == own.weights else "listed size"
        if other.weights.format != own.weights.format:
            name = other.weights.format
        return Peer(f"our {name}", time_ours(other, False) * share, row.goal)
    if row.beside == READING:
        from benchmarks.cuda import read_bandwidth

        return Peer(READING, own.weights.nbytes / read_bandwidth(), row.goal)
    from benchmarks.quantized.peers import best_peer

    times, names = zip(*map(best_peer, row.layers), strict=True)
    return Peer(names[0] if len(names) == 1 else PEERS, statistics.geometric_mean(times), row.goal)


def measure(row: Row, small: bool) -> Result:
    microseconds = statistics.geometric_mean(time_ours(layer, small) for layer in row.layers)
    nbytes = round(statistics.geometric_mean(layer.weights.nbytes for layer in row.layers))
    return Result(row.work, row.target, microseconds, nbytes, time_beside(row))
