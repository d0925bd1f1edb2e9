"""For what only a fresh process can show: missing drivers, imports, leaks and the exit."""

import os
import subprocess
import sys
import textwrap


def run_python(code, **variables):
    """What `code` prints, given these environment variables. It must end cleanly."""
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def run_beside(module, code, **variables):
    """The same, for code that uses the names of a test module."""
    start = f"import sys\nsys.path[:] = {sys.path!r}\nfrom {module} import *\n"
    return run_python(start + textwrap.dedent(code), **variables)
