"""Installs what a command needs: from PyPI into .venv, from conda-forge into .tools, and by apt."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from tools.shell import ROOT, Failure, exit_code, output, run, say

VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
CONDA = ROOT / ".tools"


def requirements(*groups: str) -> list[str]:
    """What pyproject.toml lists for building, for running on every API, and for these groups."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    lists = [
        settings["build-system"]["requires"],
        settings["project"]["dependencies"],
        *settings["project"]["optional-dependencies"].values(),
        *(settings["dependency-groups"][group] for group in ("build", *groups)),
    ]
    return sorted({requirement for part in lists for requirement in part})


def site_packages() -> Path:
    return Path(output([PYTHON, "-c", "import site; print(site.getsitepackages()[0])"]).strip())


def install_python_packages(*groups: str) -> None:
    # Once all is recorded here, no command needs the network.
    record = VENV / "installed.txt"
    if not (record.exists() and PYTHON.exists()):
        say(f"creating {VENV}")
        run([sys.executable, "-m", "venv", VENV])
        (site_packages() / "lanewise.pth").write_text(f"{ROOT / 'python'}\n")
        record.write_text("")
    installed = set(record.read_text().splitlines())
    wanted = requirements(*groups)
    if missing := [requirement for requirement in wanted if requirement not in installed]:
        say(f"installing into .venv: {', '.join(part.partition(';')[0] for part in missing)}")
        run([PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *wanted])
        record.write_text("\n".join(sorted(installed.union(wanted))))


def install_conda_packages(*packages: str) -> bool:
    """Return whether .tools now holds them."""
    record = CONDA / "installed.txt"
    if record.exists() and record.read_text() == " ".join(packages):
        return True
    if not shutil.which("micromamba"):
        say(f"micromamba was not found, so these cannot be installed: {', '.join(packages)}")
        return False
    say(f"installing into .tools, from conda-forge: {', '.join(packages)}")
    shutil.rmtree(CONDA, ignore_errors=True)
    if exit_code(["micromamba", "create", "-qy", "-p", CONDA, "-c", "conda-forge", *packages]):
        return False
    record.write_text(" ".join(packages))
    return True


def install_system_packages(*packages: str) -> None:
    """Install Debian's packages where that can be done. Callers then look for what they need."""
    if not shutil.which("apt-get"):
        return
    missing = [package for package in packages if not has_system_package(package)]
    if not missing:
        return
    if os.geteuid() != 0 and not shutil.which("sudo"):
        say(f"only root can install these system packages: {' '.join(missing)}")
        return
    say(f"installing system packages, with apt-get: {' '.join(missing)}")
    apt = ["sudo"] * (os.geteuid() != 0) + ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=120"]
    try:
        # One stale source fails an update, while the others still serve.
        exit_code([*apt, "update"])
        output([*apt, "install", "--yes", "--no-install-recommends", *missing])
    except Failure as failure:
        say(str(failure))


def has_system_package(package: str) -> bool:
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}\n", package]
    done = subprocess.run(query, capture_output=True, text=True, check=False)
    return "installed" in done.stdout.split()
