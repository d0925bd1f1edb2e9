"""Generated code is the same in every run, suits other compilers, and holds nothing idle."""

import functools
import hashlib
import re

import numpy as np
import pytest
from support.code_checks import nvcc_ptx, run, validate_spirv
from support.process import run_beside
from support.products import product

import lanewise as lw

CUDA = ["cuda:sm_75", "cuda:sm_90a"]
TEXTUAL = [*CUDA, "webgpu:baseline"]
WITHOUT_DEVICE = [*TEXTUAL, "vulkan:baseline"]


def cast():
    X = lw.placeholder((lw.var("n"),), "float32", name="X")
    Y = lw.compute(X.shape, lambda i: X[i].astype("float8_e4m3fn"), name="Y")
    return Y, [X, Y]


def softmax():
    X = lw.placeholder((lw.var("rows"), 512), "bfloat16", name="X")
    k, r = lw.reduce_axis(512, name="k"), lw.reduce_axis(512, name="r")
    Top = lw.compute(X.shape[:1], lambda i: lw.max(X[i, k].astype("float32"), axis=k), name="Top")
    Power = lw.compute(X.shape, lambda i, j: lw.exp(X[i, j].astype("float32") - Top[i]), name="P")
    Total = lw.compute(X.shape[:1], lambda i: lw.sum(Power[i, r], axis=r), name="Total")
    Y = lw.compute(X.shape, lambda i, j: (Power[i, j] / Total[i]).astype("float16"), name="Y")
    return Y, [X, Y]


def matmul():
    A, B, Y = product(96, 128, 128, "uint8", "int8")
    return Y, [A, B, Y]


def gather():
    Table = lw.placeholder((100,), "int4", name="Table")
    Ids = lw.placeholder((7,), "int64", name="Ids")
    Y = lw.compute((7,), lambda i: Table[Ids[i] % 100] // 3, name="Y")
    return Y, [Table, Ids, Y]


PROGRAMS = [cast, softmax, matmul, gather]
every_program = pytest.mark.parametrize("program", PROGRAMS)


@functools.cache
def built(program, name):
    return lw.build(*program(), target=name)


def digest(program, name):
    kernel = built(program, name)
    return hashlib.sha256(kernel.source.encode() + (kernel.binary or b"")).hexdigest()


def test_another_process_generates_the_same_bytes():
    cases = [(program, name) for program in PROGRAMS for name in WITHOUT_DEVICE[1:]]
    # The other process builds them in the opposite order, and so at other addresses.
    code = """
        for program in reversed(PROGRAMS):
            for name in reversed(WITHOUT_DEVICE[1:]):
                print(digest(program, name))
    """
    assert run_beside(__name__, code).split()[::-1] == [digest(*case) for case in cases]


@pytest.mark.needs("nvcc")
@every_program
@pytest.mark.parametrize("name", CUDA)
def test_nvcc_compiles_the_cuda_into_registers(program, name):
    source = built(program, name).source
    assert "#include" not in source
    ptx = nvcc_ptx(source, name.partition(":")[2])
    assert ptx.count(".entry") == source.count("__global__") > 0
    assert ".local" not in ptx


@pytest.mark.needs("nvcc")
def test_nvcc_fuses_no_product_into_a_sum():
    X = lw.placeholder((64,), "float32", name="X")
    Y = lw.compute((64,), lambda i: X[i] * X[i] + 1.0, name="Y")
    ptx = nvcc_ptx(lw.build(Y, [X, Y], target="cuda:sm_90a").source, "sm_90a")
    # Without its rounding named, the assembler would still be free to fuse an instruction.
    assert set(re.findall(r"\b(?:fma|mul|add)\S*f32", ptx)) == {"mul.rn.f32", "add.rn.f32"}


@pytest.mark.needs("nvcc")
@pytest.mark.parametrize(("dtype", "non_coherent"), [("int32", True), ("float32", False)])
def test_loads_are_non_coherent_unless_the_output_may_lie_on_them(dtype, non_coherent):
    X = lw.placeholder((1 << 26,), "float32", name="X")  # A brief kernel would start early.
    Y = lw.compute(X.shape, lambda i: (X[i] + 1.0).astype(dtype), name="Y")
    ptx = nvcc_ptx(lw.build(Y, [X, Y], target="cuda:sm_90a").source, "sm_90a")
    assert ("ld.global.nc" in ptx) == non_coherent
    assert re.search(r"ld\.global(\.nc)?\.v4", ptx)


@every_program
@pytest.mark.parametrize("name", TEXTUAL)
def test_every_helper_and_every_named_value_is_used(program, name):
    source = built(program, name).source
    functions = re.findall(r"^(?:static [\w ]+|fn) (\w+)\(", source, re.MULTILINE)
    helpers = [name for name in functions if "_kernel" not in name]
    assert helpers or program is gather or program is matmul
    assert [helper for helper in helpers if len(re.findall(rf"\b{helper}\(", source)) < 2] == []
    for function in source.split("\n}\n"):
        values = re.findall(r"^ +(?:let|const [\w ]+) (\w+) =", function, re.MULTILINE)
        assert [value for value in values if len(re.findall(rf"\b{value}\b", function)) < 2] == []


@every_program
def test_every_spirv_helper_is_called(program):
    listing = built(program, "vulkan:baseline").source
    reached = re.findall(r"(?:OpFunctionCall \S+|OpEntryPoint GLCompute) (\S+)", listing)
    assert set(re.findall(r"(\S+) = OpFunction ", listing)) == set(reached) != set()


@pytest.mark.needs("spirv-val")
@every_program
def test_the_spirv_listing_is_the_whole_module(program, tmp_path):
    kernel = built(program, "vulkan:baseline")
    path = tmp_path / "module.spv"
    run(["spirv-as", "--target-env", "spv1.3", "-o", path, "-"], kernel.source.encode())
    validate_spirv(path.read_bytes())

    def opcodes(binary):
        text = run(["spirv-dis", "--raw-id", "--no-header", "--no-indent", "-"], binary)
        return re.sub(r"%\d+", "%", re.sub(r"OpName .*\n", "", text))

    assert opcodes(path.read_bytes()) == opcodes(kernel.binary)


def test_a_value_that_is_reused_sixty_levels_deep_gives_short_code(target):
    def squares(value):
        for level in range(60):
            value = value * value + (value >> 3) + level
        return value

    X = lw.placeholder((4,), "uint32", name="X")
    Y = lw.compute((4,), lambda i: squares(X[i]), name="Y")
    kernel = target.build(Y, [X, Y])
    x = np.array([1, 2, 12345, 2**32 - 1], np.uint32)
    np.testing.assert_array_equal(kernel(x), squares(x))
    assert len(kernel.source) < 100_000


@pytest.mark.parametrize(("lanes", "is_called"), [(4, False), (64, True)])
def test_a_long_function_is_not_copied_into_every_lane(lanes, is_called):
    def wave(b, x, y):
        y.store(0, lw.sin(x.load(0, lanes)))

    X = lw.placeholder((lanes,), "float32", name="X")
    Y = lw.extern((lanes,), "float32", [X], wave, name="Y")
    kernel = lw.build(Y, [X, Y], target="cuda:sm_90a")
    assert ("__noinline__" in kernel.source) == is_called
    assert len(kernel.binary) < 32 << 10
