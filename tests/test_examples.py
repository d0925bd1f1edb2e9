"""Each example runs as a script, and passes its own checks."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize(
    "script", sorted(path.name for path in EXAMPLES.glob("*.py") if "demo" not in path.name)
)
def test_an_example_runs_on_the_best_device(script):
    command = [sys.executable, EXAMPLES / script]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "NumPy" in done.stdout or "ml_dtypes" in done.stdout
