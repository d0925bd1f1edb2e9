"""Runs clang-tidy on every core: python -m tools.tidy BUILD_FOLDER FILE..."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.shell import cores


def main(build_folder: str, *files: str) -> int:
    def passes(file: str) -> bool:
        command = ["clang-tidy", "--quiet", "-p", build_folder, file]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            print(done.stdout + done.stderr, end="", flush=True)
        return done.returncode == 0

    largest_first = sorted(files, key=lambda file: -Path(file).stat().st_size)
    with ThreadPoolExecutor(cores()) as pool:
        failed = list(pool.map(passes, largest_first)).count(False)
    print(f"clang-tidy: {failed} of {len(files)} files have findings")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
