"""The outside checks are really there: each of them refuses a planted fault."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.code_checks import validate_spirv

import lanewise as lw

TOO_LARGE = "fn f() { let x = 3.4028235e38f; }"  # naga accepts this, and Tint does not.


@pytest.mark.needs("vulkan", "validation-layer")
def test_the_validation_layer_is_loaded():
    lw.array(np.zeros(4, np.int32), device="vulkan")
    assert "libVkLayer_khronos_validation" in Path("/proc/self/maps").read_text()


@pytest.mark.needs("spirv-val")
def test_spirv_val_refuses_a_truncated_module():
    X = lw.placeholder((64,), "int32", name="X")
    Y = lw.compute((64,), lambda i: X[i] + 1, name="Y")
    binary = lw.build(Y, [X, Y], target="vulkan:baseline").binary
    validate_spirv(binary)
    with pytest.raises(AssertionError, match="spirv-val"):
        validate_spirv(binary[:-4])


@pytest.mark.parametrize(
    ("tool", "prelude"),
    [
        pytest.param("chromium", "", marks=pytest.mark.needs("chromium")),
        pytest.param("dawn", "enable f16;", marks=pytest.mark.needs("dawn")),
    ],
)
def test_tint_refuses_a_constant_out_of_range(code_checks, tool, prelude):
    code_checks.check("webgpu", SimpleNamespace(source=prelude + TOO_LARGE))
    with pytest.raises(AssertionError, match=f"in {tool}, rejects.*cannot be represented"):
        code_checks.flush()
