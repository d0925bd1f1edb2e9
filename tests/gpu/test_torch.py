"""PyTorch's CUDA tensors: no copies, the caller's stream, and graphs."""

import numpy as np
import pytest
import torch
from support.frameworks import DELAY_CYCLES, TARGET, cast, centre, successor

import lanewise as lw

DEVICE = "cuda"


def count(size, dtype=torch.int32):
    return torch.arange(size, device=DEVICE).to(dtype)


@pytest.mark.parametrize(
    "name",
    [
        "bool",
        "int8",
        "uint8",
        "int16",
        "uint16",
        "int32",
        "uint32",
        "int64",
        "uint64",
        "float16",
        "bfloat16",
        "float64",
        "float8_e4m3fn",
        "float8_e5m2",
        "float8_e4m3fnuz",
        "float8_e5m2fnuz",
        "float8_e8m0fnu",
    ],
)
def test_every_type_passes_in_and_out(name):
    dtype = getattr(torch, name)
    values = torch.tensor([1.0, 2.0, 4.0, 64.0] + [0.0] * (name == "bool")).repeat(9)
    expected = values.to(dtype)
    narrow = cast(torch.float32, dtype)(values.to(DEVICE))
    assert (type(narrow), narrow.dtype, narrow.device.type) == (torch.Tensor, dtype, DEVICE)
    assert torch.equal(narrow.cpu().view(torch.uint8), expected.view(torch.uint8))
    widen = cast(dtype, torch.float32)
    assert torch.equal(widen(narrow).cpu(), expected.float())
    assert torch.equal(widen(narrow[::2]).cpu(), expected.float()[::2])


def test_four_bit_floats_pass_in_pairs():
    values = torch.tensor([0.5, 1.0, -6.0, 3.0], device=DEVICE)
    pairs = cast("float32", "float4_e2m1fn")(values)
    assert pairs.dtype == torch.float4_e2m1fn_x2
    assert pairs.view(torch.uint8).tolist() == [0x21, 0x5F]
    assert torch.equal(cast("float4_e2m1fn", "float32")(pairs), values)


def test_four_bit_integers_pass_as_a_view_of_bytes():
    kernel, packed = cast("int32", "uint4"), torch.zeros(4, dtype=torch.uint8, device=DEVICE)
    with pytest.raises(lw.ArgumentError, match="PyTorch cannot hold"):
        kernel(count(8))
    kernel(count(8), lw.from_dlpack(packed).view("uint4", (8,)))
    assert packed.tolist() == [0x10, 0x32, 0x54, 0x76]


def test_misaligned_views_touch_nothing_around_them():
    kernel, source = cast("int8", "float16"), count(4200, torch.int8)
    for start, offset, size in [(1, 0, 4096), (0, 1, 4096), (3, 7, 4099), (16, 8, 1), (5, 5, 0)]:
        memory = torch.full((4200,), -0.5, dtype=torch.float16, device=DEVICE)
        expected = memory.clone()
        expected[offset : offset + size] = source[start : start + size]
        kernel(source[start : start + size], memory[offset : offset + size])
        assert torch.equal(memory, expected)


def test_views_may_have_any_strides():
    x = count(120).reshape(10, 12)
    for view in (lambda t: t.T, lambda t: t[1::3, ::2], lambda t: t[:, 3:4], lambda t: t[:, :0]):
        assert torch.equal(successor()(view(x)), view(x) + 1)
        memory, expected = torch.full_like(x, -7), torch.full_like(x, -7)
        view(expected).copy_(view(x) + 1)
        successor()(view(x), view(memory))
        assert torch.equal(memory, expected)
    assert torch.equal(successor()(x[:1].expand(5, 12)), x[:1].expand(5, 12) + 1)
    in_place = x.clone()
    successor()(in_place.T, in_place.T)
    successor()(in_place, in_place)
    assert torch.equal(in_place, x + 2)


def test_a_parameter_passes_like_a_tensor():
    weight = torch.nn.Parameter(count(12, torch.float32))
    kernel = cast("float32", "int32")
    assert torch.equal(kernel(weight), count(12))
    assert torch.equal(kernel(weight[::2]), count(12)[::2])


def test_bad_tensors_are_refused_and_left_alone():
    x, y = count(24).reshape(4, 6), torch.zeros((4, 6), dtype=torch.int32, device=DEVICE)
    for arguments, message in [
        ((x.float(), y), "float32"),
        ((x.to(torch.complex64), y), "X has a type that Lanewise lacks"),
        ((x.to("meta"), y), "X"),
        ((x.to_sparse(), y), "X"),
        ((x, y[:1].expand(4, 6)), "one address"),
        ((y[:3], y[1:]), "overlap"),
        ((y[:, :4], y[:, 2:]), "overlap"),
    ]:
        with pytest.raises(lw.ArgumentError, match=message):
            successor()(*arguments)
    assert not y.any()
    assert torch.equal(successor()(x), x + 1)


def test_host_tensors_and_numpy_arrays_mix_with_them():
    x = count(24).reshape(4, 6)
    on_host = successor()(x.cpu())
    assert (type(on_host), on_host.device.type) == (torch.Tensor, "cpu")
    y = np.zeros((4, 6), np.int32)
    successor()(x, y)
    assert y.tolist() == on_host.tolist() == (x + 1).tolist()


def test_device_arrays_share_memory_with_tensors():
    x = count(24).reshape(4, 6)
    assert torch.from_dlpack(lw.from_dlpack(x)).data_ptr() == x.data_ptr()
    assert torch.equal(torch.from_dlpack(successor()(lw.array(x.T, device=TARGET))), x.T + 1)


def test_dense_tensors_are_not_copied():
    x = count(1 << 20).reshape(1024, 1024)
    y = torch.empty_like(x)
    torch.cuda.reset_peak_memory_stats()
    successor()(x, y)
    assert torch.cuda.max_memory_allocated() == torch.cuda.memory_allocated()
    assert torch.equal(y, x + 1)


def test_a_call_runs_on_the_current_stream_without_waiting():
    x = torch.zeros((64, 64), dtype=torch.int32, device=DEVICE)
    stream = torch.cuda.Stream()

    def work(value):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(DELAY_CYCLES)
            x.fill_(value)
            return successor()(successor()(x)) * 2

    torch.cuda.synchronize()
    work(1)  # Loading a kernel, ours or PyTorch's, may wait for the device.
    torch.cuda.synchronize()
    y = work(5)
    assert not stream.query()
    stream.synchronize()
    assert (y == 14).all()


def test_a_copy_to_an_array_waits_for_the_current_stream():
    x = torch.zeros(64, dtype=torch.int32, device=DEVICE)
    for value in (1, 5):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(DELAY_CYCLES)
            x.fill_(value)
            assert (lw.array(x, TARGET).numpy() == value).all()


def test_calls_replay_in_a_graph():
    centre.cache_clear()
    centre()
    memory = torch.zeros((1 << 16) + 1, dtype=torch.int32, device=DEVICE)

    def work():
        misaligned = memory[1:]
        return centre()(misaligned), successor()(misaligned.view(256, 256).T)

    successor()(memory[1:].view(256, 256).T)  # `centre` is loaded during the capture.
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        centred, transposed = work()
    for modulus in (3, 7):
        memory.copy_(count(len(memory)) % modulus)
        graph.replay()
        x = memory[1:]
        assert torch.equal(centred, x - int(x.sum()))
        assert torch.equal(transposed, x.view(256, 256).T + 1)


def test_a_tensor_may_pass_two_to_the_31_elements():
    rows, columns = 32769, 65536
    X = lw.placeholder((lw.var("n"), columns), "uint8", name="X")
    Y = lw.compute(X.shape, lambda i, j: X[i, j] + (i % 251).astype("uint8"), name="Y")
    by_column = (count(columns) % 5).to(torch.uint8)
    x = by_column.repeat(rows, 1)
    x[-1] += 1
    y = lw.build(Y, [X, Y], target=TARGET)(x)
    assert y[-1, :3].tolist() == [139, 140, 141]
    x += (count(rows) % 251).to(torch.uint8)[:, None]
    assert torch.equal(y, x)


@pytest.mark.parametrize("dtype", [torch.int8, torch.bfloat16, torch.float8_e4m3fn])
def test_matmul_takes_batches_and_transposed_views(dtype):
    torch.manual_seed(0)
    x, w = (torch.randint(-3, 4, (*rows, 256), device=DEVICE).float() for rows in [(2, 50), (72,)])
    y = lw.ops.matmul(x.to(dtype), w.to(dtype).T, torch.float32)
    assert torch.equal(y, x @ w.T)
