"""Includes point one way, so that each part can be read, tested and linked without those above."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent

# A folder of src/ may include itself and the folders on earlier lines.
LAYERS = [
    "runtime ir",
    "arith format target",
    "define",
    "blocks layout",
    "schedule",
    "tile",
    "legalize",
    "emit",
    "reference",
    "compile",
    "export",
    "tune",
    "ops",
]
RANK = {folder: rank for rank, line in enumerate(LAYERS) for folder in line.split()}
RUNTIME_HEADERS = {"array.h", "bundle.h", "device.h", "dtype.h", "error.h", "recording.h"}


def includes(folder):
    """(file, first folder, rest) of each include under a folder that names one of ours."""
    for path in sorted((ROOT / folder).rglob("*")):
        if path.suffix in (".h", ".cc"):
            for first, rest in re.findall(r'#include [<"]([\w.]+)/([^>"]+)', path.read_text()):
                if first in RANK or first in ("lanewise", ".."):
                    yield path.relative_to(ROOT), first, rest


def test_every_folder_has_a_layer():
    assert {path.name for path in (ROOT / "src").iterdir() if path.is_dir()} <= set(RANK)


def test_includes_point_downwards():
    upwards = [
        f"{path} includes {first}/{rest}"
        for folder, rank in RANK.items()
        for path, first, rest in includes(f"src/{folder}")
        if first not in (folder, "lanewise") and RANK.get(first, rank) >= rank
    ]
    assert not upwards


def test_the_runtime_knows_nothing_of_the_compiler():
    public = {rest for _, first, rest in includes("src/runtime") if first == "lanewise"}
    assert public <= RUNTIME_HEADERS


def test_ready_kernels_know_no_pass():
    assert {first for _, first, _ in includes("src/ops")} == {"lanewise", "blocks", "ops"}


def test_built_in_formats_use_the_public_interface_alone():
    found = [each for each in includes("src/blocks") if each[0].stem in ("gguf", "safetensors")]
    assert {path.stem for path, _, _ in found} == {"gguf", "safetensors"}
    assert all(first == "lanewise" or rest == "registry.h" for _, first, rest in found)


def test_public_headers_include_no_private_ones():
    assert not [found for found in includes("include") if found[1] != "lanewise"]
