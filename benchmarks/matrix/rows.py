"""The table: each product, its target, what it stands beside, and the goal."""

import dataclasses
from dataclasses import dataclass

from benchmarks.matrix.products import Convolution, Fused, Product
from benchmarks.workloads import E4M3

BF16 = "bfloat16"
LIBRARIES = {"int8": "_int_mm", E4M3: "_scaled_mm", BF16: "cuBLAS", "float16": "cuBLAS"}


@dataclass(frozen=True)
class Budget:
    name: str
    microseconds: float


@dataclass(frozen=True)
class Row:
    product: Product
    target: str
    beside: str | Product | Budget | None
    """A peer's name, or a product of ours whose speed in operations is the measure."""
    goal: float = 1.0
    compiles: str = ""
    """If set, the row times the way from the definition to the kernel's "source" or "binary"."""

    @property
    def work(self) -> str:
        return f"compile to {self.compiles}" if self.compiles else self.product.name


def table(small: bool) -> list[Row]:
    side, deep, heights = (64, 256, (25, 8)) if small else (4096, 14336, (1000, 128))

    def cube(a: str, b: str = "") -> Product:
        return Product(side, side, side, a, b or a)

    def beside_peers(m: int, n: int, depth: int, goals: list[float]) -> list[Row]:
        s8, e4m3, bf16 = (Product(m, n, depth, dtype, dtype) for dtype in ("int8", E4M3, BF16))
        products = [s8, e4m3, dataclasses.replace(e4m3, fast=True), bf16]
        return [
            Row(s8, "cuda", "Triton", goals[0]),
            *(Row(p, "cuda", LIBRARIES[p.a], g) for p, g in zip(products, goals[1:], strict=True)),
        ]

    rows = []
    for size in (side, 2 * side):
        rows += beside_peers(size, size, size, [1.0, 1.4, 0.95, 0.95, 0.92])
    for a, b in [("uint8", "int8"), ("int8", "uint8"), ("uint8", "uint8")]:
        rows.append(Row(cube(a, b), "cuda", cube("int8"), 0.97))
    rows.append(Row(Fused(side, side, side, E4M3, E4M3), "cuda", cube(E4M3), 0.9))
    for m in heights:
        rows += beside_peers(m, side, deep, [0.85] * 5)
        rows.append(
            Row(Product(m, side, deep, BF16, BF16, run_time_m=True), "cuda", "cuBLAS", 0.85)
        )
    images, pixels, channels = (2, 6, 32) if small else (32, 56, 256)
    others = [
        Product(side // 2, side // 2, side // 2, BF16, BF16, batch=(8,)),
        *(dataclasses.replace(cube(BF16), turned=turned) for turned in ("A", "B", "AB")),
        Convolution(pixels, channels, channels, BF16, BF16, batch=(images,)),
    ]
    rows += [Row(product, "cuda", cube(BF16), 0.6) for product in others]
    rows += [
        Row(cube("int8"), "vulkan", "_int_mm", 0.4),
        Row(cube("float16"), "vulkan", "cuBLAS", 0.4),
        Row(cube("int8"), "webgpu", Budget("85 TOP/s", cube("int8").operations / 85e6)),
        # For an architecture, NVRTC waits until the binary is asked for.
        Row(cube(BF16), "cuda:sm_90a", Budget("a budget", 50e3), compiles="source"),
        Row(cube(BF16), "cuda:sm_90a", Budget("a budget", 1e6), compiles="binary"),
    ]
    if not small:
        return rows
    alone = (Row(row.product, "vulkan", None, compiles=row.compiles) for row in rows)
    return [*dict.fromkeys(alone), Row(cube("int8"), "webgpu", None)]
