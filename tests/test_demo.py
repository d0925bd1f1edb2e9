"""The demo (examples/demo.py), on small files and with the model hub replaced."""

import json
import struct

import huggingface_hub
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import demo
import lanewise as lw


def matrix(shape, dtype=ml_dtypes.bfloat16):
    return np.random.default_rng(0).normal(0, 0.2, shape).astype(dtype)


@pytest.fixture
def run(tmp_path, capsys):
    """Run the demo on a file of these tensors; give its exit code and all that it printed."""

    def run(tensors, *arguments):
        path = tmp_path / "my weights.safetensors"
        if isinstance(tensors, bytes):
            path.write_bytes(tensors)
        elif tensors is not None:
            save_file(tensors, path)
        named = [] if tensors is None else [str(path)]
        code = demo.main(["--code", str(tmp_path / "code"), *named, *arguments])
        return code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def offline(monkeypatch):
    def refuse(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)


def agreeing_rows(text):
    rows = [line.split() for line in text.splitlines()]
    return [tuple(row[:2]) for row in rows if row[2:4] == ["identical", "agrees"]]


def test_the_demos_kernels_agree_with_numpy(target):
    w, x = matrix((24, 200)), matrix((demo.TOKENS, 200), np.float32)
    for dtype in demo.LARGEST_CODE:
        codes, scale = target.build(*demo.quantizer(w, dtype))(w)
        expected_codes, expected_scale = demo.numpy_quantize(w, dtype)
        assert codes.tobytes() == expected_codes.tobytes()
        assert scale.tobytes() == expected_scale.tobytes()
        x_quantized = demo.numpy_quantize(x, dtype)
        y = target.build(*demo.multiplier(*w.shape, dtype))(*x_quantized, codes, scale)
        expected = demo.decode(*x_quantized) @ demo.decode(codes, scale).T
        np.testing.assert_allclose(y, expected, atol=1e-5)


@pytest.mark.needs("vulkan", "webgpu")
def test_every_device_gets_a_row_and_its_code_is_saved(run, tmp_path):
    code, text = run({"bias": matrix(64), "small": matrix((4, 8)), "layer": matrix((32, 64))})
    assert code == 0, text
    assert "'layer' of" in text
    kinds = {device.kind for device in lw.devices()}
    assert set(agreeing_rows(text)) == {(k, dtype) for k in kinds for dtype in demo.LARGEST_CODE}
    assert str(tmp_path / "code") in text
    assert "@compute" in (tmp_path / "code/webgpu/multiply_int8.wgsl").read_text()
    assert (tmp_path / "code/vulkan/quantize_int8.spv").read_bytes()[:4] == b"\x03\x02\x23\x07"


@pytest.mark.needs("vulkan")
def test_a_target_may_name_any_device_of_its_kind(run):
    label = [device.label for device in lw.devices() if device.kind == "vulkan"][-1]
    code, text = run({"layer": matrix((4, 8))}, "--target", label)
    assert (code, len(agreeing_rows(text))) == (0, 2), text


def test_with_no_device_the_interpreter_runs(run, monkeypatch):
    monkeypatch.setattr(lw, "devices", list)
    code, text = run({"layer": matrix((8, 16))})
    assert code == 0
    assert "using the interpreter" in text
    assert agreeing_rows(text) == [("reference", "int8"), ("reference", "float8_e4m3fn")]


@pytest.mark.parametrize(
    "weights",
    [
        pytest.param(matrix((7, 13), np.float16), id="odd"),
        pytest.param(matrix((1, 1), np.float32), id="single"),
        pytest.param(matrix((6, 3, 3, 3), np.float32), id="convolution"),
        pytest.param(np.zeros((4, 8), np.float32), id="zeros"),
        pytest.param(matrix((4, 8), np.float32) * 1e38, id="huge"),
        pytest.param(matrix((4, 8), np.float32) * 1e-38, id="subnormal"),
    ],
)
def test_unusual_matrices_agree_too(run, weights):
    code, text = run({"layer": weights})
    assert code == 0, text
    assert agreeing_rows(text)


def test_a_wrong_result_is_shown_and_fails(run, monkeypatch):
    honest = demo.numpy_quantize
    monkeypatch.setattr(demo, "numpy_quantize", lambda x, dtype: honest(x[:, ::-1], dtype))
    code, text = run({"layer": matrix((8, 16))}, "--target", "reference")
    assert code == 1
    assert "DIFFER" in text


def test_the_default_is_a_layer_of_the_published_model(run, tmp_path, monkeypatch):
    save_file({"mlp": matrix((8, 16))}, tmp_path / "model")
    files = {("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors"): tmp_path / "model"}
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *key: files[key])
    code, text = run(None, "--target", "reference")
    assert code == 0
    assert "'mlp' of HuggingFaceTB/SmolLM2-135M-Instruct" in text


def test_with_no_network_and_no_file_it_says_so_and_uses_seeded_weights(run, offline):
    code, text = run(None, "--target", lw.Target().name)
    assert code == 0, text
    assert "could not be fetched" in text
    assert "Weights: seeded weights" in text


def test_with_no_network_a_named_tensor_is_not_replaced(run, offline):
    code, text = run(None, "--tensor", "lm_head")
    assert code == 2
    assert "name a file that holds 'lm_head'" in text


def truncated_file():
    header = json.dumps({"w": {"dtype": "F32", "shape": [4, 4], "data_offsets": [0, 64]}}).encode()
    return struct.pack("<Q", len(header)) + header + bytes(10)


@pytest.mark.parametrize(
    ("tensors", "arguments", "message"),
    [
        (b"", [], "cannot be read as a safetensors file"),
        (b"GGUF" + bytes(60), [], "cannot be read as a safetensors file"),
        (truncated_file(), [], "cannot be read as a safetensors file"),
        (None, ["absent.safetensors"], "is not a file"),
        ({"bias": matrix(8), "none": matrix((0, 8))}, [], "no non-empty matrix"),
        ({"w": matrix((2, 2))}, ["--tensor", "v"], "no tensor 'v'; its matrices include 'w'"),
        ({"w": matrix((2, 2)), "ids": matrix((2, 2), np.int32)}, ["--tensor", "ids"], "is I32"),
        ({"w": np.array([[1, 2], [np.nan, 3]], np.float32)}, [], "the first at [1, 0]"),
    ],
)
def test_a_bad_file_is_explained(run, tensors, arguments, message):
    code, text = run(tensors, *arguments)
    assert code == 2
    assert message in text


def test_an_unknown_target_is_explained_and_the_others_still_run(run):
    code, text = run({"w": matrix((2, 2))}, "--target", "metal", "--target", "reference")
    assert code == 1
    assert "failed" in text
    assert len(agreeing_rows(text)) == 2
