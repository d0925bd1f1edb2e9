"""Device memory and queues: ordering, reuse, threads, and the start and end of a process."""

import ctypes
import textwrap
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.process import run_beside, run_python
from support.queues import SYNCHRONIZATION_CHECKS, build_add

import lanewise as lw

WITHOUT_LAYERS = {"VK_INSTANCE_LAYERS": ""}


def run_apart(device, code, **variables):
    """What `code` prints in a new process, which has this file's names and `device`."""
    return run_beside(__name__, f"device = {device!r}\n{textwrap.dedent(code)}", **variables)


def shuffle_work(device):
    """Random calls, copies and replacements among a few arrays, mirrored in NumPy."""
    add, random = build_add(device), np.random.default_rng(0)
    expected = [np.arange(1001, dtype=np.int32) * i for i in range(4)]
    arrays = [lw.array(values, device) for values in expected]
    for step in range(1500):
        source, result, action = random.integers(0, (4, 4, 20))
        if action == 0:
            assert_array_equal(arrays[source].numpy(), expected[source])
        elif action == 1:
            arrays[result] = lw.array(expected[source], device)
            expected[result] = expected[source]
        elif action == 2:
            arrays[result] = lw.array(arrays[source], device)
            expected[result] = expected[source]
        elif action == 3:
            arrays[result] = lw.zeros((1001,), "int32", device)
            expected[result] = np.zeros(1001, np.int32)
        else:
            if action < 10:
                arrays[result] = add(arrays[source], step)
            else:
                add(arrays[source], step, arrays[result])
            expected[result] = expected[source] + step
    assert_array_equal([array.numpy() for array in arrays], expected)


def test_commands_take_effect_in_order_while_memory_is_reused(device):
    shuffle_work(device)


@pytest.mark.needs("vulkan", "validation-layer")
def test_vulkan_has_every_barrier_that_it_needs():
    assert run_apart("vulkan", "shuffle_work(device)", **SYNCHRONIZATION_CHECKS) == ""


def test_each_call_in_a_long_queue_keeps_its_own_scalars(device):
    add, total = build_add(device), lw.zeros((3,), "int32", device)
    for k in range(2500):
        add(total, k, total)
    assert total.numpy().tolist() == [sum(range(2500))] * 3


@pytest.mark.parametrize("size", [1, 3, 16, 17, (8 << 20) - 1, 8 << 20, (24 << 20) + 5])
def test_bytes_of_any_length_come_back_unchanged(device, size):
    data = np.random.default_rng(size).bytes(size)
    assert lw.array(lw.array(data, device), device).tobytes() == data


def test_thousands_of_small_arrays_stay_apart(device):
    arrays = [lw.array(np.full(i % 70 + 1, i, np.int32), device) for i in range(5000)]
    for i in range(0, 5000, 97):
        assert_array_equal(arrays[i].numpy(), np.full(i % 70 + 1, i))


def test_old_contents_never_show_in_reused_memory(device):
    X = lw.placeholder((9,), "int32", name="X")
    Nibbles = lw.compute((9,), lambda i: X[i].astype("uint4"), name="Nibbles")

    def write_first(b, x, out):
        b.index("threadIdx.x", 1)
        out[0] = x[1]

    First = lw.extern((9,), "int32", [X], write_first, name="First")
    narrow, first = (lw.build(Y, [X, Y], target=device) for Y in (Nibbles, First))
    x = lw.array(np.arange(9, dtype=np.int32), device)
    for make, expected in [
        (lambda: narrow(x), bytes([0x10, 0x32, 0x54, 0x76, 0x08])),
        (lambda: first(x), b"\1" + bytes(35)),
        (lambda: lw.zeros((7,), "int8", device), bytes(7)),
    ]:
        dirty = [lw.array(b"\xff" * 64, device) for _ in range(50)]
        del dirty
        assert make().tobytes() == expected


def test_a_view_shares_memory_and_keeps_it_alive(device):
    words = lw.array(np.array([0x76543210], np.int32), device)
    nibbles = words.view("uint4", (2, 4))
    build_add(device)(words, 1, words)
    del words
    lw.zeros((1,), "int32", device)
    assert_array_equal(nibbles.numpy(), np.array([[1, 1, 2, 3], [4, 5, 6, 7]], ml_dtypes.uint4))


def test_two_views_of_one_array_overlap(device):
    X = lw.placeholder((4,), "int32", name="X")
    Y = lw.compute((4,), lambda i: X[i].astype("float32"), name="Y")
    x = lw.array(np.arange(4, dtype=np.int32), device)
    with pytest.raises(lw.ArgumentError, match="X and Y overlap"):
        lw.build(Y, [X, Y], target=device)(x, x.view("float32", (4,)))
    assert x.numpy().tolist() == [0, 1, 2, 3]


def test_a_failed_allocation_loses_no_queued_work(device):
    add, x = build_add(device), lw.zeros((5,), "int32", device)
    for _ in range(10):
        x = add(x, 1)
    with pytest.raises(lw.DeviceError, match=f"Cannot allocate {1 << 46} bytes"):
        lw.empty((1 << 23, 1 << 23), "int8", device)
    assert add(x, 1).numpy().tolist() == [11] * 5


def test_threads_share_a_kernel_and_a_queue(device):
    add = build_add(device)

    def count_by(step):
        x = lw.zeros((100,), "int32", device)
        for calls in range(1, 201):
            x = add(x, step)
            if calls % 40 == 0:
                assert_array_equal(add(x.numpy(), 0), calls * step)
        return x.numpy()[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count_by, range(4))) == [0, 200, 400, 600]


@pytest.mark.needs("vulkan")
def test_a_kernel_that_the_device_cannot_run_is_refused():
    target = lw.Target("vulkan:baseline", enable=["subgroups"], limits={"subgroup_size": 2})
    with pytest.raises(lw.TargetError, match="subgroups"):
        build_add(target)(np.zeros(4, np.int32), 1)


def heap_bytes():
    """What malloc has handed out. The resident size would also count a driver's fragmentation."""

    class Statistics(ctypes.Structure):
        _fields_ = [("fields", ctypes.c_size_t * 10)]

    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Statistics
    _, _, _, _, mapped, _, _, in_arenas, _, _ = mallinfo2().fields
    return mapped + in_arenas


def test_a_hundred_thousand_calls_leak_nothing(device):
    code = """
        def heap_bytes_after(calls):
            global x
            for k in range(calls):
                x = add(x, k % 1000 - 499)
            lw.synchronize()
            return heap_bytes()

        add, x = build_add(device), lw.zeros((4,), "int32", device)
        before = heap_bytes_after(10_000)
        print(heap_bytes_after(90_000) - before, x.numpy()[0])
    """
    growth, total = map(int, run_apart(device, code, **WITHOUT_LAYERS).split())
    assert total == 100 * 500
    assert growth < 24 * 90_000  # The smallest allocation takes 32 bytes.


def test_a_process_may_end_with_work_queued(device):
    code = """
        x = lw.zeros((1 << 20,), "int32", device)
        for _ in range(3):
            x = build_add(device)(x, 1)
        print("queued")
    """
    assert run_apart(device, code) == "queued"


def test_a_forked_child_is_told_why_it_has_no_device(device):
    code = """
        import os
        x = build_add(device)(lw.zeros((1,), "int32", device), 7)
        if os.fork() == 0:
            try:
                x.numpy()
            except lw.DeviceError as error:
                print(error, flush=True)
            del x
            os._exit(0)  # As multiprocessing does; the validation layer's exit handler would hang.
        print(os.wait()[1], x.numpy())
    """
    child, parent = run_apart(device, code).splitlines()
    assert "spawn" in child
    assert parent == "0 [7]"


def test_a_missing_wgpu_native_says_what_to_install():
    code = """
from unittest import mock
with mock.patch("os.path.isdir", return_value=False):
    import lanewise as lw
try:
    lw.Device("webgpu")
except lw.DeviceError as error:
    print(error)
"""
    assert 'pip install "lanewise[webgpu]"' in run_python(code, LANEWISE_LIBRARY_PATH="")
