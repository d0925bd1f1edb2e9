"""What `./dev test` runs, and says, on machines that lack things. Nothing is installed or built."""

import ctypes.util
import shutil
import sys
from types import SimpleNamespace

import pytest

from tools import commands, drivers, packages, shell


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A made-up machine that has all but the names in `.lacks`. `.ran` lists the commands."""
    state = SimpleNamespace(lacks=set(), ran=[], failing=None)
    manifests = {
        (tmp_path, drivers.LAVAPIPE): "lavapipe 26",
        (drivers.SYSTEM, drivers.LAVAPIPE): "old lavapipe",
        (drivers.SYSTEM, drivers.SWIFTSHADER): "swiftshader",
    }

    def has(name):
        return None if name in state.lacks else name

    def record(command, variables, folder):
        state.ran.append((" ".join(map(str, command)), variables.get("VK_DRIVER_FILES")))
        return int(len(state.ran) == state.failing)

    for module in (packages, commands):
        monkeypatch.setattr(module, "install_python_packages", lambda *groups: None)
    monkeypatch.setattr(packages, "install_system_packages", lambda *names: None)
    monkeypatch.setattr(packages, "install_conda_packages", lambda *names: has("micromamba"))
    monkeypatch.setattr(packages, "site_packages", lambda: tmp_path)
    monkeypatch.setattr(drivers, "CONDA", tmp_path)
    monkeypatch.setattr(drivers, "find", lambda *key: has(manifests[key]))
    monkeypatch.setattr(shutil, "which", has)
    monkeypatch.setattr(ctypes.util, "find_library", has)
    monkeypatch.setattr(commands, "build", lambda name, target: tmp_path)
    monkeypatch.setattr(shell, "exit_code", record)
    monkeypatch.setattr(sys, "argv", ["dev", "test"])
    monkeypatch.delenv("CI", raising=False)
    return state


def test_a_complete_machine_runs_both_drivers_and_leaves_nothing_out(machine, capsys):
    assert commands.main() == 0
    assert [driver for _, driver in machine.ran] == ["lavapipe 26", "lavapipe 26", "swiftshader"]
    assert not any("--without" in command for command, _ in machine.ran)
    assert "left out" not in capsys.readouterr().out


def test_without_micromamba_the_distributions_driver_serves(machine, capsys):
    machine.lacks = {"micromamba"}
    assert commands.main() == 0
    command, driver = machine.ran[1]
    assert driver == "old lavapipe"
    assert "--without=spirv-val --without=validation-layer" in command
    assert "left out: lavapipe 26" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["micromamba", "lavapipe 26", "swiftshader", "chromium", "vulkan"])
def test_ci_fails_where_anything_is_missing(machine, monkeypatch, capsys, name):
    monkeypatch.setenv("CI", "true")
    machine.lacks = {name}
    assert commands.main() == 1
    assert "CI must run everything" in capsys.readouterr().err


@pytest.mark.parametrize("failing", [1, 2, 3])
def test_one_failing_run_fails_the_command_and_the_others_still_run(machine, failing):
    machine.failing = failing
    assert commands.main() == 1
    assert len(machine.ran) == 3
