"""FP8 vectors (examples/fp8_vectors.py)."""

import re

import numpy as np
import pytest
from support.code_checks import nvcc_ptx, widest_accesses
from support.formats import assert_same_bits

import fp8_vectors
import lanewise as lw

E4M3, E5M2 = "float8_e4m3fn", "float8_e5m2"
PTX_NAMES = {E4M3: "e4m3x2", E5M2: "e5m2x2"}

both_formats = pytest.mark.parametrize("fp8", [E4M3, E5M2])
both_widths = pytest.mark.parametrize("wide", ["float16", "float32"])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def every_code(fp8):
    return np.arange(256, dtype=np.uint8).view(fp8)


def rounding_boundaries(fp8, wide):
    """Each code, each midpoint and the first one that overflows, all with their neighbours."""
    values = every_code(fp8)[:128].astype(np.float64)
    values = values[np.isfinite(values)]
    values = np.append(values, 2 * values[-1] - values[-2])
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2, [np.inf, np.nan]]).astype(wide)
    near = [np.nextafter(points, np.array(side, wide)) for side in (0, np.inf)]
    points = np.concatenate([points, *near])
    return np.resize(np.concatenate([points, -points]), (len(points) // 8 + 1, 16))


@both_formats
@both_widths
def test_every_code_widens_exactly(target, fp8, wide):
    x = every_code(fp8).reshape(16, 16)
    assert_same_bits(target.build(*fp8_vectors.convert(fp8, wide))(x), x.astype(wide))


@both_formats
@both_widths
def test_narrowing_rounds_as_ml_dtypes_does(target, fp8, wide):
    x = rounding_boundaries(fp8, wide)
    assert_same_bits(target.build(*fp8_vectors.convert(wide, fp8))(x), x.astype(fp8))


@both_formats
def test_a_broadcast_code_adds_to_every_code(target, fp8):
    codes = every_code(fp8)
    x, bias = np.tile(codes.reshape(16, 16), (256, 1)), np.repeat(codes, 16)
    assert_same_bits(target.build(*fp8_vectors.add_bias(fp8))(x, bias), x + bias[:, None])


@both_formats
def test_a_vector_built_from_scalars_keeps_every_bit(target, fp8):
    x = np.resize(every_code(fp8), (16, 19))
    assert target.build(*fp8_vectors.gather_columns(fp8))(x).tobytes() == x.T.tobytes()


@both_formats
@both_widths
@pytest.mark.parametrize("architecture", ["sm_75", "sm_86", "sm_89", "sm_90a"])
def test_conversions_are_native_from_sm_89(fp8, wide, architecture):
    def source(*types):
        return lw.build(*fp8_vectors.convert(*types), target=f"cuda:{architecture}").source

    native = architecture >= "sm_89"
    assert bool(re.search(rf"cvt\.rn\.satfinite\.{PTX_NAMES[fp8]}", source(wide, fp8))) == native
    # e5m2 is the upper byte of a float16, so moving its bits is as good as the instruction.
    if fp8 == E4M3 or not native:
        assert (f"cvt.rn.f16x2.{PTX_NAMES[fp8]}" in source(fp8, wide)) == native


@pytest.mark.needs("nvcc")
@pytest.mark.parametrize("architecture", ["sm_75", "sm_89"])
@pytest.mark.parametrize(
    ("define", "types"),
    [
        (fp8_vectors.convert, (E4M3, "float16")),
        (fp8_vectors.convert, ("float32", E5M2)),
        (fp8_vectors.add_bias, (E4M3,)),
    ],
)
def test_cuda_moves_16_bytes_at_a_time(define, types, architecture):
    source = lw.build(*define(*types), target=f"cuda:{architecture}").source
    assert widest_accesses(nvcc_ptx(source, architecture)) == {"ld": 16, "st": 16}
