"""Builds, tests and runs this checkout. Each command installs what it needs, and says so."""

import argparse
import os
import shutil
import sys
from pathlib import Path

from tools import drivers, package
from tools.build import build, configure
from tools.packages import CONDA, PYTHON, VENV, install_python_packages
from tools.shell import BUILD, ROOT, Checks, Failure, cores, exit_code, prepended, say

CPP_FOLDERS = ("cmake", "examples", "include", "python", "src", "tests")
# Each test process on a GPU holds a context of every API.
MOST_GPU_PROCESSES = 12


def build_package(*groups: str) -> None:
    install_python_packages(*groups)
    build("release", "python")


def run_build(_: argparse.Namespace, rest: list[str]) -> int:
    if rest:
        raise Failure(f"build takes no arguments, but got {' '.join(rest)}")
    build_package()
    say("done: .venv/bin/python now imports lanewise from this checkout")
    return 0


def with_software_driver() -> dict[str, str]:
    """Adds lavapipe to the machine's own drivers, if the tests have installed it."""
    lavapipe = drivers.find(CONDA, drivers.LAVAPIPE)
    return prepended("VK_ADD_DRIVER_FILES", lavapipe) if lavapipe else {}


def run_demo(_: argparse.Namespace, rest: list[str]) -> int:
    build_package("demo")
    # In the caller's folder, against which the paths that they give are meant.
    command: list[str | Path] = [PYTHON, ROOT / "examples/demo.py", "--code", BUILD / "demo", *rest]
    return exit_code(command, with_software_driver(), Path.cwd())


def run_llm(_: argparse.Namespace, rest: list[str]) -> int:
    build_package("llm")
    return exit_code([PYTHON, ROOT / "examples/llm", *rest], with_software_driver(), Path.cwd())


def run_bench(_: argparse.Namespace, rest: list[str]) -> int:
    with_peers = not {"--small", "--help", "-h"}.intersection(rest)
    if with_peers and not shutil.which("nvidia-smi"):
        raise Failure("the benchmarks need an NVIDIA GPU; --small tries them without one")
    build_package(*["bench"] * with_peers)
    variables = with_software_driver() | prepended("PYTHONPATH", ROOT)
    return exit_code([PYTHON, "-m", "benchmarks", *rest], variables, Path.cwd())


def run_package(options: argparse.Namespace, rest: list[str]) -> int:
    if rest:
        raise Failure(f"package takes only --git, but got {' '.join(rest)}")
    install_python_packages()
    checks = Checks()
    package.try_install(checks, "the wheel", package.build_wheel().as_uri(), with_software_driver())
    if options.git:
        package.try_install(checks, "the last commit", package.git_url(), with_software_driver())
    return checks.summarize()


def run_gpu_tests(rest: list[str]) -> int:
    python = PYTHON if PYTHON.exists() else Path(sys.executable)
    if PYTHON.exists() and (BUILD / "release").exists():
        build("release", "python")
    built_here = any((ROOT / "python/lanewise").glob("_core*.so"))
    variables = prepended("PYTHONPATH", ROOT / "python") if built_here else {}
    if exit_code([python, "-c", "import gguf, lanewise, pytest, safetensors, xdist"], variables):
        raise Failure(
            f"--gpu installs nothing, and {python} lacks a package that it needs; run `./dev test` "
            'once, or `pip install ".[cuda,webgpu]" pytest-xdist gguf safetensors huggingface_hub`'
        )
    processes = min(cores(), MOST_GPU_PROCESSES)
    return exit_code([python, "-m", "pytest", "-q", "--gpu", f"-n{processes}", *rest], variables)


def run_tests(options: argparse.Namespace, rest: list[str]) -> int:
    if options.gpu:
        return run_gpu_tests(rest)
    install_python_packages("test", "demo", "llm")
    setup = drivers.install()
    if setup.left_out and os.environ.get("CI"):
        raise Failure(f"CI must run everything, but lacks: {'; '.join(setup.left_out)}")

    # Test processes fill the cores, so a driver's own threads would only contend.
    common = setup.variables | {"LP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    runs = [
        (name, common | {"VK_DRIVER_FILES": str(manifest)})
        for name, manifest in setup.drivers.items()
    ]
    (main_driver, main_variables), *other_runs = runs or [("no Vulkan driver", common)]
    checks = Checks()
    if options.cpp or not rest:
        folder = build("sanitize", "cpp_tests")
        ctest: list[str | Path] = [VENV / "bin/ctest", "--test-dir", folder, f"-j{cores()}"]
        ctest += ["--output-on-failure", "--no-tests=error", *rest]
        checks.run("C++ tests, under ASan and UBSan", ctest, main_variables)
    if not options.cpp:
        build("release", "python")
        pytest: list[str | Path] = [PYTHON, "-m", "pytest", "-q", f"-n{cores()}"]
        pytest += [f"--without={name}" for name in setup.without]
        checks.run(f"Python tests, on {main_driver}", [*pytest, *rest], main_variables)
        for name, variables in [] if rest else other_runs:
            on_device = [*pytest, "--target=vulkan", "--target=webgpu"]
            checks.run(f"kernel tests, on {name}", on_device, variables)
    status = checks.summarize()
    for words in setup.left_out:
        say(f"left out: {words}")
    return status


def run_lint(options: argparse.Namespace, rest: list[str]) -> int:
    chosen = [Path(path).resolve() for path in rest]
    if absent := [str(path) for path in chosen if not path.exists()]:
        raise Failure(f"lint takes files and folders, and there is no {', '.join(absent)}")
    install_python_packages("lint", "demo", "llm")
    variables = prepended("PATH", VENV / "bin")
    cpp_files = [
        path
        for folder in CPP_FOLDERS
        for path in sorted((ROOT / folder).rglob("*"))
        if path.suffix in (".h", ".cc") and any(map(path.is_relative_to, chosen or [ROOT]))
    ]
    checks = Checks()
    checks.run("ruff check", ["ruff", "check", *["--fix"] * options.fix], variables)
    checks.run("ruff format", ["ruff", "format", *["--diff"] * (not options.fix)], variables)
    checks.run("mypy", ["mypy"], variables)
    if cpp_files:
        mode = ["-i"] if options.fix else ["--dry-run", "--Werror"]
        checks.run("clang-format", ["clang-format", *mode, *cpp_files], variables)
    if sources := [path for path in cpp_files if path.suffix == ".cc" and not options.fix]:
        folder = configure("lint")
        checks.run("clang-tidy", [PYTHON, "-m", "tools.tidy", folder, *sources], variables)
    return checks.summarize()


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev", description=__doc__, allow_abbrev=False)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, action: object, text: str, passes_help: bool = False
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name, help=text, description=text, add_help=not passes_help, allow_abbrev=False
        )
        added.set_defaults(action=action)
        return added

    command("demo", run_demo, "quantize a real layer and multiply by it", passes_help=True)
    command("llm", run_llm, "generate text with a language model", passes_help=True)
    test = command("test", run_tests, "run every test; other arguments go to pytest alone")
    part = test.add_mutually_exclusive_group()
    part.add_argument("--gpu", action="store_true", help="use real devices, and install nothing")
    part.add_argument("--cpp", action="store_true", help="only the C++ tests; arguments to ctest")
    lint = command("lint", run_lint, "check style and types; paths narrow the C++ that is checked")
    lint.add_argument("--fix", action="store_true", help="reformat, and leave out clang-tidy")
    command("bench", run_bench, "time kernels beside their peers", passes_help=True)
    command("build", run_build, "build the Python package, for .venv/bin/python")
    wheel = command("package", run_package, "build the wheel, and try it in a clean environment")
    wheel.add_argument("--git", action="store_true", help="also pip install the last commit")

    options, rest = parser.parse_known_args()
    try:
        return int(options.action(options, rest))
    except Failure as failure:
        print(f"error: {failure}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
