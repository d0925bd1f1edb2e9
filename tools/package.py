"""Installs the package as a user does, in a clean environment elsewhere, and tries it."""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from tools.build import build
from tools.packages import PYTHON, VENV
from tools.shell import BUILD, ROOT, Checks, Failure, Variables, prepended, run, say

MOST_WHEEL_BYTES = 10_000_000
EXTRAS = "lanewise[cuda,webgpu]"
PIP = ["-m", "pip", "--quiet", "--disable-pip-version-check"]
# These could lend the clean environment what it should have to install.
SEARCH_PATHS = ["PYTHONPATH", "LD_LIBRARY_PATH", "LANEWISE_LIBRARY_PATH"]


def build_wheel() -> Path:
    """From the objects of the release build, so that nothing is compiled twice."""
    release, folder = build("release", "python"), BUILD / "wheel"
    shutil.rmtree(folder, ignore_errors=True)
    say("building the wheel, in build/wheel")
    options = ["--no-deps", "--no-build-isolation", f"--config-settings=build-dir={release}"]
    run([PYTHON, *PIP, "wheel", *options, "-w", folder, ROOT], prepended("PATH", VENV / "bin"))
    (wheel,) = folder.glob("*.whl")
    size = wheel.stat().st_size
    say(f"{wheel.name} has {size / 1e6:.1f} MB")
    if size >= MOST_WHEEL_BYTES:
        raise Failure(f"the wheel must stay under {MOST_WHEEL_BYTES / 1e6:.0f} MB")
    return wheel


def git_url() -> str:
    # pip 23 takes no file URL without a host.
    return ROOT.as_uri().replace("file://", "git+file://localhost", 1)


def first_example() -> str:
    return str(re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[0])


def try_install(checks: Checks, name: str, url: str, variables: Variables) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        python = folder / "venv/bin/python"
        clean = {**variables, **dict.fromkeys(SEARCH_PATHS, "")}
        # A cubin from the disk cache would hide a missing NVRTC.
        clean["LANEWISE_CACHE_DIR"] = os.fspath(folder / "cache")
        say(f"installing {name} and its extras in {folder}")
        run([sys.executable, "-m", "venv", folder / "venv"], clean)
        run([python, *PIP, "install", f"{EXTRAS} @ {url}"], clean)
        (folder / "example.py").write_text(first_example())
        shutil.copy(ROOT / "tools/installed.py", folder)
        checks.run(f"{name}: the README's example", [python, "example.py"], clean, folder)
        checks.run(f"{name}: the extras and files", [python, "installed.py"], clean, folder)
        checks.run(f"{name}: the command", [python.with_name("lanewise"), "devices"], clean, folder)
