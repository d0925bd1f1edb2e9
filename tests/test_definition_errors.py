"""A definition that means nothing is refused where it is written, with a message that helps."""

import numpy as np
import pytest

import lanewise as lw

n, position = lw.var("n"), lw.scalar("position", "int32")
X = lw.placeholder((4, n), "int8", name="X")
F = lw.placeholder((4,), "float32", name="F")
k = lw.reduce_axis(4, name="k")
byte, real, flag = X[0, 0], F[0], F[0] > 0
quad = lw.broadcast(byte, 4)


def nested_stage():
    lw.compute((4,), lambda row: lw.compute((4,), lambda j: F[row] + F[j], name="Inner")[row])


DEFINITIONS = {
    r"X\[0, 0\] \(int8\) and F\[0\] \(float32\): the types differ.*astype": lambda: byte + real,
    "lane counts differ": lambda: quad * lw.broadcast(byte, 2),
    "Use // on integers": lambda: byte / 2,
    "`//` of .* takes integers": lambda: real // 2,
    "`%` of .* takes integers": lambda: real % 2,
    "reinterpret for the bits": lambda: real << 1,
    "`exp` of .* takes floats": lambda: lw.exp(byte),
    "bool has no arithmetic": lambda: flag + flag,
    "To count, convert": lambda: lw.sum(flag, axis=k),
    "128 does not fit int8, which holds -128 to 127": lambda: byte + 128,
    "-1 does not fit uint4": lambda: lw.const(-1, "uint4"),
    "2147483648 does not fit int32": lambda: lw.where(flag, 2**31, 0),
    "float 0.5 cannot take the type int8": lambda: byte * 0.5,
    "Python's `if`": lambda: 1 if flag else 0,
    r"Use `.shape\[0\]`": lambda: len(X),
    "no sequence": lambda: len(quad),
    "no divmod": lambda: divmod(byte, 2),
    "NumPy cannot use it.*lw.exp": lambda: np.exp(real),
    "not to whole tensors": lambda: np.exp(F),
    "Index the tensor": lambda: lw.where(F == 0, 1, 0),
    "apply to elements": lambda: lw.where(lw.reshape(F, (4,)) != real, 1, 0),
    "condition must be bool": lambda: lw.where(byte, 1, 0),
    "total bits differ": lambda: real.reinterpret("int8x2"),
    "bool has no fixed bits": lambda: byte.reinterpret("bool"),
    "keeps the lanes": lambda: quad.astype("int32x2"),
    "int8x4 and has no lane 4": lambda: quad[4],
    "each lane must be a scalar": lambda: lw.vector(quad, quad),
    "must be int8x4 or uint8x4": lambda: lw.dot4(quad, lw.broadcast(real, 4), 0),
    "accumulator must be int32 or uint32": lambda: lw.dot4(quad, quad, real),
    'Unknown dtype "int7"': lambda: lw.placeholder((1,), "int7"),
    "multiple_of must be 1 or more": lambda: lw.var("m", multiple_of=0),
    "cannot be the vector int8x4": lambda: lw.scalar("s", "int8x4"),
    # Shapes
    "axis 1 of W is -1, but cannot be negative": lambda: lw.placeholder((2, -1), "int8", name="W"),
    r"extents are below 2\^31": lambda: lw.placeholder((2**31,), "int8"),
    "extent of axis 0 of input must be a scalar integer": lambda: lw.placeholder((2.0,), "int8"),
    "a shape cannot use a scalar": lambda: lw.placeholder((position,), "int8"),
    r"known before the kernel starts, but holds X\[0, 0\]": lambda: lw.placeholder((byte,), "int8"),
    # Indices
    r"X has the shape \(4, n\) and takes one index for each axis, but got 1": lambda: X[0],
    "index on axis 0 of X is 4, which is out of bounds": lambda: X[4, 0],
    "index on axis 1 of X is -1, which is out of bounds": lambda: X[0, -1],
    "is 4294967296, which is out of bounds": lambda: X[0, 2**32],
    "axis 0 of F must be a scalar integer, .* float32": lambda: F[real],
    "axis 0 of F must be a scalar integer, .* bool": lambda: F[flag],
    "axis 0 of F must be a scalar integer, .* int8x4": lambda: F[quad],
    "Inner uses row, which belongs to another stage": nested_stage,
    # Reductions
    "Y uses the reduction axis k outside": lambda: lw.compute((4,), lambda i: F[k], name="Y"),
    "axis k outside any reduction": lambda: lw.compute((), lambda: lw.sum(F[k], axis=k) + F[k]),
    "sum over i: .* reduce_axis": lambda: lw.compute((4,), lambda i: lw.sum(F[i], axis=i)),
    "max names the axis k twice": lambda: lw.max(F[k], axis=[k, k]),
    "at least one axis": lambda: lw.min(real, axis=[]),
    "axis k is -3, but cannot be negative": lambda: lw.reduce_axis(-3),
    "bound of the reduction axis k must be known.* holds i": lambda: lw.compute(
        (4,), lambda i: lw.reduce_axis(0, i)
    ),
    "more positions than int32": lambda: lw.argmax(real, axis=[k, lw.reduce_axis(2**30)]),
    # Whole tensors
    r"F from \(4,\) to \(5,\): the numbers of elements differ": lambda: lw.reshape(F, (5,)),
    r"to \(3, -1\): the numbers of elements differ": lambda: lw.reshape(F, (3, -1)),
    "may differ.*multiple_of": lambda: lw.reshape(X, (n // 2, 8)),
    "F holds float32, but .* is int8": lambda: lw.update(F, (), lambda: ((0,), byte)),
    "writes int8x4": lambda: lw.update(X, (), lambda: ((0, 0), quad)),
    "not distinct: they ignore axis 1": lambda: lw.update(F, (4, 2), lambda i, j: ((i,), 0)),
    "axis 0 of F is 7, which is out of bounds": lambda: lw.update(F, (), lambda: ((7,), 0)),
}


@pytest.mark.parametrize("message", DEFINITIONS)
def test_a_bad_definition_says_why(message):
    with pytest.raises(lw.DefinitionError, match=message):
        DEFINITIONS[message]()


def test_a_numpy_scalar_on_the_left_is_a_number():
    assert repr(np.float32(2) * real) == repr(2.0 * real)
    assert repr(np.int64(2) < byte) == repr(byte > 2)


def under(block, step):
    with block:
        step()


def thread(b):
    return b.index("threadIdx.x", 8)


def barrier_in_the_other_branch(b, f, out):
    under(b.when(thread(b) < 4), lambda: None)
    under(b.otherwise(), b.barrier)


def value_leaves_its_block(b, f, out):
    with b.when(thread(b) < 4):
        value = f[0]
    with b.when(thread(b) < 2):
        out[0] = value + 1


def counter_leaves_its_loop(b, f, out):
    with b.loop(4) as j:
        out[j] = 0
    out[j] = 1


def local_leaves_its_block(b, f, out):
    with b.loop(4):
        held = b.local((1,), "float32")
    out[0] = held[0]


def statement_before_otherwise(b, f, out):
    under(b.when(thread(b) < 4), lambda: None)
    out[0] = 1
    b.otherwise()


BODIES = {
    "barrier stands under the condition .*threadIdx.x": lambda b, f, out: under(
        b.when(thread(b) < 4), b.barrier
    ),
    "barrier stands under": barrier_in_the_other_branch,
    "barrier stands in a loop": lambda b, f, out: under(b.loop(thread(b)), b.barrier),
    "sum stands under": lambda b, f, out: under(b.when(out[0] > 0), lambda: b.sum(1, 1)),
    "shuffle_xor stands under": lambda b, f, out: under(
        b.when(f[thread(b)] > 0), lambda: b.shuffle_xor(1, 1, 2)
    ),
    "uses F outside the loop or condition": value_leaves_its_block,
    r"uses int32\(j\) outside the loop": counter_leaves_its_loop,
    "uses the local array local outside": local_leaves_its_block,
    "`otherwise` does not follow a `when`": statement_before_otherwise,
    "still open": lambda b, f, out: b.loop(4),
    "reads the tensor F directly": lambda b, f, out: out.store(0, F[0]),
    "belong in compute": lambda b, f, out: out.store(0, lw.sum(1.0, axis=k)),
    "belongs to another stage or kernel": lambda b, f, out: lw.compute((4,), lambda i: f[0]),
    "writes to its input F": lambda b, f, out: f.store(0, 1),
    "Out holds float32, but .* is int32": lambda b, f, out: out.store(0, thread(b)),
    "is 1 with 4 lanes, which is out of bounds": lambda b, f, out: f.load(1, lanes=4),
    "use 1 to 64 lanes": lambda b, f, out: f.load(thread(b), lanes=0),
    "`when` needs a scalar bool": lambda b, f, out: b.when(thread(b)),
    "extent of a loop in Out must be a scalar integer": lambda b, f, out: b.loop(f[0]),
    'no index "threadIdx.w"': lambda b, f, out: b.index("threadIdx.w", 8),
    "threadIdx.x in Out is n, but must be a constant": lambda b, f, out: b.index("threadIdx.x", n),
    "was another before": lambda b, f, out: thread(b) + b.index("threadIdx.x", 4),
    r"Write `with b.loop\(n\) as j:`": lambda b, f, out: list(b.loop(4)),
    "`if` cannot open a block": lambda b, f, out: 1 if b.when(thread(b) < 4) else 0,
    "Index the buffer": lambda b, f, out: f + 1,
    "apply to elements": lambda b, f, out: b.when(b.local((), "float32") == 0.0),
    "Give it constant extents": lambda b, f, out: b.shared((n,), "int8"),
    "atomic_add needs int32 or uint32": lambda b, f, out: b.atomic_add(out, 0, 1),
    "width of sum is 6": lambda b, f, out: b.sum(thread(b), 6),
    "among 16 threads, but its block has 8": lambda b, f, out: b.sum(thread(b), 16),
    "mask of shuffle_xor is 4": lambda b, f, out: b.shuffle_xor(thread(b), 4, 4),
}


@pytest.mark.parametrize("message", BODIES)
def test_a_bad_thread_kernel_says_why(message):
    with pytest.raises(lw.DefinitionError, match=message):
        lw.extern((4,), "float32", [F], BODIES[message], name="Out")
