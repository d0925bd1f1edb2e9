"""Formats that users declare, and what they and their weights' users are told about mistakes."""

import numpy as np
import pytest
from support.formats import assert_is_product, assert_same_bits, sample

import lanewise as lw
from lanewise import _core


def cut_by_hand(block, e):
    code = (block["bytes", e % 6] >> (e // 6 * 2).astype("uint8")) & 3
    return block["scale"] * code.astype("float32") - block["shift", e // 12].astype("float32")


def by_column(rows, columns, options):
    Codes = lw.placeholder((columns, rows), "int8", name="codes")
    Scales = lw.placeholder((columns,), "float16", name="scales")
    return lw.compute(
        (rows, columns),
        lambda i, j: (
            Scales[j].astype("float32") * (Codes[j, i].astype("float32") - options["zero"])
        ),
    )


FIELDS = [("bytes", 0, "uint8", 6), ("scale", 7, "float32"), ("shift", 11, "int4", 2)]
lw.declare_format(lw.BlockFormat("by hand", 24, 13, FIELDS, cut_by_hand))
lw.declare_format(lw.TensorFormat("by column", by_column, options={"zero": 0}))


@pytest.mark.parametrize("repacked", [False, True])
def test_a_declared_format_rounds_as_written_even_among_subnormals(target, repacked):
    rng = np.random.default_rng(0)
    data = rng.integers(0, 256, (300, 13), np.uint8)
    data[:100, 10] &= 0x80  # The scale is below 2^-125,
    data[:100:2, 11] = 0  # and nothing is taken from the product.
    data[100:200, 10] = 0x40
    scale = data[:, 7:11].copy().view(np.float32)
    codes = (data[:, None, :6] >> np.arange(0, 8, 2)[:, None] & 3).reshape(300, 24)
    shifts = (data[:, 11:12] << np.array([4, 0], np.uint8)).view(np.int8) >> 4
    with np.errstate(all="ignore"):
        wanted = scale * codes.astype(np.float32) - shifts.repeat(12, axis=1).astype(np.float32)
    W = lw.placeholder((100, 72), "by hand", name="W", repacked=repacked)
    Y = lw.compute(W.shape, lambda i, j: W[i, j], name="Y")
    kernel = target.build(Y, [W, Y])
    w = lw.quantized(data, "by hand", W.shape, target.for_ops)
    if repacked:
        w = kernel.repack("W", w)
        assert w.nbytes == 300 * 11
    assert_same_bits(kernel(w).numpy(), wanted.reshape(100, 72))


def test_a_format_of_several_tensors_takes_options_and_gets_linear():
    rng = np.random.default_rng(0)
    codes = rng.integers(-128, 128, (40, 5), np.int8)
    scales = rng.normal(size=40).astype(np.float16)
    w = lw.quantized({"codes": codes, "scales": scales}, "by column:zero=3", (5, 40))
    x = rng.normal(size=40).astype(np.float32)
    assert_is_product(lw.ops.linear(x, w), x, scales * (codes.T - np.float32(3)))
    assert {"by column", "by hand", "q4_k"} <= set(lw.formats())


def in_two_levels(block, e):
    row, group, code = (it.astype("float32") for it in (block["row"], block["e"], block["q", e]))
    return row * (group * code)


LEVELS = [("row", 0, "float32"), ("e", 4, "float8_e8m0fnu"), ("q", 5, "int8", 32)]
lw.declare_format(lw.BlockFormat("two levels", 32, 37, LEVELS, in_two_levels))


def simulated_linear(w, x):
    X, W, Y = _core.define_linear(w.format, *w.shape, len(x), x.dtype, False, "cuda:sm_80")
    kernel = lw.build(Y, [X, W, Y], "cuda:sm_80")
    return kernel.simulate(x, kernel.repack(W, w))


@pytest.mark.parametrize("power", [12, -30])
def test_linear_rounds_no_part_of_a_weight_that_is_beyond_the_range_of_float16(power):
    codes = np.random.default_rng(0).integers(-128, 128, (16, 32), np.int8)
    scales = np.float32(2.0**-power).tobytes() + bytes([127 + power])
    data = b"".join(scales + row.tobytes() for row in codes)
    w = lw.quantized(data, "two levels", codes.shape, "reference")
    np.testing.assert_array_equal(simulated_linear(w, np.eye(8, 32, dtype=np.float16)), codes.T[:8])


def flat(by_columns):
    def decode(rows, columns, options):
        Codes = lw.placeholder((rows * columns,), "int8", name="codes")
        Matrix = lw.reshape(Codes, (columns, rows) if by_columns else (rows, columns))
        return lw.compute(
            (rows, columns), lambda i, j: Matrix[(j, i) if by_columns else (i, j)].astype("float32")
        )

    return decode


def of_codes(value):
    def decode(rows, columns, options):
        Codes = lw.placeholder((rows, columns), "int8", name="codes")
        return lw.compute((rows, columns), lambda i, j: value(Codes, i, j).astype("float32"))

    return decode


CODES = np.random.default_rng(0).integers(-100, 100, (120, 128), np.int8)


def in_parts(name, decode):
    lw.declare_format(lw.TensorFormat(name, decode))
    small = lw.Target("vulkan:baseline", limits={"buffer_bytes": 9000})
    return lw.quantized({"codes": CODES.ravel()}, name, CODES.shape, small)


@pytest.mark.needs("vulkan")
@pytest.mark.parametrize(
    ("name", "decode", "wanted"),
    [
        ("flat rows", flat(by_columns=False), CODES),
        (
            "odd rows halved",
            of_codes(lambda Codes, i, j: Codes[i, j] >> (i % 2).astype("int8")),
            CODES >> np.arange(120)[:, None] % 2,
        ),
    ],
)
def test_a_declared_format_is_split_by_rows(name, decode, wanted):
    np.testing.assert_array_equal(lw.ops.dequantize(in_parts(name, decode)).numpy(), wanted)


@pytest.mark.needs("vulkan")
@pytest.mark.parametrize(
    ("name", "decode"),
    [
        ("flat columns", flat(by_columns=True)),
        ("triangle", of_codes(lambda Codes, i, j: lw.where(j <= i, Codes[i, j], 0))),
        ("upside down", of_codes(lambda Codes, i, j: Codes[Codes.shape[0] - 1 - i, j])),
        ("stored order", of_codes(lambda Codes, i, j: Codes[Codes[i, 0] & 63, j])),
    ],
)
def test_a_split_that_would_change_the_values_is_refused(name, decode):
    w = in_parts(name, decode)
    with pytest.raises(lw.ArgumentError, match="cannot be cut between rows"):
        lw.ops.dequantize(w)
    with pytest.raises(lw.ArgumentError, match="cannot be cut between rows"):
        lw.ops.linear(np.ones(128, np.float32), w)


def test_a_stored_tensor_of_unknown_size_is_refused():
    Table = lw.placeholder((lw.var("entries"),), "float32", name="table")
    lw.declare_format(
        lw.TensorFormat("any table", of_codes(lambda Codes, i, j: Table[Codes[i, j]]))
    )
    arrays = {"codes": CODES, "table": np.ones(256, np.float32)}
    with pytest.raises(lw.ArgumentError, match="the shape of table uses a var"):
        lw.quantized(arrays, "any table", CODES.shape, "reference")


def test_a_tensor_beside_the_blocks_is_not_taken_for_their_bytes():
    Scale = lw.placeholder((), "float32", name="scale")
    declare("scaled", decode=lambda block, e: block["a", e].astype("float32") * Scale[()])
    arrays = {"data": np.uint8([3, 5]), "scale": np.float32([[2]])}
    w = lw.quantized(arrays, "scaled", (1, 2), "reference")
    assert lw.ops.dequantize(w).numpy().tolist() == [[6, 10]]


def declare(name="new", elements=2, size=2, fields=(("a", 0, "int8", 2),), decode=None):
    decode = decode or (lambda block, e: block["a", e].astype("float32"))
    lw.declare_format(lw.BlockFormat(name, elements, size, fields, decode))


def halves(turn):
    return lambda block, e: lw.where(e < turn, block["a", e], -block["a", e - 2]).astype("float32")


def test_a_masked_index_may_lie_outside_its_field():
    declare("halves", elements=4, decode=halves(2))
    w = lw.quantized(bytes([3, 5]), "halves", (1, 4), device="reference")
    assert lw.ops.dequantize(w).numpy().tolist() == [[3, 5, -3, -5]]
    assert simulated_linear(w, np.eye(4, dtype=np.float32)).tolist() == [[3], [5], [-3], [-5]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "q4_0"}, "another format or type has that name"),
        ({"name": "int8"}, "another format or type has that name"),
        ({"name": "a:b"}, "must not be empty, or hold"),
        ({"elements": 0}, "must each be 1 to"),
        ({"size": 1}, "takes bytes 0 to 1 of a block of 1"),
        ({"fields": [("a", 0, "int8x2")]}, "scalar integer or float"),
        ({"fields": [("a", 0, "int8"), ("a", 1, "int8")]}, "two fields are called a"),
        ({"fields": [("a", 0)]}, r"must be \(name, offset, dtype\)"),
        ({"decode": lambda block: 0}, "must take a block and"),
        ({"decode": lambda block, e: None}, "result of decode must be an expression"),
        ({"decode": lambda block, e: block["b"]}, "no field b. Its fields are a"),
        ({"decode": lambda block, e: block["a"]}, "Give an index"),
        ({"decode": lambda block, e: block["a", e]}, "decode gives int8"),
        ({"decode": lambda block, e: e.astype("float32")}, "reads nothing"),
        ({"elements": 3}, r"element 2 reads a\[2\], but that field has 2 values"),
        ({"decode": lambda block, e: block["a", e - 1].astype("float32")}, r"0 reads a\[-1\]"),
        ({"elements": 4, "decode": halves(3)}, r"element 2 reads a\[2\]"),
    ],
)
def test_a_faulty_declaration_is_refused_at_once_and_leaves_no_trace(changes, message):
    with pytest.raises(lw.DefinitionError, match=message):
        declare(**changes)
    assert "new" not in lw.formats()


def layer(**changes):
    data = sample("gptq", (16, 256)).data | changes
    return {name: array for name, array in data.items() if array is not None}


@pytest.mark.parametrize(
    ("data", "name", "shape", "message"),
    [
        (bytes(35), "q4_0", (2, 32), "takes 36 bytes, not 35"),
        (bytes(36), "q4_0", (4, 16), r"no whole number of q4_0's blocks of 32.*\(rows, columns"),
        (bytes(36), "q4_2", (2, 32), 'Unknown block format "q4_2". Use one of .*q4_0'),
        (bytes(36), "q4_0:bits=4", (2, 32), "has no options"),
        (bytes(36), "q4_0", (), "no axis"),
        (bytes(36), "q4_0", (-2, 32), "-2"),
        (np.zeros(9, np.float32), "q4_0", (2, 32), "not float32"),
        (np.zeros((36, 2), np.uint8), "q4_0", (2, 64), r"shape \(2, 36\)"),
        ("text", "q4_0", (2, 32), "must be an array"),
        (bytes(36), "gptq", (16, 256), "takes the arrays qweight, qzeros, scales.*not plain bytes"),
        (layer(), "gptq:size=2", (16, 256), "The names are bfloat16, bits, g_idx, group"),
        (layer(), "gptq:bits=3", (16, 256), "Use 2, 4 or 8 bits"),
        (layer(qzeros=None), "gptq", (16, 256), "takes the arrays"),
        (layer(bias=np.zeros(16)), "gptq", (16, 256), "not bias, "),
        (layer(g_idx=np.full(256, 2, np.int32)), "gptq", (16, 256), r"g_idx\[0\] is 2"),
        (layer(g_idx=None), "awq", (16, 256), "qweight of awq.*Check the format"),
        (sample("awq", (16, 160)).data, "awq", (16, 160), "blocks of 128"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_weights_that_do_not_fit_are_refused(data, name, shape, message):
    with pytest.raises(lw.ArgumentError, match=message):
        lw.quantized(data, name, shape, "reference")


def test_a_call_with_the_wrong_weights_says_what_to_pass():
    w = lw.quantized(bytes(36), "q4_0", (2, 32), "reference")
    Plain = lw.placeholder((2, 32), "q4_0", name="Plain")
    Fast = lw.placeholder((2, 32), "q4_0", name="Fast", repacked=True)
    X = lw.placeholder((2, 32), "float32", name="X")
    Y = lw.compute((2, 32), lambda *i: Plain[i] + Fast[i] + X[i], name="Y")
    kernel = lw.build(Y, [X, Plain, Fast, Y], "reference")
    x, planes = np.ones((2, 32), np.float32), kernel.repack(Fast, w)
    other = lw.quantized(bytes(36), "iq4_nl", (2, 32), "reference")
    longer = lw.quantized(bytes(36), "q4_0", (1, 64), "reference")
    for mistake, message in [
        (lambda: kernel(x, w, w), r"kernel.repack\(Fast, weights\)"),
        (lambda: kernel(x, planes, planes), "checkpoint's own order"),
        (lambda: kernel(x, x, planes), "Pass weights from quantized"),
        (lambda: kernel(w, w, planes), "X must be an array, not q4_0 weights"),
        (lambda: kernel(x, other, planes), "format q4_0, not iq4_nl"),
        (lambda: kernel(x, longer, planes), r"shape \(2, 32\), not \(1, 64\)"),
        (lambda: kernel.repack(Plain, w), "repacked=True"),
        (lambda: kernel.repack(Fast, planes), "repacked already"),
        (lambda: lw.build(Y, [X, Fast, Y], "reference"), "input Plain is not among"),
        (lambda: lw.build(Y, [X, Plain, Fast, Fast, Y], "reference"), "Fast is among .* twice"),
        (lambda: lw.build(Plain, [Plain], "reference"), "Plain is an input"),
        (lambda: lw.update(Plain, (1,), lambda i: ((i, 0), 0.0)), "read-only"),
        (lambda: lw.placeholder((2, 48), "q4_0"), "no whole number"),
        (lambda: lw.placeholder((2, 32), "q4"), "also takes a block format"),
        (lambda: lw.placeholder((2, 32), "int8", repacked=True), "Unknown block format"),
        (lambda: lw.ops.linear(x, planes), "repacked for one kernel"),
        (lambda: lw.ops.linear(x, x), "w must be weights from lw.quantized"),
        (lambda: lw.ops.linear(x.T, w), r"\(32, 2\) and w has \(2, 32\)"),
        (lambda: lw.ops.linear(x.astype(np.int8), w), "x is int8"),
        (lambda: lw.ops.linear(x, w, activations="int4"), "Use int8"),
        (lambda: lw.ops.quantize(x, "iq4_nl", "reference"), "has no encoder"),
        (lambda: lw.ops.quantize(x.T, "q8_0", "reference"), "no whole number"),
        (lambda: lw.ops.quantize(x.astype(int), "q8_0", "reference"), "x is int64"),
    ]:
        with pytest.raises(lw.Error, match=message):
            mistake()
    np.testing.assert_array_equal(kernel(x, w, planes), x)


@pytest.mark.parametrize("transposes", [True, False])
def test_an_encoder_must_lay_its_tensors_out_as_the_decoder_reads_them(transposes):
    def encode(X, options):
        rows, columns = X.shape
        if transposes:
            Codes = lw.compute((columns, rows), lambda j, i: X[i, j].astype("int8"))
        else:
            Codes = lw.compute((rows, columns), lambda i, j: X[i, j].astype("int8"))
        Scales = lw.compute((columns,), lambda j: lw.const(1, "float16"))
        return {"codes": Codes, "scales": Scales}

    name = f"by column {transposes}"
    lw.declare_format(lw.TensorFormat(name, by_column, encode=encode, options={"zero": 0}))
    x = np.arange(24, dtype=np.float32).reshape(4, 6)
    if transposes:
        w = lw.ops.quantize(x, name, "reference")
        np.testing.assert_array_equal(lw.ops.dequantize(w).numpy(), x)
    else:
        with pytest.raises(lw.ArgumentError, match=r"encode must give.*\(6, 4\).*\(4, 6\)"):
            lw.ops.quantize(x, name, "reference")


@pytest.mark.parametrize("name", ["mxfp4", "by hand", "gptq:bits=8"])
def test_a_float_may_not_take_the_name_of_a_block_format(name):
    with pytest.raises(lw.DefinitionError, match="a block format has that name"):
        lw.declare_float(lw.FloatFormat(name, 2, 1, 1, "none"))


def test_no_driver_may_fuse_a_negated_product_with_the_sum_after_it():
    def decode(rows, columns, options):
        a, b, c = (lw.placeholder((rows, columns), "float16", name=name) for name in "abc")

        def value(i, j):
            x, y, z = (part[i, j].astype("float32") for part in (a, b, c))
            return -(x * y * z) + z

        return lw.compute((rows, columns), value)

    lw.declare_format(lw.TensorFormat("negated_product", decode))
    W = lw.placeholder((2, 8), "negated_product", name="W")
    Y = lw.compute((2, 8), lambda i, j: W[i, j])
    assert "add_rn" in lw.build(Y, [W, Y], "webgpu:baseline").ir("threads")
