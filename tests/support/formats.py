"""Weights in each block format, with what they decode to: by `gguf`, or by the published layout."""

from dataclasses import dataclass
from typing import Any

import gguf
import ml_dtypes
import numpy as np

import lanewise as lw

GGUF = [
    *["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q2_k", "q3_k", "q4_k", "q5_k", "q6_k"],
    *["iq4_nl", "iq4_xs", "mxfp4"],
]
SEVERAL_TENSORS = [
    *["ocp_mxfp4", "ocp_mxfp8", "ocp_mxfp8:e5m2=1", "nvfp4"],
    *["gptq", "gptq:bits=8,group=32", "gptq:g_idx=1,group=64", "awq", "awq:bfloat16=1,bits=8"],
]
ALL = GGUF + SEVERAL_TENSORS

# Where a block has its float16 scales, if not at its start alone.
SCALE_OFFSETS = {"q2_k": [80, 82], "q3_k": [108], "q6_k": [208], "mxfp4": []}
SCALE_OFFSETS |= {name: [0, 2] for name in ("q4_1", "q5_1", "q4_k", "q5_k")}
ODD_HALVES = [0x0000, 0x8000, 0x0001, 0x83FF, 0x7C00, 0xFC00, 0x7E00, 0x7BFF]
ODD_EXPONENTS = [0, 1, 2, 3, 127, 253, 254, 255]


@dataclass
class Sample:
    format: str
    data: Any
    values: np.ndarray

    def on(self, device):
        """The options are left for `quantized` to detect."""
        return lw.quantized(self.data, self.format.partition(":")[0], self.values.shape, device)


def gguf_type(name):
    return gguf.GGMLQuantizationType[name.upper()]


def parse(name):
    family, _, text = name.partition(":")
    return family, {key: int(n) for key, n in (it.split("=") for it in text.split(",") if it)}


def sample(name, shape, *, tame=False, seed=0):
    """Random bytes. The scales are moderate if `tame`, and otherwise the first are the odd ones."""
    rng = np.random.default_rng(seed)
    family, options = parse(name)
    make = {"gptq": grouped, "awq": grouped}.get(family, blocks if name in GGUF else scaled)
    with np.errstate(all="ignore"):
        return Sample(name, *make(family, *shape, rng, tame, **options))


def random_bytes(rng, *shape):
    return rng.integers(0, 256, shape, np.uint8)


def float_scales(rng, shape, tame, dtype=np.float16):
    if tame:
        return rng.normal(0, 0.01, shape).astype(dtype)
    codes = rng.integers(0, 1 << 16, shape, np.uint16)
    codes.flat[: len(ODD_HALVES)] = rng.permutation(ODD_HALVES)
    return codes.view(dtype)


def exponents(rng, shape, tame):
    if tame:
        return rng.integers(118, 124, shape, np.uint8)
    codes = random_bytes(rng, *shape)
    codes.flat[: len(ODD_EXPONENTS)] = ODD_EXPONENTS
    return codes


def blocks(name, rows, columns, rng, tame):
    elements, size = gguf.GGML_QUANT_SIZES[gguf_type(name)]
    data = random_bytes(rng, rows * columns // elements, size)
    for offset in SCALE_OFFSETS.get(name, [0]):
        data[:, offset : offset + 2] = float_scales(rng, (len(data), 1), tame).view(np.uint8)
    if name == "mxfp4":
        data[:, 0] = exponents(rng, (len(data),), tame)
    data = data.reshape(rows, -1)
    return data, gguf.dequantize(data, gguf_type(name))


def fields_of(words, bits):
    """The last axis, with each word replaced by its fields from the lowest up."""
    shifts = np.arange(0, 8 * words.itemsize, bits)
    fields = (words[..., None].astype(np.int64) >> shifts) & (2**bits - 1)
    return fields.reshape(*words.shape[:-1], -1)


def scaled(name, rows, columns, rng, tame, e5m2=0):
    if name == "ocp_mxfp8":
        weight = random_bytes(rng, rows, columns) & np.uint8(0xBF if tame else 0xFF)
        weight = weight.view(ml_dtypes.float8_e5m2 if e5m2 else ml_dtypes.float8_e4m3fn)
        elements = weight.astype(np.float32)
    else:
        weight = random_bytes(rng, rows, columns // 2)
        codes = fields_of(weight, 4).astype(np.uint8)
        elements = codes.view(ml_dtypes.float4_e2m1fn).astype(np.float32)
    if name != "nvfp4":
        scale = exponents(rng, (rows, columns // 32), tame)
        factors = scale.view(ml_dtypes.float8_e8m0fnu).astype(np.float32).repeat(32, axis=1)
        return {"weight": weight, "weight_scale": scale}, elements * factors
    scale = random_bytes(rng, rows, columns // 16) & np.uint8(0x3F if tame else 0xFF)
    scale = scale.view(ml_dtypes.float8_e4m3fn)
    # With the second, the results are partly subnormal.
    overall = np.float32(0.0123 if tame else 1.2345678e-38)
    values = elements * scale.astype(np.float32).repeat(16, axis=1) * overall
    return {"weight": weight, "weight_scale": scale, "weight_scale_2": overall}, values


def awq_order(rows, bits):
    in_word = [*range(0, 32 // bits, 2), *range(1, 32 // bits, 2)]
    return (np.arange(0, rows, len(in_word))[:, None] + in_word).ravel()


def grouped(name, rows, columns, rng, tame, bits=4, group=128, g_idx=0, bfloat16=0):
    def words(count, length):
        return random_bytes(rng, count, 4 * length).view(np.int32)

    each, groups = 32 // bits, -(-columns // group)
    dtype = ml_dtypes.bfloat16 if bfloat16 else np.float16
    data = {
        "qzeros": words(groups, rows // each),
        "scales": float_scales(rng, (groups, rows), tame, dtype),
    }
    group_of = np.arange(columns, dtype=np.int32) // group
    if name == "gptq":
        data["g_idx"] = group_of = rng.permutation(group_of) if g_idx else group_of
        data["qweight"] = words(columns // each, rows)
        codes, zeros = fields_of(data["qweight"].T, bits).T, fields_of(data["qzeros"], bits) + 1
    else:
        data["qweight"] = words(columns, rows // each)
        places = np.argsort(awq_order(rows, bits))
        codes, zeros = (fields_of(data[key], bits)[:, places] for key in ("qweight", "qzeros"))
    steps = (codes - zeros[group_of]).astype(np.float32)
    return data, (data["scales"].astype(np.float32)[group_of] * steps).T


def activations(shape, dtype=np.float32):
    return np.random.default_rng(1).normal(size=shape).astype(dtype)


def assert_same_bits(actual, expected):
    """Any NaN stands for any other."""
    assert actual.dtype == expected.dtype
    is_nan = np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(actual), is_nan)
    bits = f"u{expected.itemsize}"
    np.testing.assert_array_equal(actual[~is_nan].view(bits), expected[~is_nan].view(bits))


def assert_is_product(y, x, values, *, int8=False):
    """Within what rounding the weights and the result to `x`'s type, or `x` to int8, can do."""
    assert y.dtype == x.dtype and y.shape == (*x.shape[:-1], len(values))
    wide, weights = x.astype(np.float64), values.astype(np.float64).T
    epsilon = max(float(ml_dtypes.finfo(x.dtype).eps), 1e-6)
    # Roundings of the terms are independent, so they add up as their squares.
    bound = 4 * epsilon * np.sqrt(wide**2 @ weights**2) + epsilon * np.abs(wide @ weights)
    if int8:
        bound += np.abs(wide).max() / 127 * 2 * np.linalg.norm(weights, axis=0)
    assert (np.abs(y.astype(np.float64) - wide @ weights) <= bound + 1e-7).all()


def packed(fields, bits):
    """The inverse of `fields_of`, for bytes."""
    parts = fields.astype(np.uint8).reshape(*fields.shape[:-1], -1, 8 // bits)
    return (parts << np.arange(0, 8, bits, dtype=np.uint8)).sum(-1, dtype=np.uint8)


def rounded_sample(name, matrix):
    """`matrix`, rounded to the nearest values of a format of several tensors."""
    family, options = parse(name)
    make = rounded_groups if family in ("gptq", "awq") else rounded_floats
    return Sample(name, *make(family, matrix, **options))


def rounded_floats(name, matrix, e5m2=0):
    wide = ml_dtypes.float8_e5m2 if e5m2 else ml_dtypes.float8_e4m3fn
    dtype = wide if name == "ocp_mxfp8" else ml_dtypes.float4_e2m1fn
    largest, run = float(ml_dtypes.finfo(dtype).max), 16 if name == "nvfp4" else 32
    wanted = np.abs(matrix).reshape(len(matrix), -1, run).max(-1) / largest
    overall = np.float32(wanted.max() / 448 if name == "nvfp4" else 1)
    if name == "nvfp4":
        data = {"weight_scale": (wanted / overall).astype(wide), "weight_scale_2": overall}
    else:
        data = {"weight_scale": np.exp2(np.ceil(np.log2(wanted))).astype(ml_dtypes.float8_e8m0fnu)}
    scales = data["weight_scale"].astype(np.float32).repeat(run, axis=1)
    weight = np.clip(matrix / scales / overall, -largest, largest).astype(dtype)
    data["weight"] = weight if name == "ocp_mxfp8" else packed(weight.view(np.uint8), 4)
    return data, weight.astype(np.float32) * scales * overall


def rounded_groups(name, matrix, bits=4, group=128, g_idx=0, bfloat16=0):
    order = np.argsort(np.abs(matrix).sum(0)) if g_idx else np.arange(matrix.shape[1])
    group_of = (np.argsort(order) // group).astype(np.int32)
    groups = matrix.T[order].reshape(-1, group, len(matrix))
    scales = np.ptp(groups, axis=1) / (2**bits - 1)
    scales = scales.astype(ml_dtypes.bfloat16 if bfloat16 else np.float16)
    steps = scales.astype(np.float32)
    zeros = np.clip(np.round(-groups.min(1) / steps), 1, 2**bits - 1)
    codes = np.clip(np.round(matrix.T / steps[group_of]) + zeros[group_of], 0, 2**bits - 1)

    def words(fields):
        return np.ascontiguousarray(packed(fields, bits)).view(np.int32)

    if name == "gptq":
        data = {"qweight": words(codes.T).T, "qzeros": words(zeros - 1), "g_idx": group_of}
    else:
        rows = awq_order(len(matrix), bits)
        data = {"qweight": words(codes[:, rows]), "qzeros": words(zeros[:, rows])}
    return data | {"scales": scales}, (steps[group_of] * (codes - zeros[group_of])).T
