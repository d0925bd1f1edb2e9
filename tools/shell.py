"""Running commands in the checkout."""

import os
import shlex
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"

Command = Sequence[str | Path]
Variables = Mapping[str, str]


class Failure(Exception):
    """A step that later ones depend on went wrong."""


def say(message: str) -> None:
    print(f"dev: {message}", flush=True)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def prepended(variable: str, *folders: Path) -> dict[str, str]:
    """A search path of the environment, with these folders in front."""
    parts = [*map(str, folders), os.environ.get(variable)]
    return {variable: os.pathsep.join(filter(None, parts))}


def exit_code(command: Command, variables: Variables | None = None, folder: Path = ROOT) -> int:
    try:
        return subprocess.call(command, cwd=folder, env={**os.environ, **(variables or {})})
    except OSError as error:
        raise Failure(f"{command[0]} could not be started: {error.strerror}") from error


def run(command: Command, variables: Variables | None = None) -> None:
    if exit_code(command, variables):
        raise Failure(f"`{shlex.join(map(str, command))}` failed")


def output(command: Command) -> str:
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failure(f"`{shlex.join(map(str, command))}` failed:\n{done.stdout}{done.stderr}")
    return done.stdout


class Checks:
    """Checks that all run even if one fails, with a summary at the end."""

    def __init__(self) -> None:
        self._results: list[tuple[str, bool, float]] = []

    def run(
        self, name: str, command: Command, variables: Variables | None = None, folder: Path = ROOT
    ) -> None:
        say(name)
        start = time.monotonic()
        passed = exit_code(command, variables, folder) == 0
        self._results.append((name, passed, time.monotonic() - start))

    def summarize(self) -> int:
        for name, passed, seconds in self._results:
            say(f"{'ok' if passed else 'FAILED':<6} {name} ({seconds:.0f} s)")
        return int(not all(passed for _, passed, _ in self._results))
