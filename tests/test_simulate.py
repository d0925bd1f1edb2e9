"""Each of `simulate`'s checks fires on a planted fault, and passes the fault's correct twin."""

import numpy as np
import pytest

import lanewise as lw

THREADS = 64
ELEMENT_TYPES = ["int32", "uint8"]

# Simulating needs no device. These differ in how they store bytes and exchange values.
pytestmark = pytest.mark.parametrize("name", ["reference", "cuda:sm_90a", "vulkan:baseline"])


def simulated(name, body, dtype="int32"):
    """The output of a kernel from 64 elements to 64, and its input."""
    X = lw.placeholder((THREADS,), dtype, name="X")
    Y = lw.extern((THREADS,), dtype, [X], body, name="Y")
    x = np.arange(1, THREADS + 1, dtype=dtype)
    return lw.build(Y, [X, Y], target=name).simulate(x), x


def fault(name, body, dtype="int32"):
    with pytest.raises(lw.SimulationError) as raised:
        simulated(name, body, dtype)
    return str(raised.value)


def reversal(*, barrier=True, writers=THREADS, readers=THREADS):
    def body(b, x, y):
        t = b.index("threadIdx.x", THREADS)
        tile = b.shared((THREADS,), x.dtype, name="tile")
        with b.when(t < writers):
            tile[t] = x[t]
        if barrier:
            b.barrier()
        with b.when(t < readers):
            y[t] = tile[readers - 1 - t]

    return body


@pytest.mark.parametrize("dtype", ELEMENT_TYPES)
def test_a_read_needs_a_barrier_after_another_threads_write(name, dtype):
    y, x = simulated(name, reversal(), dtype)
    np.testing.assert_array_equal(y, x[::-1])

    message = fault(name, reversal(barrier=False), dtype)
    assert message.startswith("Race in Y")
    assert "element 63 of the shared buffer tile" in message
    assert "thread 0 " in message and "thread 63 " in message


@pytest.mark.parametrize("dtype", ELEMENT_TYPES)
def test_a_write_needs_a_barrier_after_another_threads_read(name, dtype):
    def rotation(barrier):
        def body(b, x, y):
            t = b.index("threadIdx.x", THREADS)
            tile = b.shared((THREADS,), dtype, name="tile")
            tile[t] = x[t]
            b.barrier()
            neighbour = tile[(t + 1) % THREADS]
            if barrier:
                b.barrier()
            tile[t] = neighbour
            y[t] = tile[t]

        return body

    y, x = simulated(name, rotation(barrier=True), dtype)
    np.testing.assert_array_equal(y, np.roll(x, -1))
    message = fault(name, rotation(barrier=False), dtype)
    assert message.startswith("Race in Y") and "of the shared buffer tile" in message


@pytest.mark.parametrize("dtype", ELEMENT_TYPES)
def test_two_blocks_may_not_write_one_element(name, dtype):
    def copy(step):
        def body(b, x, y):
            i = b.index("blockIdx.x", 2) * step + b.index("threadIdx.x", 32)
            y[i] = x[i]

        return body

    y, x = simulated(name, copy(32), dtype)
    np.testing.assert_array_equal(y, x)
    message = fault(name, copy(31), dtype)
    assert "thread 31 of block 0 writes element 31 of the global buffer Y" in message
    assert "thread 0 of block 1 writes it" in message


def test_atomic_additions_race_with_reads_but_not_with_each_other(name):
    def total(barrier):
        def body(b, x, y):
            t = b.index("threadIdx.x", THREADS)
            cell = b.shared((1,), "int32", name="cell")
            with b.when(t == 0):
                cell[0] = 0
            b.barrier()
            b.atomic_add(cell, 0, x[t])
            if barrier:
                b.barrier()
            y[t] = cell[0]

        return body

    y, x = simulated(name, total(barrier=True))
    np.testing.assert_array_equal(y, np.full(THREADS, x.sum()))
    assert "atomically adds to element 0 of the shared buffer cell" in fault(name, total(False))


@pytest.mark.parametrize("dtype", ELEMENT_TYPES)
def test_unwritten_shared_memory_may_not_reach_the_output(name, dtype):
    y, x = simulated(name, reversal(writers=45, readers=45), dtype)
    np.testing.assert_array_equal(y[:45], x[44::-1])

    message = fault(name, reversal(writers=45, readers=49), dtype)
    assert message.startswith("Read of unwritten memory in Y")
    assert "thread 0 of block 0 reads element 48 of the shared buffer tile" in message


@pytest.mark.parametrize("access", ["load", "store"])
def test_an_access_out_of_bounds_names_its_buffer_and_thread(name, access):
    def shifted(offset):
        def body(b, x, y):
            t = b.index("threadIdx.x", THREADS - 1)
            if access == "load":
                y[t + 1] = x[t + offset - 1]
            else:
                y[t + offset] = x[t]

        return body

    y, x = simulated(name, shifted(1))
    np.testing.assert_array_equal(y[1:], x[:-1])
    message = fault(name, shifted(3))
    assert ("X" if access == "load" else "Y") in message.partition(":")[2]
    assert f"thread {62 if access == 'load' else 61} of block 0" in message


def test_a_stray_index_raises_unless_its_arm_is_not_taken(name):
    X = lw.placeholder((4,), "int32", name="Table")
    K = lw.placeholder((3,), "int32", name="K")
    x, k = np.int32([10, 20, 30, 40]), np.int32([3, 4, -(2**30)])
    guarded = lw.compute((3,), lambda i: lw.where((K[i] >= 0) & (K[i] < 4), X[K[i]], -1))
    y = lw.build(guarded, [X, K, guarded], target=name).simulate(x, k)
    np.testing.assert_array_equal(y, [40, -1, -1])

    stray = lw.compute((3,), lambda i: X[K[i]], name="Picked")
    kernel = lw.build(stray, [X, K, stray], target=name)
    untouched = np.full(3, 7, np.int32)
    with pytest.raises(lw.SimulationError, match=r"Picked.*Table"):
        kernel.simulate(x, k, untouched)
    np.testing.assert_array_equal(untouched, 7)


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_reduction_that_no_element_uses_reads_nothing(name, is_nested):
    """The compiler computes it apart, once for all the elements that might use it."""
    X = lw.placeholder((4,), "int32", name="X")
    Weights = lw.placeholder((lw.var("n"),), "int32", name="Weights")
    shift, k, j = lw.scalar("shift", "int32"), lw.reduce_axis(2), lw.reduce_axis(Weights.shape[0])
    window = lw.sum(X[k + shift], axis=k)
    if is_nested:
        Y = lw.compute((1,), lambda _: lw.sum(window * Weights[j], axis=j))
    else:
        Y = lw.compute(Weights.shape, lambda i: window * Weights[i])
    simulate = lw.build(Y, [X, Weights, shift, Y], target=name).simulate
    x, weights = np.int32([1, 2, 4, 8]), np.int32([5])
    assert simulate(x, weights, 2).tolist() == [60]
    assert simulate(x, weights[:0], 3).tolist() == [0] * is_nested
    if not is_nested:
        with pytest.raises(lw.SimulationError, match="reads X"):
            simulate(x, weights, 3)
