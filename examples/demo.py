"""Quantize a model's layer to int8 and FP8 and multiply by it, on every device found."""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lanewise as lw
from demo_weights import MODEL, WeightsError, find_weights

Matrix = NDArray[Any]
Definition = tuple[list[lw.Tensor], list[lw.Tensor]]  # The outputs, and all the arguments.

LARGEST_CODE = {"int8": 127.0, "float8_e4m3fn": 448.0}
SMALLEST_RANGE = 1e-12  # Keeps the scale of a row of zeros finite.
TOKENS = 4
PRODUCT_TOLERANCE = 1e-5  # Of a float32 sum in any order, relative to the sum of its terms' sizes.
SOURCE_SUFFIX = {"cuda": ".cu", "webgpu": ".wgsl"}
ROW = "{:<16} {:<14} {:>13} {:>9} {:>10} {:>12} {:>12}"


def quantizer(like: Matrix, dtype: str) -> Definition:
    """(X) -> (Codes, Scale), with one scale for each row."""
    rows, columns = like.shape
    largest = lw.const(LARGEST_CODE[dtype], "float32")
    X = lw.placeholder((rows, columns), like.dtype, name="X")
    k = lw.reduce_axis(columns, name="k")
    Range = lw.compute(
        (rows,),
        lambda i: lw.maximum(lw.max(lw.abs(X[i, k].astype("float32")), axis=k), SMALLEST_RANGE),
        name="Range",
    )
    Inverse = lw.compute((rows,), lambda i: lw.div_rn(largest, Range[i]), name="Inverse")
    Scale = lw.compute((rows,), lambda i: lw.div_rn(Range[i], largest), name="Scale")

    def code(i: lw.Expr, j: lw.Expr) -> lw.Expr:
        scaled = X[i, j].astype("float32") * Inverse[i]
        return (lw.round(scaled) if dtype == "int8" else scaled).astype(dtype, saturate=True)

    Codes = lw.compute((rows, columns), code, name="Codes")
    return [Codes, Scale], [X, Codes, Scale]


def multiplier(rows: int, columns: int, dtype: str) -> Definition:
    """(X, XScale, W, WScale) -> X @ W.T, in float32."""
    X = lw.placeholder((TOKENS, columns), dtype, name="X")
    XScale = lw.placeholder((TOKENS,), "float32", name="XScale")
    W = lw.placeholder((rows, columns), dtype, name="W")
    WScale = lw.placeholder((rows,), "float32", name="WScale")
    k = lw.reduce_axis(columns, name="k")
    wide = "int32" if dtype == "int8" else "float32"

    def element(i: lw.Expr, j: lw.Expr) -> lw.Expr:
        total = lw.sum(X[i, k].astype(wide) * W[j, k].astype(wide), axis=k)
        return total.astype("float32") * XScale[i] * WScale[j]

    Y = lw.compute((TOKENS, rows), element, name="Y")
    return [Y], [X, XScale, W, WScale, Y]


def numpy_quantize(x: Matrix, dtype: str) -> tuple[Matrix, Matrix]:
    largest = np.float32(LARGEST_CODE[dtype])
    x = x.astype(np.float32)
    extent = np.maximum(np.abs(x).max(axis=1), np.float32(SMALLEST_RANGE))
    scaled = np.clip(x * (largest / extent)[:, None], -largest, largest)
    return (np.rint(scaled) if dtype == "int8" else scaled).astype(dtype), extent / largest


def decode(codes: Matrix, scale: Matrix) -> Matrix:
    values: Matrix = codes.astype(np.float64) * scale[:, None]
    return values


def timed(kernel: lw.Kernel, *inputs: lw.Array) -> tuple[list[lw.Array], float]:
    """A kernel's outputs, and its seconds for each call over a batch of at least 20 ms."""
    result = kernel(*inputs)
    outputs = list(result) if isinstance(result, tuple) else [result]
    lw.synchronize()
    calls = 1
    while True:
        start = time.perf_counter()
        for _ in range(calls):
            kernel(*inputs, *outputs)
        lw.synchronize()
        seconds = time.perf_counter() - start
        if seconds > 0.02:
            return outputs, seconds / calls
        calls *= 4


def save_code(kernel: lw.Kernel, stem: Path) -> None:
    kind = kernel.target.kind
    stem.parent.mkdir(parents=True, exist_ok=True)
    stem.with_suffix(SOURCE_SUFFIX.get(kind, ".txt")).write_text(kernel.source)
    stem.with_suffix(".report").write_text(kernel.report())
    if kind == "vulkan":
        stem.with_suffix(".spv").write_bytes(kernel.binary)


def run(w: Matrix, x: Matrix, dtype: str, target: str, folder: Path) -> bool:
    """Print one row of the table, and return whether the device agrees with NumPy."""
    quantize = lw.build(*quantizer(w, dtype), target=target)
    multiply = lw.build(*multiplier(len(w), w.shape[1], dtype), target=target)
    for name, kernel in [("quantize", quantize), ("multiply", multiply)]:
        save_code(kernel, folder / target.replace(":", "-") / f"{name}_{dtype}")

    device = quantize.target.device or quantize.target.kind
    x_quantized = lw.build(*quantizer(x, dtype), target=target)(lw.array(x, device=device))
    w_quantized, quantize_seconds = timed(quantize, lw.array(w, device=device))
    (product,), multiply_seconds = timed(multiply, *x_quantized, *w_quantized)

    expected_x, expected_w = decode(*numpy_quantize(x, dtype)), decode(*numpy_quantize(w, dtype))
    wrong = int((decode(*[array.numpy() for array in w_quantized]) != expected_w).sum())
    y = product.numpy().astype(np.float64)
    bound = PRODUCT_TOLERANCE * (np.abs(expected_x) @ np.abs(expected_w).T)
    agrees = bool((np.abs(y - expected_x @ expected_w.T) <= bound).all())
    exact = x.astype(np.float64) @ w.astype(np.float64).T
    loss = np.linalg.norm(y - exact) / (np.linalg.norm(exact) or 1.0)
    cells = [f"{wrong} DIFFER" if wrong else "identical", "agrees" if agrees else "DIFFERS"]
    times = [f"{seconds * 1e6:,.1f} us" for seconds in (quantize_seconds, multiply_seconds)]
    print(ROW.format(target, dtype, *cells, f"{loss:.2%}", *times), flush=True)
    return agrees and not wrong


def activations(w: Matrix) -> Matrix:
    """Seeded inputs, shrunk if the weights are so large that float32 could not hold a product."""
    x = np.random.default_rng(0).normal(size=(TOKENS, w.shape[1]))
    reach = np.abs(x).sum(axis=1).max() * float(np.abs(w).max())
    return (x * min(1.0, 1e37 / (reach or 1.0))).astype(np.float32)


def found_targets() -> list[str]:
    """The best device of each kind, or the interpreter when there is none."""
    names: dict[str, str] = {}
    for device in lw.devices():
        names.setdefault(device.kind, device.name)
    for kind, name in names.items():
        print(f"{kind}: {name}")
    if not names:
        print("No CUDA, Vulkan or WebGPU device was found: using the interpreter.")
    return list(names) or ["reference"]


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="./dev demo", description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help=f"a safetensors file (default: {MODEL})")
    parser.add_argument("--tensor", help="the matrix to use (default: the largest layer)")
    parser.add_argument("--target", action="append", help="use this in place of every device")
    parser.add_argument("--code", type=Path, default=Path("build/demo"), help="where code is put")
    options = parser.parse_args(arguments)
    try:
        weights = find_weights(options.file, options.tensor)
        options.code.mkdir(parents=True, exist_ok=True)
    except (WeightsError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2

    w, x = weights.matrix, activations(weights.matrix)
    print(f"Weights: {weights.origin}, {w.shape[0]} x {w.shape[1]}, {w.dtype}")
    targets = options.target or found_targets()
    print()
    print(ROW.format("target", "format", "weights", "product", "loss", "quantize", "multiply"))
    passed = True
    for target in targets:
        for dtype in LARGEST_CODE:
            try:
                passed &= run(w, x, dtype, target, options.code)
            except lw.Error as error:
                print(f"{target:<16} {dtype:<14} failed: {error}")
                passed = False
    print(
        f"\nweights, product: against the same quantization in NumPy, on {TOKENS} seeded tokens."
        "\nloss: what quantizing both operands costs, as the product's relative error."
        "\nTimes are for one call from Python, in a queue of many."
        f"\nThe generated code is in {options.code.resolve()}"
    )
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
