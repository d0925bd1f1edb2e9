"""Bad input raises an lw.Error that names the cause, and harms neither arguments nor device."""

import inspect
import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lanewise as lw

n = lw.var("n", multiple_of=2)
step = lw.scalar("step", "int8")
X = lw.placeholder((n, 4), "int8", name="Source")
Y = lw.compute((n, 4), lambda i, j: X[n - 1 - i, j] + step, name="Result")
Other = lw.placeholder((4,), "float32", name="Other")
Unrelated = lw.compute((4,), lambda i: Other[i], name="Unrelated")


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def test_a_bad_call_leaves_the_arguments_and_the_device_as_they_were(target):
    kernel = target.build(Y, [X, step, Y])
    x, y = np.arange(24, dtype=np.int8).reshape(6, 4), np.full((6, 4), 99, np.int8)
    wide = np.full((6, 8), 99, np.int8)
    calls = [
        ((), "Source"),
        ((x,), "step"),
        ((x, 1, y, y), "got 4"),
        ((x.astype(np.uint8), 1, y), "Source.*uint8"),
        ((x.astype(np.complex64), 1, y), "Source.*complex64"),
        ((x.astype(object), 1, y), "Source.*object"),
        ((x.tolist(), 1, y), "Source must be an array.*not list"),
        ((None, 1, y), "Source must be an array"),
        ((3, 1, y), "Source must be an array"),
        ((X, 1, y), "Source must be an array"),
        ((x[:, :3], 1, y), "Source.*3"),
        ((x.reshape(-1), 1, y), "Source"),
        ((x[:5], 1, y[:5]), "multiple of 2"),
        ((x, 1, y[:4]), "Result"),
        ((x, 1, wide[:4, ::2]), "Result"),
        ((x, 1, y.view(np.uint8)), "Result.*uint8"),
        ((x, 1, read_only(y)), "Result is read-only"),
        ((x, 1, np.lib.stride_tricks.as_strided(y, (6, 4), (1, 1))), "Result.*one address"),
        ((x, 128, y), "step.*128"),
        ((x, 1.5, y), "step.*integer"),
        ((x, "1", y), "step must be a number"),
        ((x, x, y), "step must be a number"),
        ((x, step, y), "step must be a number"),
        ((y, 1, y), "overlap"),
        ((y[:4], 1, y[2:]), "overlap"),
        ((y[::-1], 1, y), "overlap"),
        ((wide[:, :4], 1, wide[:, :4]), "overlap"),
        ((wide[:, :4], 1, wide[:, 3:7]), "overlap"),
    ]
    for arguments, message in calls:
        with pytest.raises(lw.ArgumentError, match=message):
            kernel(*arguments)
    with pytest.raises(lw.ArgumentError, match="keywords"):
        kernel.kernel(x, step=1)
    assert (y == 99).all() and (wide == 99).all()
    assert_array_equal(x.reshape(-1), np.arange(24))
    assert_array_equal(kernel(x, 1), x[::-1] + 1)


@pytest.mark.needs("vulkan", "webgpu")
def test_an_array_on_another_device_is_refused():
    kernel = lw.build(Y, [X, step, Y], target="vulkan")
    x = np.ones((2, 4), np.int8)
    here, there = lw.array(x, device="vulkan"), lw.array(x, device="webgpu")
    for arguments in ((there, 1), (here, 1, there)):
        with pytest.raises(lw.ArgumentError, match="webgpu"):
            kernel(*arguments)
    assert_array_equal(there.numpy(), x)
    assert_array_equal(kernel(here, 1).numpy(), x + 1)


def test_a_failed_allocation_leaves_the_device_usable(target):
    with pytest.raises(lw.DeviceError):
        lw.zeros((1 << 25, 1 << 25), "float32", target.device)
    m = lw.var("m")
    A = lw.placeholder((m,), "int8", name="A")
    Cube = lw.compute((m, m, m), lambda i, j, k: A[i] + A[j] + A[k], name="Cube")
    kernel = target.build(Cube, [A, Cube])
    with pytest.raises((lw.DeviceError, lw.ArgumentError)):
        kernel(np.ones(1 << 17, np.int8))
    assert_array_equal(kernel(np.ones(2, np.int8)), np.full((2, 2, 2), 3))


def test_a_failed_simulation_writes_nothing():
    At = lw.placeholder((4,), "int32", name="At")
    Taken = lw.compute((4,), lambda i: Other[At[i]], name="Taken")
    for name in ("reference", "cuda:sm_80"):
        kernel = lw.build(Taken, [Other, At, Taken], target=name)
        taken = np.full(4, 7, np.float32)
        with pytest.raises(lw.SimulationError, match="Other"):
            kernel.simulate(np.ones(4, np.float32), np.array([0, 1, 2, 4], np.int32), taken)
        assert (taken == 7).all()


def test_an_impossible_schedule_names_its_step():
    Z = lw.compute((512,), lambda i: i, name="Z")
    s = lw.Schedule(Z)
    s[Z].bind(s[Z].axes[0], "threadIdx.x")
    with pytest.raises(lw.ScheduleError, match=r"512.*256"):
        lw.build(s, [Z], target="webgpu:baseline")
    assert_array_equal(lw.build(s, [Z], target="cuda:sm_80").simulate(), np.arange(512))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([step, Y], "input Source is not among"),
        ([X, step], "output Result is not among"),
        ([X, Y], "scalar step, which is not among"),
        ([X, X, step, Y], "Source is among the arguments twice"),
        ([X, step, step, Y], "step is among the arguments twice"),
        ([X, n, step, Y], "n cannot be an argument"),
        ([X, step, Y, Unrelated], "Unrelated is neither"),
        ([X, 1, Y], r"arguments\[1\] must be a tensor"),
        (None, "arguments must be a tensor"),
    ],
)
def test_build_checks_the_list_of_arguments(arguments, message):
    with pytest.raises(lw.ArgumentError, match=message):
        lw.build(Y, arguments, target="reference")


def test_an_extent_must_be_the_length_of_some_axis():
    Double = lw.compute((2 * n,), lambda i: i, name="Double")
    with pytest.raises(lw.ArgumentError, match="extent n, which no argument's shape gives"):
        lw.build(Double, [Double], target="reference")


MISTAKES = {
    "must be a string": lambda: lw.var(3),
    "needs `name`": lambda: lw.var(),
    "no parameter `size`": lambda: lw.var("n", size=3),
    "too many arguments": lambda: lw.exp(1.0, 2.0),
    "got `name` twice": lambda: lw.var("n", name="m"),
    "must be a type's name": lambda: lw.placeholder((4,), None),
    "complex64": lambda: lw.placeholder((4,), np.complex64),
    r"shape\[1\] must be": lambda: lw.placeholder((4, "5"), "int8"),
    "one index for each": lambda: lw.compute((4, 4), lambda i: i),
    "element of Y must be": lambda: lw.compute((4,), lambda i: None, name="Y"),
    "whole tensor Source": lambda: lw.exp(X),
    "not to whole tensors": lambda: X + 1,
    "Python's `if`": lambda: 1 if n > 1 else 2,
    "no Python number": lambda: range(n),
    "not slice": lambda: Other[1:3],
    "does not fit in 64 bits": lambda: n + 2**64,
    "Tensors come from": lambda: lw.Tensor(),
    "Kernels come from": lambda: lw.Kernel(),
    "exactly one": lambda: lw.Schedule(Y)[Y].split(lw.Schedule(Y)[Y].axes[0]),
    "must be an axis": lambda: lw.Schedule(Y)[Y].unroll(0),
    "1 input and 1 output": lambda: lw.extern((4,), "int8", [X], lambda b, out: None),
    "a schedule, a tensor": lambda: lw.build("Y", [X, step, Y]),
    "target must be": lambda: lw.build(Y, [X, step, Y], target=1),
    "no level": lambda: lw.build(Y, [X, step, Y], target="cuda:sm_80").ir("ptx"),
    "tpu": lambda: lw.array([1], device="tpu"),
    "not rectangular": lambda: lw.array([[1], [2, 3]], device="reference"),
    "must be an array": lambda: lw.array("text", device="reference"),
    "not dense": lambda: lw.from_dlpack(np.ones((4, 4))[:, ::2]),
    "bytes": lambda: lw.zeros((3,), "int8", "reference").view("int32", (1,)),
    "-1": lambda: lw.zeros((-1,), "int8", "reference"),
    r'limits\["threads"\] must be an integer': lambda: lw.Target(limits={"threads": 1.5}),
    "each key must be a string": lambda: lw.export("bundle", {1: []}),
    "load: device must be": lambda: lw.load("bundle", device=5),
    "write: x must be an array": lambda: lw.zeros((3,), "int8", "reference").write("abc"),
    "input Other is complex128": lambda: lw.tune(
        Unrelated, [Other, Unrelated], inputs={"Other": np.ones(4, complex)}
    ),
    "numpy": lambda: lw.zeros((3,), "int8", "reference")[0],
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_in_python_is_named(message):
    with pytest.raises(lw.Error, match=message) as caught:
        MISTAKES[message]()
    assert not isinstance(caught.value, lw.InternalError)


def test_no_function_answers_a_wrong_object_with_another_error():
    junk = [None, object(), "x", -1, 2**70, 1.5, [None], {}, X, n, np.ones(2)]
    schedule = lw.Schedule(Y)
    exports = [getattr(lw, name) for name in lw.__all__ if not name.endswith("Error")]
    functions = list(filter(callable, exports))
    for owner in (n, schedule, schedule[Y], lw.zeros((4,), "int8", "reference")):
        names = [name for name in dir(owner) if not name.startswith("_")]
        functions += filter(callable, (getattr(owner, name) for name in names))
    refusals = 0
    for function in functions:
        for value in junk:
            for count in range(1, 5):
                try:
                    function(*[value] * count)
                except lw.InternalError:
                    raise
                except lw.Error:
                    refusals += 1
    assert refusals > 40 * len(functions)


def test_an_exception_in_a_body_reaches_the_caller():
    def body(b, out):
        with b.when(b.index("threadIdx.x", 4) < 2):
            raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        lw.extern((4,), "int32", [], body)


def test_a_message_may_quote_any_name():
    name = "é\ud800{}%s"
    A = lw.placeholder((4,), "int8", name=name)
    B = lw.compute((4,), lambda i: A[i])
    with pytest.raises(lw.ArgumentError, match=re.escape(name)):
        lw.build(B, [B], target="reference")


def test_errors_share_a_base_and_cross_processes():
    kinds = [getattr(lw, name) for name in lw.__all__ if name.endswith("Error")]
    assert len(kinds) == 9
    for kind in kinds:
        assert inspect.getmodule(kind) is lw
        copy = pickle.loads(pickle.dumps(kind("what")))
        assert isinstance(copy, lw.Error) and type(copy) is kind and str(copy) == "what"
