"""The table: each layer, what it stands beside, and the goal."""

from dataclasses import dataclass, replace

from benchmarks.quantized.layers import Layer, Weights

BF16, F32 = "bfloat16", "float32"
SHAPES = [(4096, 4096), (14336, 4096), (4096, 14336), (28672, 8192)]
GGUF = "q4_0 q4_1 q5_0 q5_1 q8_0 q2_k q3_k q4_k q5_k q6_k iq4_nl iq4_xs mxfp4".split()  # noqa: SIM905
PORTABLE = ["q4_0", "q4_k", "q8_0", "mxfp4"]

PEERS = "best peer"
READING = "reading"


@dataclass(frozen=True)
class Row:
    layers: tuple[Layer, ...]
    """The row of several gives geometric means."""
    beside: str | Layer | None
    """PEERS, READING, or a layer of ours whose speed in bytes of weights is the measure."""
    goal: float = 1.0

    @property
    def target(self) -> str:
        return self.layers[0].target

    @property
    def work(self) -> str:
        if len(self.layers) == 1:
            return self.layers[0].name
        batches = ",".join(str(m) for m in sorted({layer.m for layer in self.layers}))
        return f"{self.layers[0].kind} M={batches} mean"


def beside_peers() -> list[Row]:
    def layers(format: str, *batches: int) -> list[Layer]:
        return [Layer(Weights(format, *s), m, BF16, "cuda") for s in SHAPES for m in batches]

    tall = layers("int4", 4096)[0]
    # The layers, the goal of each, and that of their mean.
    groups = [
        (layers("int4", 1, 16), 1.0, 1.1),
        ([*layers("int4", 64, 256), tall], 0.95, 0.95),
        (layers("ocp_mxfp4", 1, 16), 1.0, 1.1),
        (layers("nvfp4", 1, 16), 1.0, 1.1),
    ]
    rows = [Row((layer,), PEERS, goal) for group, goal, _ in groups for layer in group]
    return rows + [Row(tuple(group), PEERS, goal) for group, _, goal in groups]


def odd_sizes(listed: Layer) -> list[Row]:
    sizes = [replace(listed.weights, n=11008), replace(listed.weights, depth=3584)]
    layers = [*(replace(listed, weights=size) for size in sizes), replace(listed, m=5)]
    return [Row((layer,), listed, 0.85) for layer in layers]


def table(small: bool) -> list[Row]:
    shape = (136, 512) if small else SHAPES[-1]

    def layer(format: str, target: str, m: int = 1, dtype: str = F32, int8: bool = False) -> Layer:
        return Layer(Weights(format, *shape), m, dtype, target, int8)

    rows = [
        Row((layer(format, "cuda"),), READING, 0.65 if format in ("q2_k", "q3_k") else 0.85)
        for format in GGUF
    ]
    for target, slowdown in [("vulkan", 2), ("webgpu", 3)]:
        for format in PORTABLE:
            floats, bytes_ = layer(format, target), layer(format, target, int8=True)
            rows += [Row((floats,), READING, 0.7), Row((bytes_,), READING, 0.85)]
            rows.append(Row((layer(format, target, 16, int8=True),), bytes_, 1 / slowdown))
            if target == "vulkan":
                rows.append(Row((layer(format, target, 16, "float16"),), floats, 1 / slowdown))
    for target in ("cuda", "vulkan", "webgpu"):
        rows.append(Row((layer("nf4", target),), layer("iq4_nl", target), 0.9))
    if small:
        rows += [Row((layer(f, "cuda", 5, BF16),), None) for f in ("int4", "ocp_mxfp4", "nvfp4")]
        portable = (row.layers[0] for row in rows)
        moved = (replace(x, target=x.target.replace("cuda", "vulkan")) for x in portable)
        return [Row((each,), None) for each in dict.fromkeys(moved)]

    rows += odd_sizes(Layer(Weights("int4", *SHAPES[1]), 1, BF16, "cuda"))
    rows += odd_sizes(layer("q4_0", "cuda", dtype=BF16))
    for target in ("vulkan", "webgpu"):
        rows += odd_sizes(layer("q4_0", target, int8=True))
    # Rows with the same weights stand together, so that those are uploaded once.
    together: dict[object, list[Row]] = {}
    for row in beside_peers() + rows:
        together.setdefault((row.target, *(x.weights for x in row.layers)), []).append(row)
    return [row for group in together.values() for row in group]
