"""The command `lanewise` as its users meet it, in a folder of their own."""

import json
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import lanewise as lw
from lanewise.__main__ import main
from lanewise._cli import source

PAGE = (Path(__file__).parent.parent / "docs" / "command-line.md").read_text()
MORE = """
print("chatter")
built = lw.build(*gemv(8, 32), "webgpu:baseline")
several = [Scaled, lw.compute(X.shape, lambda i: -X[i], name="Negated")]
number = 3

def for_target(target):
    return lw.compute(X.shape, lambda i: X[i], name=target.kind)

def lookup(width):
    Table = lw.placeholder((100, width), "bfloat16", name="Table")
    Rows = lw.placeholder(X.shape, "int64", name="Rows")
    Y = lw.compute((X.shape[0], width), lambda i, j: Table[Rows[i], j], name="Y")
    return lw.Schedule(Y), [Table, Rows, Y], {"n": 50}

def racy():
    def reverse(b, x, y):
        t, tile = b.index("threadIdx.x", 64), b.shared((64,), "float32")
        tile[t] = x[t]
        y[t] = tile[63 - t]
    return lw.extern((64,), "float32", [X], reverse)

def linear(weights, repacked):
    W = lw.placeholder((8, 256), weights, name="W", repacked=repacked)
    V = lw.placeholder((256,), "float32", name="V")
    k = lw.reduce_axis(256)
    return lw.compute((8,), lambda i: lw.sum(W[i, k] * V[k], axis=k).astype("float16"))

def doubles():
    return lw.compute(X.shape, lambda i: X[i].astype("float64"))

def mixed():
    return lw.compute(X.shape, lambda i: X[i] + i)
"""
needs_devices = pytest.mark.needs("vulkan", "webgpu")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Gives the exit status, stdout (parsed, with --json) and stderr."""
    manual = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL).group(1)
    (tmp_path / "kernels.py").write_text(manual + MORE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setenv("LANEWISE_RECORDS_DIR", str(tmp_path / "records"))

    def run(words):
        source.names_in.cache_clear()
        try:
            status = main(shlex.split(words))
        except SystemExit as stop:
            status = stop.code
        out, errors = capsys.readouterr()
        return status, json.loads(out) if "--json" in words else out, errors

    return run


@needs_devices
def test_the_manuals_commands_work_and_the_bundle_runs(run):
    for line in re.findall(r"^lanewise (.*)", PAGE, re.MULTILINE):
        status, out, errors = run(line)
        assert status == 0 and out and "chatter" not in out, errors
    x = np.linspace(-9, 9, 100, dtype=np.float32)
    assert lw.load_all("bundle").keys() == {"gemv", "Scaled"}
    result = lw.load("bundle", "Scaled", "webgpu")(x, 0.5)
    assert result.tobytes() == (x / 2).astype(ml_dtypes.float8_e4m3fn).tobytes()


def test_devices_lists_each_device_and_each_missing_api(run):
    status, result, _ = run("devices --json")
    assert status == 0
    assert [each["label"] for each in result["devices"]] == [each.label for each in lw.devices()]
    assert {each.kind for each in lw.devices()} ^ result["missing"].keys() == {
        "cuda",
        "vulkan",
        "webgpu",
    }
    assert all(device.name in run("devices")[1] for device in lw.devices())


def test_show_prints_the_code_alone_or_every_level(run):
    built = source.Source("kernels.py:built", []).value
    assert run("show kernels.py:built code")[1] == built.source
    (levels,) = run("show kernels.py:built all --json")[1]
    assert (levels["legal"], levels["report"]) == (built.ir("legal"), built.report())
    chosen = run("show kernels.py:gemv --target cuda:sm_80 choices --choose repeats=1")[1]
    assert re.search(r"Y\.repeats +1 ", chosen)
    reports = run("show kernels.py:for_target --target cuda:sm_80 --target webgpu:baseline")[1]
    assert "cuda_kernel" in reports and "webgpu_kernel" in reports


def test_build_says_the_order_of_the_arguments(run):
    status, result, _ = run("build kernels.py:several --target webgpu:baseline --json")
    assert status == 0 and Path(result["folder"], "manifest.json").is_file()
    assert result["kernels"]["several"]["arguments"] == ["X", "scale", "Scaled", "Negated"]


@needs_devices
def test_check_tries_every_device_on_ragged_and_aligned_extents(run):
    status, rows, _ = run("check kernels.py:doubles --json")
    assert status == 0
    assert [(row["values"], row["status"]) for row in rows if row["target"] == "vulkan"] == [
        ({"n": 67}, "passed"),
        ({"n": 128}, "passed"),
    ]
    assert [row["status"] for row in rows if row["target"] == "webgpu"] == ["refused"]
    assert run("check kernels.py:doubles --target vulkan --target webgpu")[0] == 2


def test_check_keeps_random_indices_in_range_and_takes_arrays_from_files(run):
    command = "check kernels.py:lookup --set width=6 --target cuda:sm_80 --simulate"
    assert run(command)[0] == 0
    np.save("table.npy", np.ones((100, 6), ml_dtypes.bfloat16))
    np.save("rows.npy", np.arange(51, 101))
    status, out, _ = run(f"{command} --set Table=table.npy --set Rows=rows.npy")
    assert status == 1 and "FAILED" in out and "Table" in out


def test_check_finds_a_race(run):
    status, (row,), _ = run(
        "check kernels.py:racy --set n=64 --target cuda:sm_80 --simulate --json"
    )
    assert (status, row["status"]) == (1, "failed") and "shared" in row["detail"]


@needs_devices
def test_bench_counts_bytes_and_operations(run):
    status, (row,), _ = run("bench kernels.py:gemv --set dtype=int4 --json")
    assert (status, row["bound"]) == (0, "memory")
    assert (row["bytes"], row["operations"]) == (256 * 256 + 512 + 256 * 4, 2 * 256 * 512)
    assert row["gb_per_second"] == pytest.approx(row["bytes"] / row["seconds"] / 1e9)
    assert row["share"] == pytest.approx(row["gb_per_second"] / row["ceiling"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "COMMAND"),
        ("compile kernels.py:gemv", "invalid choice"),
        ("show nothing.py:Y", "no file nothing.py"),
        ("show .:Y", "no file"),
        ("show kernels.py", "kernels.py:name. It has: Scaled, gemv, built"),
        ("show kernels.py:gemm", "does not define gemm"),
        ("show kernels.py:number", "of type int"),
        ("show kernels.py:lookup", "--set width=VALUE"),
        ("show kernels.py:mixed", "in mixed\n    return lw.compute"),
        ("show kernels.py:gemv --set row=3", "There are: V, W, Y, columns, dtype, rows"),
        ("show kernels.py:gemv --set rows", "NAME=VALUE"),
        ("show kernels.py:gemv ptx", "none of schedule"),
        ("show kernels.py:gemv --target metal", 'no target "metal"'),
        ("show kernels.py:gemv --target cuda:sm_80 --choose threads=7", "On offer"),
        ("show syntax.py:Y", "SyntaxError"),
        ("show script.py:Y", "__main__"),
        ("bench kernels.py:Scaled", "--set n=VALUE --set scale=VALUE"),
        ("bench kernels.py:gemv --target reference", "interpreter"),
        ("tune kernels.py:gemv --seconds -1", "positive"),
        ("check kernels.py:Scaled --set n=many", "must be a number"),
        ("check kernels.py:Scaled --set X=kernels.py", "numpy.save"),
        (
            "check kernels.py:linear --set weights=q4_0 --set repacked=True --set W=w.npy",
            '{"W": lw.quantized(...)}',
        ),
        ("check kernels.py:gemv --set rows=1000000 --set columns=1000000", "smaller"),
        ("build kernels.py:gemv kernels.py:gemv --target webgpu:baseline", "Two kernels"),
        ("build kernels.py:gemv --target webgpu:baseline -o kernels.py", "kernels.py"),
    ],
)
def test_a_mistake_gets_advice_and_status_2(run, words, message):
    Path("syntax.py").write_text("def (")
    Path("script.py").write_text("raise SystemExit(0)")
    status, out, errors = run(words)
    assert (status, out) == (2, "") and message in errors
    assert "_cli" not in errors and "runpy" not in errors


def test_an_interrupt_ends_the_interpreter_at_once(run):
    Path("slow.py").write_text(
        "import lanewise as lw\n"
        "k = lw.reduce_axis(2**31 - 1)\n"
        "Y = lw.compute((2,), lambda i: lw.sum(k ^ i, axis=k))\n"
        "print('ready', flush=True)"
    )
    command = [sys.executable, "-m", "lanewise", "check", "slow.py:Y", "--target", "reference"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline() == "ready\n"
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT
        assert "Traceback" not in process.stderr.read()


@pytest.mark.parametrize(
    ("weights", "repacked"), [("q4_k", False), ("mxfp4", True), ("gptq:g_idx=1", True)]
)
def test_check_makes_weights_of_a_block_format(run, weights, repacked):
    words = f"--set weights={weights} --set repacked={repacked} --target cuda:sm_80 --simulate"
    status, rows, _ = run(f"check kernels.py:linear {words} --json")
    assert status == 0 and [row["status"] for row in rows] == ["passed"] * len(rows)


def test_a_file_may_be_part_of_a_package(run, tmp_path):
    (tmp_path / "layers").mkdir()
    (tmp_path / "layers/__init__.py").write_text("WIDTH = 7")
    code = "import lanewise as lw\nfrom . import WIDTH\nY = lw.compute((WIDTH,), lambda i: i)"
    (tmp_path / "layers/ramp.py").write_text(code)
    status, text, _ = run("show layers/ramp.py:Y schedule --target vulkan:baseline")
    assert status == 0 and "7" in text


def test_a_built_kernel_keeps_its_choices_when_its_own_target_is_named(run, tmp_path):
    with (tmp_path / "kernels.py").open("a") as file:
        file.write('\nchosen = lw.build(*gemv(), "webgpu:baseline", choices={"threads": 4})')
    assert re.search(
        r"threads +4 ", run("show kernels.py:chosen choices --target webgpu:baseline")[1]
    )


def test_a_built_kernel_loses_the_features_that_the_named_target_lacks(run, tmp_path):
    with (tmp_path / "kernels.py").open("a") as file:
        file.write('\nfast = lw.build(*gemv(), lw.Target("webgpu:baseline", enable=["dot4"]))')
    assert "dot4I8Packed" in run("show kernels.py:fast code")[1]
    status, code, _ = run("show kernels.py:fast code --target webgpu:baseline")
    assert status == 0 and "dot4I8Packed" not in code


def test_build_refuses_a_value_that_only_calls_take(run):
    status, _, errors = run("build kernels.py:Scaled --set n=4096 --target vulkan:baseline")
    assert status == 2 and "--set n: that is given at each call" in errors


def test_a_file_of_e5m2_is_read_although_numpy_cannot(tmp_path):
    values = np.array([1.5, -3], ml_dtypes.float8_e5m2)
    np.save(tmp_path / "x.npy", values)
    found = source.read_array(tmp_path / "x.npy", lw.placeholder((2,), "float8_e5m2"))
    np.testing.assert_array_equal(found, values, strict=True)
