"""Software Vulkan drivers and outside compilers, for tests on a machine with no GPU."""

import ctypes.util
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from tools import packages
from tools.packages import CONDA
from tools.shell import prepended

CONDA_PACKAGES = ("mesa-lavapipe=26", "spirv-tools", "vulkan-validation-layers")
LAYER_LIBRARIES = ("libVkLayer_khronos_validation.so", "libstdc++.so.6", "libgcc_s.so.1")
SYSTEM = Path("/usr")
LAVAPIPE = "share/vulkan/icd.d/lvp_icd*.json"
SWIFTSHADER = "lib*/chromium*/vk_swiftshader_icd.json"


@dataclass
class Setup:
    variables: dict[str, str] = field(default_factory=dict)
    drivers: dict[str, Path] = field(default_factory=dict)
    """Each Vulkan driver's manifest, by name. The first is the main one."""
    without: list[str] = field(default_factory=list)
    """For pytest's --without."""
    left_out: list[str] = field(default_factory=list)
    """The same and more, in words."""

    def leave_out(self, words: str, *names: str) -> None:
        self.left_out.append(words)
        self.without += names

    def add_driver(self, name: str, manifest: Path | None) -> None:
        if manifest:
            self.drivers[name] = manifest
        else:
            self.leave_out(name)


def find(prefix: Path, pattern: str) -> Path | None:
    return max(prefix.glob(pattern), default=None)


def layer_variables() -> dict[str, str]:
    """conda-forge's layer needs its own libstdc++, but its other libraries must shadow nothing."""
    folder = CONDA / "layer"
    folder.mkdir(exist_ok=True)
    for name in LAYER_LIBRARIES:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(CONDA / "lib" / name)
    manifests = CONDA / "share/vulkan/explicit_layer.d"
    return {**prepended("LD_LIBRARY_PATH", folder), "VK_LAYER_PATH": str(manifests)}


def install() -> Setup:
    setup = Setup()
    packages.install_system_packages("libvulkan1")
    packages.install_system_packages("chromium")
    has_loader = ctypes.util.find_library("vulkan")
    if packages.install_conda_packages(*CONDA_PACKAGES):
        setup.add_driver("lavapipe 26", find(CONDA, LAVAPIPE))
        setup.variables |= layer_variables()
    else:
        # Distributions' validation tools may predate the extensions that kernels use.
        setup.leave_out(
            "lavapipe 26, spirv-val and the validation layer", "spirv-val", "validation-layer"
        )
        packages.install_system_packages("mesa-vulkan-drivers")
        setup.add_driver("the distribution's lavapipe", find(SYSTEM, LAVAPIPE))
    # Dawn needs a driver that has f16, and SwiftShader does not.
    if not (setup.drivers and has_loader):
        setup.leave_out("WGSL with f16 through Dawn", "dawn")
    setup.add_driver("SwiftShader", find(SYSTEM, SWIFTSHADER))
    if not shutil.which("chromium"):
        setup.leave_out("WGSL through Chromium", "chromium")
    if not (setup.drivers and has_loader):
        setup.drivers.clear()
        setup.leave_out("all runs on Vulkan and WebGPU", "vulkan", "webgpu", "validation-layer")

    site = packages.site_packages()
    if not shutil.which("nvcc"):
        packages.install_python_packages("nvcc")
    setup.variables |= prepended("PATH", CONDA / "bin", site / "nvidia/cu13/bin")
    # The Python package finds these by itself; the C++ tests have to be told.
    setup.variables |= prepended(
        "LANEWISE_LIBRARY_PATH", site / "wgpu/resources", site / "nvidia/cu13/lib"
    )
    return setup
