"""The benchmark's own side, at a small size: it runs, reports, and refuses wrong values."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.process import run_beside

from benchmarks import throughput, workloads
from benchmarks.matrix import measure, products, rows
from benchmarks.quantized.layers import Layer, Weights
from benchmarks.results import Peer, Result, WrongOutput, check


def bench(*arguments, module="benchmarks"):
    command = [sys.executable, "-m", module, "--small", *arguments]
    root = Path(__file__).parent.parent
    return subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)


def test_every_workload_gives_its_answer(target):
    for workload in workloads.table(small=True):
        inputs, outputs = workload.define()
        arrays, answers = workloads.data(workload)
        results = [np.ones_like(answer) for answer in answers]
        target.build(outputs, inputs + outputs)(*arrays, *results)
        for result, answer in zip(results, answers, strict=True):
            check(result, answer)


@pytest.mark.needs("vulkan", "webgpu")
def test_chosen_rows_are_printed_and_saved(tmp_path):
    done = bench("--only", "gemv|compile", "--only", "webgpu", "--json", tmp_path / "rows.json")
    assert done.returncode == 0, done.stdout + done.stderr
    saved = json.loads((tmp_path / "rows.json").read_text())["rows"]
    assert [(row["work"], row["target"]) for row in saved] == [
        ("gemv int8 448x128", "webgpu"),
        ("compile float32>e4m3", "webgpu"),
    ]
    assert all(row["microseconds"] > 0 and row["work"] in done.stdout for row in saved)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--only", "nothing"], "matches no row"),
        (["--only", "("], "no regular expression"),
        (["--json", "."], "cannot write"),
    ],
)
def test_bad_options_are_explained(arguments, message):
    done = bench(*arguments)
    assert done.returncode != 0
    assert message in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.needs("vulkan")
def test_a_kernel_with_wrong_values_gets_no_time():
    saturating = workloads.cast(1 << 16, "float32", workloads.E4M3, saturate=True)
    overflowing = workloads.cast(1 << 16, "float32", workloads.E4M3, saturate=False)
    mismatched = dataclasses.replace(saturating, define=overflowing.define)
    with pytest.raises(WrongOutput, match=r"is nan, not -?448"):
        throughput.measure(mismatched, "vulkan", with_peer=False)


def test_the_check_tells_zeros_apart_but_not_nans():
    def codes(*values):
        return np.array(values, np.uint8).view(ml_dtypes.float8_e4m3fn)

    check(codes(0x7F, 0x00), codes(0xFF, 0x00))
    with pytest.raises(WrongOutput, match="1 of 2"):
        check(codes(0x7F, 0x80), codes(0xFF, 0x00))


def test_a_row_says_whether_its_goal_was_met():
    slower = Result("cast", "cuda", 100.0, 300_000_000, Peer("torch.compile", 97.0, 0.98))
    assert " ".join(str(slower).split()[2:]) == "100.0 3000 torch.compile 97.0 0.970 >= 0.98 MISSED"
    assert dataclasses.replace(slower, microseconds=98.0).record()["met"]


@pytest.mark.needs("vulkan")
def test_matrix_rows_run_and_are_checked(tmp_path):
    file = tmp_path / "rows.json"
    done = bench("--only", "conv|fused|AB|u8.s8", "--json", file, module="benchmarks.matrix")
    assert done.returncode == 0, done.stdout + done.stderr
    assert [row["operations"] for row in json.loads(file.read_text())["rows"]] == [
        *[2 * 64**3] * 3,
        2 * (2 * 6 * 6) * 32 * (9 * 32),
    ]


def test_a_product_that_drops_a_step_of_its_sum_is_refused():
    for product in {row.product for row in rows.table(small=True)}:
        inputs = [x.astype(np.float64) for x in measure.host_inputs(product, small=True)]
        answer = product.answer(*inputs)
        products.check_close(product, answer.astype(product.output()[1]).astype(float), answer)
        inputs[0][..., :8] = 0
        with pytest.raises(WrongOutput, match="elements are wrong"):
            products.check_close(product, product.answer(*inputs), answer)


@pytest.mark.needs("vulkan")
def test_quantized_rows_run_and_are_checked(tmp_path):
    file = tmp_path / "rows.json"
    only = ["--only", "int4|nvfp4|nf4|q4_k s8 M=1 ", "--only", "vulkan"]
    done = bench(*only, "--json", file, module="benchmarks.quantized")
    assert done.returncode == 0, done.stdout + done.stderr
    bits = [8 * row["bytes_moved"] / (136 * 512) for row in json.loads(file.read_text())["rows"]]
    assert bits == [4.5, 4.25, 4.125, 4.5]


@pytest.mark.parametrize("format", ["int4", "ocp_mxfp4", "q2_k", "nf4"])
def test_a_layer_that_drops_a_block_of_its_sum_is_refused(format):
    layer = Layer(Weights(format, 256, 14336), 1, "bfloat16", "cuda")
    x = layer.activations().astype(np.float32)
    weights = layer.weights.distinct_values()[layer.weights.rows]
    layer.check((x @ weights.T).astype("bfloat16"))
    with pytest.raises(WrongOutput, match="elements are wrong"):
        layer.check(x[:, 32:] @ weights[:, 32:].T)


def test_a_killed_worker_leaves_none_of_its_own_processes():
    """One that stayed would keep the output open, and this test waiting."""
    code = """
        import os, time
        from benchmarks.worker import process_pool

        pool = process_pool(1)
        pool.submit(print, "started", flush=True).result()
        pool.submit(time.sleep, 1000)
        os._exit(0)
    """
    assert run_beside(__name__, code) == "started"
