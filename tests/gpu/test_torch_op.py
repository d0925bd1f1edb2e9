"""Kernels as PyTorch's custom operators, called directly and from compiled code."""

import re
from pathlib import Path

import pytest
import torch
from support import frameworks
from support.frameworks import cast, centre, scale_and_thin, successor
from support.process import run_python

import lanewise as lw

DEVICE = "cuda"


def count(size, dtype=torch.int32):
    return torch.arange(size, device=DEVICE).to(dtype)


def test_an_operator_compiles_whole_and_once_for_all_sizes():
    operator = scale_and_thin().torch_op("lanewise_tests::scale_and_thin")

    @torch.compile(fullgraph=True, dynamic=True)
    def model(x):
        scaled, thinned = operator(0.5, x + 2)
        return scaled + thinned.sum(), thinned - 1

    with torch._dynamo.config.patch(error_on_recompile=True):
        for size in (9, 100, 37):
            x = count(size, torch.float32)
            first, second = model(x)
            assert torch.equal(first, (x + 2) / 2 + (x + 2)[::2].sum())
            assert torch.equal(second, x[::2] + 1)


def test_an_operator_replays_in_the_graphs_of_compiled_code():
    centre().torch_op("lanewise_tests::centre")
    model = torch.compile(
        lambda x: torch.ops.lanewise_tests.centre(x + 1) * 2, fullgraph=True, mode="reduce-overhead"
    )
    for modulus in (3, 5, 7, 11):
        x = count(1 << 16) % modulus
        assert torch.equal(model(x), (x + 1 - int((x + 1).sum())) * 2)


def test_an_update_changes_its_tensor_in_compiled_code():
    row = lw.scalar("row", "int32")
    Cache = lw.placeholder((lw.var("n"), 4), "int32", name="Cache")
    New = lw.placeholder((4,), "int32", name="New")
    Stored = lw.update(Cache, (4,), lambda j: ((row, j), New[j]))
    kernel = lw.build(Stored, [Cache, New, row], target=frameworks.TARGET)
    store = kernel.torch_op("lanewise_tests::store")

    @torch.compile(fullgraph=True, backend="aot_eager")
    def step(cache, position):
        store(cache, count(4) + position, position)
        return cache.sum()

    cache = torch.zeros((3, 4), dtype=torch.int32, device=DEVICE)
    assert [int(step(cache, position)) for position in range(3)] == [6, 16, 30]
    assert torch.equal(cache, count(4) + count(3)[:, None])
    torch.library.opcheck(store, (cache, count(4), 1))


def test_narrow_integers_are_packed_bytes():
    pack = cast("int32", "uint4", 2).torch_op("lanewise_tests::pack")
    unpack = cast("uint4", "int32", 2).torch_op("lanewise_tests::unpack")
    x = count(16).reshape(4, 4)
    assert pack(x.T)[0].tolist() == [0x40, 0xC8]
    both = torch.compile(lambda x: unpack(pack(x) ^ 0xFF), fullgraph=True, backend="aot_eager")
    assert torch.equal(both(x), 15 - x)
    with pytest.raises(lw.ArgumentError, match="multiple of 2"):
        pack(x[:, :3])
    with pytest.raises(lw.ArgumentError, match=r"takes it as torch\.uint8"):
        unpack(x)
    with pytest.raises(lw.ArgumentError, match="must have the dtype int32"):
        pack(x.float())


def test_an_operator_holds_its_quantized_weights():
    kernel, weights, values = frameworks.quantized_product()
    layer = kernel.torch_op("lanewise_tests::layer", weights)
    model = torch.compile(lambda x: layer(x.T) + 1, fullgraph=True, backend="aot_eager")
    x = (count(64 * 3, torch.float32) % 5).reshape(64, 3)
    assert model(x).tolist() == (x.T.cpu().numpy() @ values.T + 1).tolist()
    with pytest.raises(lw.ArgumentError, match="got weights for 0"):
        kernel.torch_op("lanewise_tests::no_layer")


def test_an_output_that_gives_an_extent_is_passed():
    X = lw.placeholder((4,), "int32", name="X")
    Y = lw.compute((lw.var("n"),), lambda i: X[i % 4], name="Y")
    repeat = lw.build(Y, [X, Y], target=frameworks.TARGET).torch_op("lanewise_tests::repeat")
    y = count(7)
    assert repeat(count(4), y) is None
    assert y.tolist() == [0, 1, 2, 3, 0, 1, 2]


def test_an_operator_meets_pytorchs_own_checks():
    operator = successor().torch_op("lanewise_tests::successor")
    torch.library.opcheck(operator, (count(24).reshape(4, 6).T,))
    narrow = cast("float32", "float8_e4m3fn").torch_op("lanewise_tests::narrow")
    on_meta = narrow(torch.empty(5, device="meta"))
    assert (on_meta.shape, on_meta.dtype) == ((5,), torch.float8_e4m3fn)
    with pytest.raises(lw.ArgumentError, match="rank 2"):
        operator(count(4))


@pytest.mark.parametrize("name", ["plain", "a::b::c", "a::b(Tensor x)", "", 3])
def test_a_bad_name_is_refused(name):
    with pytest.raises(lw.ArgumentError, match="torch_op"):
        successor().torch_op(name)


def test_the_manuals_code_runs():
    page = (Path(__file__).parents[2] / "docs/frameworks.md").read_text()
    blocks = re.findall(r"```py\n(.*?)```", page, re.DOTALL)
    assert run_python("\n".join([*blocks, "print(y.dtype)"])) == "float8_e4m3fn"
