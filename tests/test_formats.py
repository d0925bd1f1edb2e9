"""Each block format decodes, repacks and encodes as its oracle says, on every target."""

from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
from support import formats
from support.formats import activations, assert_is_product, assert_same_bits, gguf_type, sample

import lanewise as lw
from lanewise import _core

REAL = np.load(Path(__file__).parent / "data/smollm2.npz")
ENCODED = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "mxfp4"]


def copy_of(W):
    return lw.compute(W.shape, lambda *i: W[i], name="Y")


def decoded(target, w, shape, repacked):
    W = lw.placeholder(shape, w.format, name="W", repacked=repacked)
    Y = copy_of(W)
    kernel = target.build(Y, [W, Y])
    return kernel(kernel.repack(W, w) if repacked else w).numpy()


@pytest.mark.parametrize("name", [*formats.ALL, "awq:bits=2"])
def test_random_bytes_and_a_real_layer_decode_bit_for_bit(target, name):
    it = sample(name, (16, 768))
    if name in formats.GGUF:
        it.data[8:] = REAL[name]
        it.values[8:] = gguf.dequantize(REAL[name], gguf_type(name))
    w = it.on(target.for_ops)
    assert w.format == name
    assert_same_bits(decoded(target, w, w.shape, repacked=False), it.values)


@pytest.mark.parametrize("name", formats.SEVERAL_TENSORS)
def test_a_real_layer_in_several_tensors_decodes_bit_for_bit(target, name):
    real = REAL["weights"].view(ml_dtypes.bfloat16).astype(np.float32)
    it = formats.rounded_sample(name, real)
    assert np.linalg.norm(it.values - real) < 0.15 * np.linalg.norm(real)
    w = it.on(target.for_ops)
    assert w.format == name
    assert_same_bits(decoded(target, w, w.shape, repacked=False), it.values)


@pytest.mark.parametrize("name", formats.ALL)
def test_repacking_keeps_every_bit_and_adds_few_bytes(name):
    it = sample(name, (16, 768))
    w = it.on("reference")
    W = lw.placeholder(w.shape, name, name="W", repacked=True)
    Y = copy_of(W)
    kernel = lw.build(Y, [W, Y], "reference")
    planes = kernel.repack(W, w)
    assert planes.repacked and len(planes.arrays()) <= 6 and planes.nbytes <= 1.04 * w.nbytes
    assert_same_bits(kernel(planes).numpy(), it.values)


@pytest.mark.parametrize("name", [it for it in formats.ALL if ":" not in it or "g_idx" in it])
def test_linear_multiplies_by_each_format(target, name):
    it = sample(name, (24, 512), tame=True)
    w = it.on(target.for_ops)
    x = activations((1, 512))
    X, W, Y = _core.define_linear(name, 24, 512, 1, "float32", False, target.name)
    kernel = target.build(Y, [X, W, Y])
    assert_is_product(kernel(x, kernel.repack(W, w)), x, it.values)


def awkward_blocks():
    """Blocks at every magnitude, with ties, zeros, and peaks just below a power of two."""
    rng = np.random.default_rng(0)
    powers = np.exp2(np.arange(-149.0, 126, 4))[:, None]
    halves = rng.integers(-16, 17, (24, 32)) / 2
    halves[:, 0] = np.tile([-8, 16, 127, 12, 15, 31], 4)
    below = rng.uniform(-0.9, 0.9, (66, 32))
    below[:, 7] = 1 - np.tile([1, 2, 3, 6, 12, 50], 11) * 2.0**-24
    below *= np.exp2(np.repeat([-100.0, -33, -16, -8, -3, 0, 2, 5, 17, 64, 128], 6))[:, None]
    flat = np.repeat([[0.0], [1.5], [-3]], 32, axis=1)
    parts = [rng.uniform(-1, 1, (len(powers), 32)) * powers, halves, below, flat]
    blocks = np.concatenate(parts).astype(np.float32)
    return blocks + np.float32(0)  # Which zero is the least of two is not promised.


@pytest.mark.parametrize("name", ENCODED)
def test_encoding_equals_ggufs(target, name):
    real = REAL["weights"].view(ml_dtypes.bfloat16).astype(np.float32).reshape(-1, 32)
    x = np.concatenate([awkward_blocks(), real])
    with np.errstate(all="ignore"):
        wanted = gguf.quantize(x, gguf_type(name))
    found = lw.ops.quantize(x, name, target.for_ops).tobytes()
    np.testing.assert_array_equal(np.frombuffer(found, np.uint8).reshape(wanted.shape), wanted)


@pytest.mark.parametrize(
    ("name", "dtype"), [("ocp_mxfp4", "float4_e2m1fn"), ("ocp_mxfp8", "float8_e4m3fn")]
)
def test_microscaling_encodes_as_its_standard_says(target, name, dtype):
    x = REAL["weights"].view(ml_dtypes.bfloat16)
    blocks = x.astype(np.float32).reshape(-1, 32)
    largest = float(ml_dtypes.finfo(dtype).max)
    peaks = np.abs(blocks).max(axis=1, keepdims=True)
    scales = np.exp2(np.floor(np.log2(peaks)) - np.floor(np.log2(largest))).astype(np.float32)
    wanted = np.clip(blocks / scales, -largest, largest).astype(dtype).astype(np.float32) * scales
    w = lw.ops.quantize(x, name, target.for_ops)
    assert_same_bits(lw.ops.dequantize(w).numpy(), wanted.reshape(x.shape))


@pytest.mark.parametrize("repacked", [False, True])
def test_a_kernel_takes_any_number_of_experts_rows_and_blocks(target, repacked):
    shape = (lw.var("experts"), lw.var("rows"), lw.var("columns"))
    it = sample("mxfp4", (6, 96))
    w = lw.quantized(it.data.tobytes(), "mxfp4", (2, 3, 96), target.for_ops)
    assert_same_bits(decoded(target, w, shape, repacked), it.values.reshape(w.shape))


def test_a_users_kernel_gathers_rows_and_stages_them_in_shared_memory(target):
    it = sample("q4_1", (20, 64), tame=True)
    tokens = np.array([19, 0, 7, 7], np.int32)
    W = lw.placeholder((20, 64), "q4_1", name="W")
    Tokens = lw.placeholder((4,), "int32", name="Tokens")
    gain = lw.scalar("gain", "float32")
    Rows = lw.compute((4, 64), lambda i, j: W[Tokens[i], j] * gain, name="Rows")
    k = lw.reduce_axis(64)
    Peak = lw.compute((20,), lambda i: lw.max(W[i, k], axis=k), name="Peak")
    s = lw.Schedule([Rows, Peak])
    s[Peak].bind(s[Peak].axes[0], "threadIdx.x")
    s.cache_read(W, "shared", [Peak])
    kernel = target.build(s, [Tokens, W, gain, Rows, Peak])
    rows, peak = kernel(tokens, it.on(target.for_ops), 2.0)
    assert_same_bits(rows, it.values[tokens] * 2)
    assert_same_bits(peak, it.values.max(axis=1))


def test_a_kernel_written_thread_by_thread_decodes_what_it_reads(target):
    it = sample("q5_0", (4, 64))
    W = lw.placeholder((4, 64), "q5_0", name="W")

    def reverse(b, w, y):
        row, t = b.index("blockIdx.x", 4), b.index("threadIdx.x", 16)
        y.store((3 - row, 4 * t), w.load((row, 4 * t), lanes=4))

    Y = lw.extern((4, 64), "float32", [W], reverse, name="Y")
    kernel = target.build(Y, [W, Y])
    assert_same_bits(kernel(it.on(target.for_ops)).numpy(), it.values[::-1])
    assert target.kind == "reference" or kernel.ir("threads").count("kernel ") == 1


@pytest.mark.parametrize(("group", "found"), [(96, "gptq:group=96"), (128, "gptq:g_idx=1")])
def test_g_idx_tells_two_equal_groups_from_a_whole_and_a_short_one(group, found):
    it = sample(f"gptq:group={group}", (16, 192))
    w = lw.quantized(it.data, "gptq", np.array([16, 192], np.uint64), "reference")
    assert w.format == found
    assert_same_bits(lw.ops.dequantize(w).numpy(), it.values)


@pytest.mark.parametrize(("name", "dtype"), [("scales", "float32"), ("g_idx", "int64")])
def test_an_array_of_a_wider_type_is_blamed_for_its_type(name, dtype):
    data = sample("gptq:g_idx=1", (16, 256), tame=True).data
    with pytest.raises(lw.ArgumentError, match=f"{name} of .* not {dtype} of shape"):
        lw.quantized(data | {name: data[name].astype(dtype)}, "gptq", (16, 256), "reference")
