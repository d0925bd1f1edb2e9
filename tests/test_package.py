"""The package as its users meet it: its stubs and its manual agree with the module."""

import ast
import re
from pathlib import Path

import ml_dtypes
import numpy as np
from support.process import run_python

import lanewise as lw

STUB = ast.parse((Path(lw.__file__).parent / "_core.pyi").read_text())
MANUAL = (Path(__file__).parent.parent / "docs" / "api.md").read_text()


def parameters(function):
    """Each name, and whether it has a default."""
    names = [argument.arg for argument in function.args.args]
    required = len(names) - len(function.args.defaults)
    return [(name, position >= required) for position, name in enumerate(names)]


def declared(body):
    return [node for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)]


def test_the_stubs_declare_every_public_name_with_its_parameters():
    nodes = [node for node in declared(STUB.body) if node.name in lw.__all__]
    assert {node.name for node in nodes} == set(lw.__all__) - {"ops"}
    functions = [(lw, node) for node in nodes if isinstance(node, ast.FunctionDef)]
    for kind in nodes:
        if isinstance(kind, ast.ClassDef) and not kind.name.endswith("Error"):
            members = [node for node in declared(kind.body) if not node.name.startswith("_")]
            owner = getattr(lw, kind.name)
            # A tensor's `astype` and `reinterpret` only explain that they are an element's.
            hints = {"astype", "reinterpret"} if owner in (lw.Tensor, lw.Buffer) else set()
            public = {name for name in dir(owner) if not name.startswith("_")} - hints
            assert {node.name for node in members} == public
            functions += [(owner, node) for node in members if not node.decorator_list]
    for owner, node in functions:
        if node.args.vararg is None:
            signature = getattr(owner, node.name).__doc__.splitlines()[0]
            assert parameters(ast.parse(f"def {signature}: ...").body[0]) == parameters(node)


def test_importing_adds_little_to_numpy():
    """A busy machine stretches the clock, so this counts the importing thread's own time."""
    code = """
import sys, time, numpy
before, start = set(sys.modules), time.thread_time()
import lanewise
print(time.thread_time() - start)
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
print(open("/proc/self/maps").read())
"""
    runs = [run_python(code).split("\n", 2) for _ in range(3)]
    assert min(float(seconds) for seconds, _, _ in runs) < 0.1
    _, packages, libraries = runs[0]
    assert set(packages.split()) <= {"lanewise", "nanobind_backend", "numpy"}
    assert not re.findall("libcuda|libnvrtc|libvulkan|libwgpu", libraries)


def test_the_manual_names_every_export():
    assert [name for name in lw.__all__ if not re.search(rf"[`.]{name}\b", MANUAL)] == []


def test_the_manuals_examples_run():
    names = {}
    for code in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL):
        exec(code, names)
    x = np.linspace(-8, 8, 256, dtype=np.float32)[None]
    small = lw.build(names["Small"], [names["X"], names["Small"]], target="reference")
    assert small(x).tobytes() == x.astype(ml_dtypes.float6_e2m3fn).tobytes()
    nibbles = (np.arange(64) % 13).astype(ml_dtypes.uint4)
    reverse = lw.build(names["Reversed"], [names["Nibbles"], names["Reversed"]], target="reference")
    assert (reverse.simulate(nibbles) == nibbles[::-1]).all()
