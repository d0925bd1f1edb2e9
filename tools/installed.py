"""Checks an installed package. It runs in the environment that holds it, away from the checkout."""

import importlib.metadata
import sys
import tempfile
from pathlib import Path

import numpy as np

import lanewise as lw

package = Path(lw.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert all((package / name).exists() for name in ("py.typed", "_core.pyi"))
metadata = importlib.metadata.metadata("lanewise")
assert (metadata["Version"], metadata["License-Expression"]) == (lw.__version__, "Apache-2.0")

X = lw.placeholder((64,), "int8", name="X")
Y = lw.compute((64,), lambda i: X[i] * 2, name="Y")
x = np.arange(64, dtype=np.int8)

assert lw.build(Y, [X, Y], "cuda:sm_80").binary.startswith(b"\x7fELF")

with tempfile.TemporaryDirectory() as folder:
    lw.build(Y, [X, Y], "webgpu:baseline").export(folder)
    assert Path(folder, "lanewise.js").exists()
    if any(device.kind == "vulkan" for device in lw.devices()):
        assert (lw.load(folder)(x) == x * 2).all()
    else:
        print("No Vulkan driver is here for WebGPU to run on.")

libraries = [
    line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()
]
for name in ("libnvrtc.", "libnvrtc-builtins.", "libwgpu_native"):
    copies = {Path(library) for library in libraries if name in library}
    prefix = Path(sys.prefix).resolve()
    assert copies and all(copy.is_relative_to(prefix) for copy in copies), f"{name}: {copies}"
