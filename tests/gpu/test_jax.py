"""JAX's arrays: on its stream, from its allocator, and inside its compiled functions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import frameworks
from support.frameworks import cast, centre, scale_and_thin, successor

import lanewise as lw

X = np.arange(24, dtype=np.int32).reshape(4, 6)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
)
def test_types_pass_in_and_out(dtype):
    values = np.tile(np.float32([0, 1, 2, 64]), 9)
    x = jnp.asarray(values)
    narrow = cast("float32", dtype)(x)
    assert isinstance(narrow, jax.Array)
    assert (narrow.dtype, narrow.devices()) == (dtype, x.devices())
    assert np.asarray(narrow).tobytes() == values.astype(dtype).tobytes()
    assert_array_equal(cast(dtype, "float32")(narrow), values.astype(dtype).astype(np.float32))


def test_a_call_may_stand_in_a_compiled_function():
    assert_array_equal(jax.jit(lambda x: successor()(x.T * 2) - 3)(X), X.T * 2 - 2)
    assert_array_equal(jax.vmap(centre())(jnp.asarray(X)), X - X.sum(1, keepdims=True))
    assert successor()(jnp.zeros((0, 3), "int32")).shape == (0, 3)


def test_scalars_and_several_outputs_pass():
    x = np.arange(1, 8, dtype=np.float32)
    for factor in (2, 0.5, -0.0, 0.0):
        scaled, thinned = scale_and_thin()(factor, jnp.asarray(x))
        assert np.asarray(scaled).tobytes() == (x * np.float32(factor)).tobytes()
        assert_array_equal(thinned, x[::2])


def test_calls_keep_their_place_among_jaxs_own_work():
    """Each array is dropped while work on it is queued, so that its memory is soon used again."""
    x = jnp.zeros((4096, 4096), "int32")
    for _ in range(50):
        x = successor()(x + 2)
    assert (int(x.min()), int(x.max())) == (150, 150)


def test_elements_that_no_thread_writes_are_zero():
    def body(b, x, y):
        t = b.index("threadIdx.x", 32)
        y[2 * t] = x[t]

    In = lw.placeholder((32,), "int32", name="In")
    Out = lw.extern((64,), "int32", [In], body, name="Out")
    spread = lw.build(Out, [In, Out], target=frameworks.TARGET)
    jnp.full(64, 9).block_until_ready()
    assert_array_equal(spread(jnp.ones(32, "int32")), [1, 0] * 32)


def test_other_arrays_mix_with_them():
    y = lw.zeros(X.shape, "int32", frameworks.TARGET)
    successor()(jnp.asarray(X), y)
    assert_array_equal(y.numpy(), X + 1)
    product = lw.ops.matmul(jnp.asarray(X), lw.array(X.T, frameworks.TARGET))
    assert isinstance(product, jax.Array)
    assert_array_equal(product, X @ X.T)


def test_a_compiled_function_may_hold_quantized_weights():
    kernel, weights, values = frameworks.quantized_product()
    x = np.arange(3 * 64, dtype=np.float32).reshape(3, 64) % 5
    assert_array_equal(jax.jit(lambda x: kernel(x + 1, weights))(x), (x + 1) @ values.T)
    assert_array_equal(kernel(jnp.asarray(x), weights), x @ values.T)


def test_what_jax_cannot_do_is_refused():
    x = jnp.asarray(X)
    for call, message in [
        (lambda: successor()(x, x + 1), "JAX's arrays never change"),
        (lambda: successor()(x[0]), "rank 2"),
        (lambda: successor()(x.astype("complex64")), "a type that Lanewise lacks"),
        (lambda: successor()(x.astype("int8")), "dtype int32"),
        (lambda: cast("int32", "int64")(x[0]), "jax_enable_x64"),
        (lambda: cast("int32", "uint4")(x[0]), "JAX cannot share"),
        (lambda: jax.jit(lambda x: successor()(x, X.copy()))(x), "Y is no such input"),
    ]:
        with pytest.raises(lw.ArgumentError, match=message):
            call()
    assert_array_equal(x, X)
