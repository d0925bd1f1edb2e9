"""Recording calls once and replaying them."""

import contextlib
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.bundles import tally
from support.formats import assert_is_product, sample
from support.process import run_beside
from support.queues import SYNCHRONIZATION_CHECKS, build_add

import lanewise as lw

START = np.arange(1001, dtype=np.int32)


def chain(device, length):
    """Replays of `length` calls, between writes and ordinary calls on the same arrays."""
    add, x = build_add(device), lw.array(START, device)
    with lw.record() as recording:
        y = x
        for step in range(length):
            y = add(y, step)
    results = []
    for offset in (0, 7):
        x.write(START + offset)
        add(x, 100, x)
        recording.replay()
        results.append(add(y, 1))
    return [result.numpy() - START - sum(range(length)) for result in results]


def test_a_replay_sees_what_came_before_it_and_is_seen_by_what_follows(device):
    # More calls and bindings than one batch takes.
    first, second = chain(device, 600)
    assert set(first) == {101} and set(second) == {108}


@pytest.mark.needs("vulkan", "validation-layer")
def test_a_replay_has_every_barrier_that_vulkan_asks_for():
    code = "print(chain('vulkan', 5)[1][0])"
    assert run_beside(__name__, code, **SYNCHRONIZATION_CHECKS) == "108"


def test_nothing_runs_until_a_replay_and_each_replay_runs_everything(device):
    count, add = lw.build(*tally(), target=device), build_add(device)
    keys, totals = lw.array(np.uint8([1, 1, 3, 9]), device), lw.zeros((8,), "int32", device)
    with lw.record() as recording:
        count(keys, totals)
        fresh = lw.zeros((8,), "int32", device)
        add(fresh, 5, fresh)
    assert not totals.numpy().any()
    for _ in range(20):
        recording.replay()
    assert totals.numpy().tolist() == [0, 60, 0, 20, 0, 0, 0, 0]
    assert set(fresh.numpy()) == {5}


def test_a_recording_keeps_its_kernels_and_arrays_and_may_be_dropped_while_queued(device):
    with contextlib.ExitStack() as stack:
        x = lw.array(START, device)
        recording = stack.enter_context(lw.record())
        y = build_add(device)(build_add(device)(x, 1), 2)
        del x
    gc.collect()
    bystanders = [lw.zeros(START.shape, "int32", device) for _ in range(4)]
    recording.replay()
    del recording
    bystanders += [lw.zeros(START.shape, "int32", device) for _ in range(4)]
    assert_array_equal(y.numpy(), START + 3)
    assert not any(array.numpy().any() for array in bystanders)


def test_ready_kernels_on_quantized_weights_can_be_recorded(device):
    weights = sample("q4_0", (16, 64), tame=True)
    w, x = weights.on(device), lw.zeros((1, 64), "float32", device)
    lw.ops.linear(x, w)  # The first call repacks, which waits.
    with lw.record() as recording:
        y = lw.ops.linear(x, w)
    del w
    values = np.linspace(-1, 1, 64, dtype=np.float32)[None]
    x.write(values)
    recording.replay()
    assert_is_product(y.numpy(), values, weights.values)


def test_replays_can_be_recorded_and_other_threads_run_meanwhile(device):
    add, x = build_add(device), lw.zeros((1,), "int32", device)
    with lw.record() as nothing:
        pass
    with lw.record() as once:
        add(x, 1, x)
    with lw.record() as thrice, ThreadPoolExecutor(1) as pool:
        for recording in (once, nothing, once, once):
            recording.replay()
        assert pool.submit(lambda: add(x, 10).numpy()[0]).result() == 10
    del once
    thrice.replay()
    assert x.numpy()[0] == 3


def test_what_involves_the_host_is_refused_and_spoils_the_recording(device):
    add, x = build_add(device), lw.array(START, device)
    interpreted, on_host = build_add("reference"), lw.array(START, "reference")
    for mistake, text in [
        (lambda: add(START, 1), "other arrays than lw.Array"),
        (lambda: add(x, 1, on_host), "copy to the host"),
        (lambda: lw.array(START, device), "copy from the host"),
        (lambda: x.write(START), "copy from the host"),
        (x.numpy, "copy to the host"),
        (lw.synchronize, "wait"),
        (lambda: interpreted(x, 1), "interpreter"),
        (lambda: lw.record().__enter__(), "another"),
    ]:
        with pytest.raises(lw.ArgumentError, match=text), lw.record() as recording:
            add(x, 1, x)
            with pytest.raises(lw.ArgumentError, match=text):
                mistake()
        with pytest.raises(lw.ArgumentError, match="not complete"):
            recording.replay()
    with pytest.raises(ZeroDivisionError), lw.record():
        add(x, 1 // 0)
    with pytest.raises(lw.ArgumentError, match="must be int32 of shape"):
        x.write(START[1:])
    assert_array_equal(add(x, 1).numpy(), START + 1)


@pytest.mark.needs("vulkan", "webgpu")
def test_a_recording_takes_one_device_and_one_block():
    with pytest.raises(lw.ArgumentError, match="two devices"), lw.record():
        for device in ("vulkan", "webgpu"):
            lw.zeros((4,), "int32", device)
    with lw.record() as recording:
        pass
    with pytest.raises(lw.ArgumentError, match="one block"), recording:
        pass
