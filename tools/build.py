"""The CMake builds, each in its own folder under build/."""

import os
import shutil
from pathlib import Path

from tools.packages import PYTHON, VENV, install_system_packages
from tools.shell import BUILD, ROOT, Failure, cores, output, prepended, run, say

CMAKE = VENV / "bin" / "cmake"

OPTIONS = {
    # Building the wheel in this folder leaves SKBUILD in its cache.
    "release": ["-DCMAKE_BUILD_TYPE=Release", "-DLANEWISE_PYTHON=ON", "-USKBUILD*"],
    # Unoptimized, since an instrumented build takes far longer to optimize than its tests run.
    "sanitize": [
        "-DCMAKE_BUILD_TYPE=Debug",
        "-DCMAKE_CXX_FLAGS_DEBUG=-g1 -D_GLIBCXX_ASSERTIONS",
        "-DLANEWISE_TESTS=ON",
        "-DLANEWISE_SANITIZE=ON",
        "-DLANEWISE_WERROR=ON",
    ],
    # Never built: clang-tidy reads its commands, and cannot read GCC's precompiled headers.
    "lint": [
        "-DLANEWISE_PYTHON=ON",
        "-DLANEWISE_TESTS=ON",
        "-DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON",
    ],
}


def configure(name: str) -> Path:
    if "CXX" not in os.environ and not shutil.which("c++"):
        install_system_packages("g++")
        if not shutil.which("c++"):
            raise Failure("no C++ compiler was found; install g++ 12 or later, or set CXX")
    if "-DLANEWISE_TESTS=ON" in OPTIONS[name]:
        install_system_packages("libgtest-dev", "libgmock-dev")
    folder = BUILD / name
    tools = [f"-DPython_EXECUTABLE={PYTHON}", f"-DCMAKE_MAKE_PROGRAM={VENV / 'bin' / 'ninja'}"]
    output([CMAKE, "-S", ROOT, "-B", folder, "-G", "Ninja", *tools, *OPTIONS[name]])
    return folder


def build(name: str, target: str) -> Path:
    folder = configure(name)
    say(f"building {target} in build/{name}; the first time takes some minutes")
    command: list[str | Path] = [CMAKE, "--build", folder, "--target", target, f"-j{cores()}"]
    run(command, prepended("PATH", VENV / "bin"))
    return folder
