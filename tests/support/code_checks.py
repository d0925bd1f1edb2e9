"""Outside opinions on generated code: NVRTC, nvcc, spirv-val and Tint."""

import re
import subprocess
import tempfile
from pathlib import Path

from support.tint import Chromium, Dawn

TOOLS = ["spirv-val", "validation-layer", "chromium", "dawn", "nvcc"]


class CodeChecks:
    """Checks each distinct kernel once. WGSL waits for `flush`, to reach the browser in batches."""

    def __init__(self, left_out):
        self._left_out = left_out
        self._seen = set()
        self._waiting = {"chromium": [], "dawn": []}
        self._compilers = {}

    def check(self, kind, kernel):
        if kind == "cuda":
            assert kernel.binary.startswith(b"\x7fELF"), "NVRTC gave no cubin"
        elif kind == "vulkan" and "spirv-val" not in self._left_out:
            validate_spirv(kernel.binary)
        elif kind == "webgpu" and kernel.source not in self._seen:
            self._seen.add(kernel.source)
            # Headless Chromium's adapter lacks f16; Dawn, its WebGPU library, has it on its own.
            tool = "dawn" if "enable f16;" in kernel.source else "chromium"
            if tool not in self._left_out:
                self._waiting[tool].append(kernel.source)

    def flush(self):
        batches, self._waiting = self._waiting, {tool: [] for tool in self._waiting}
        for tool, sources in batches.items():
            if not sources:
                continue
            for source, errors in zip(sources, self.started(tool).errors(sources), strict=True):
                assert not errors, f"Tint, in {tool}, rejects this WGSL: {errors}\n{source}"

    def started(self, tool):
        """Playwright allows one driver in a thread, so tests of pages share this Chromium."""
        if tool not in self._compilers:
            self._compilers[tool] = Chromium() if tool == "chromium" else Dawn()
        return self._compilers[tool]

    def close(self):
        for compiler in self._compilers.values():
            compiler.close()


def run(command, given=None):
    done = subprocess.run(command, input=given, capture_output=True, check=False)
    assert done.returncode == 0, f"{command[0]}: {(done.stdout + done.stderr).decode()}"
    return done.stdout.decode()


def validate_spirv(binary):
    run(["spirv-val", "--target-env", "vulkan1.3", "-"], binary)


def nvcc_ptx(source, architecture):
    """The PTX that nvcc makes of CUDA source, for an architecture such as "sm_75"."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "kernel.cu"
        path.write_text(source)
        run(["nvcc", "-ptx", f"-arch={architecture}", path, "-o", path.with_suffix(".ptx")])
        return path.with_suffix(".ptx").read_text()


def widest_accesses(ptx):
    """The bytes of the widest load ("ld") and store ("st") of global memory."""
    widest = {}
    for kind, lanes, bits in re.findall(r"\b(ld|st)\.global\S*?(?:\.v(\d))?\.[busf](\d+)\s", ptx):
        widest[kind] = max(widest.get(kind, 0), int(lanes or 1) * int(bits) // 8)
    return widest
