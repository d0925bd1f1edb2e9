"""`lanewise selftest` covers the grid, passes a slice of it, and catches planted faults."""

import itertools
import json
import shlex
import subprocess
import sys

import pytest

import lanewise as lw
from lanewise.__main__ import main
from lanewise._selftest.grid import LANES, PLACEMENTS, SPACES, Selection
from lanewise._selftest.operations import GROUPS
from lanewise._selftest.oracle import TYPES
from tools import support_table

# One kind of storage each, in different memory spaces and placements.
SLICE = [("bool", 5), ("int4", 3), ("float8_e4m3fn", 4), ("uint64", 2), ("float64", 2)]


@pytest.fixture
def selftest(tmp_path):
    """Runs the command, and gives its exit status and its one run."""

    def run(words):
        status = main(["selftest", *shlex.split(words), "--json", str(tmp_path / "out.json")])
        (result,) = json.loads((tmp_path / "out.json").read_text())
        return status, result

    return run


def failures(run):
    return [cell for cell in run["cells"] if cell["status"] == "failed"]


def test_the_full_grid_has_no_holes():
    cells = [
        (batch, operation)
        for batch in Selection(full=True).batches(has_float64=True)
        for operation in batch.operations
    ]
    covered = {(batch.dtype.name, batch.lanes, operation.group) for batch, operation in cells}
    assert set(itertools.product(TYPES, LANES, GROUPS)) - covered <= {
        *itertools.product([name for name in TYPES if "float" not in name], LANES, ["function"]),
        *itertools.product(["bool"], LANES, ["reinterpret"]),
    }
    casts = {(b.dtype.name, o.result.name, b.lanes > 1) for b, o in cells if o.group == "cast"}
    pairs = itertools.permutations(TYPES, 2)
    assert casts == {(*pair, vector) for pair in pairs for vector in (False, True)}
    for feature in (lambda b, o: b.dtype, lambda b, o: b.lanes, lambda b, o: o.group):
        met = {(feature(b, o), b.space, b.placement) for b, o in cells if o.group != "reduction"}
        assert len(met) == len({each[0] for each in met}) * len(SPACES) * len(PLACEMENTS)


@pytest.mark.parametrize(("name", "lanes"), SLICE)
def test_a_slice_of_the_grid_passes(target, selftest, name, lanes):
    words = f"--target {target.name} --type {name} --lanes {lanes}"
    status, run = selftest(words + " --simulate" * target.simulated)
    assert (status, failures(run)) == (0, [])
    refuses = name == "float64" and "float64" not in lw.Target(target.name).features
    statuses = {cell["status"] for cell in run["cells"] if "float64" not in cell["operation"]}
    assert statuses == {"refused" if refuses else "passed"}


@pytest.mark.parametrize("lanes", [1, 3])
def test_a_wrong_operation_gets_a_script_that_shows_it(selftest, monkeypatch, capsys, lanes):
    words = f"--target reference --type int4 --lanes {lanes} --operation arithmetic"
    with monkeypatch.context() as patch:
        patch.setattr(lw, "maximum", lw.minimum)
        status, run = selftest(words)
        (cell,) = failures(run)
        assert (status, cell["operation"]) == (1, "maximum")
        assert cell["script"] in capsys.readouterr().out
        assert len(cell["script"].splitlines()) < 10
        with pytest.raises(AssertionError):
            exec(cell["script"], {})
    exec(cell["script"], {})


def test_a_fault_of_one_memory_space_gets_a_command_that_shows_it(selftest, monkeypatch):
    load = lw.Buffer.load

    def flip_shared(buffer, *arguments):
        return load(buffer, *arguments) ^ int(buffer.name == "shared")

    monkeypatch.setattr(lw.Buffer, "load", flip_shared)
    status, run = selftest("--target reference --full --type uint8 --operation copy")
    assert status == 1
    assert [cell["space"] for cell in failures(run)] == ["shared"] * 3
    assert not any("script" in cell for cell in failures(run))
    assert main(shlex.split(failures(run)[0]["command"])[1:]) == 1


def test_a_store_beside_its_own_elements_is_caught(selftest, monkeypatch):
    store = lw.Buffer.store

    def also_clear_the_first(buffer, index, value):
        store(buffer, index, value)
        if buffer.name.startswith("Y"):
            store(buffer, 0, 0)

    monkeypatch.setattr(lw.Buffer, "store", also_clear_the_first)
    _, run = selftest("--target reference --full --type uint8 --operation copy")
    odd = [cell for cell in run["cells"] if cell["placement"] == "odd"]
    assert odd and all("beside its own" in cell["fault"] for cell in odd)


def test_an_error_is_a_failure(selftest, monkeypatch):
    monkeypatch.setattr(lw, "popcount", lambda a: a / a)
    status, run = selftest("--target reference --type int8 --lanes 1 --operation popcount")
    assert status == 1
    assert "DefinitionError" in failures(run)[0]["fault"]


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [
        ("--target reference --type uint2 --lanes 2", 0, "| uint2 "),
        ("--target metal", 2, "no target"),
        ("--target reference --operation frobnicate", 2, "frobnicate"),
        ("--target reference --type int8 --operation add --operation mull", 2, "mull"),
        ("--type int3", 2, "int3"),
    ],
)
def test_the_command_reports_by_its_exit_status(words, status, text):
    command = [sys.executable, "-m", "lanewise", "selftest", *words.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status
    assert text in (done.stderr if status else done.stdout)
    assert "Traceback" not in done.stderr


def test_the_support_table_shows_partial_runs_and_failures(selftest):
    _, run = selftest("--target reference --type int8 --lanes 1 --operation lanes")
    run["cells"][0]["status"] = "failed"
    lines = support_table.tables([run]).splitlines()
    assert "a part" in lines[2]
    assert "`int8`" in lines[-1] and "1 of 2 FAILED" in lines[-1]
