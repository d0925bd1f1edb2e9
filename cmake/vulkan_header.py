"""Write vulkan_core.h into the given folder, from Khronos's registry in `vulkan-object`."""

import sys
from pathlib import Path

import vulkan_object
from vulkan_object.cgenerator import CGeneratorOptions, COutputGenerator
from vulkan_object.reg import Registry
from vulkan_object.vkconventions import VulkanConventions

PLATFORM_HEADER = """\
#pragma once
#include <stddef.h>
#include <stdint.h>
#define VKAPI_ATTR
#define VKAPI_CALL
#define VKAPI_PTR
"""


def main(folder: Path) -> None:
    package = Path(vulkan_object.__file__).parent
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "vk_platform.h").write_text(PLATFORM_HEADER)
    options = CGeneratorOptions(
        conventions=VulkanConventions(),
        filename="vulkan_core.h",
        directory=str(folder),
        apiname="vulkan",
        versions=".*",
        emitversions=".*",
        # These extensions need other headers, and a compute library has no use for them.
        defaultExtensions="vulkan",
        emitExtensions=".*",
        removeExtensions=(
            ".*(video|_surface|android|ANDROID|win32|FUCHSIA|GGP|QNX|OHOS|metal|xlib|winrt"
            "|full_screen|portability_subset|AMDX|cuda_kernel|displacement_micromap).*"
        ),
        prefixText=["#pragma once"],
        protectFile=False,
        protectFeature=False,
        protectProto="#ifndef",
        protectProtoStr="VK_NO_PROTOTYPES",
        apicall="VKAPI_ATTR ",
        apientry="VKAPI_CALL ",
        apientryp="VKAPI_PTR *",
    )
    registry = Registry(COutputGenerator(diagFile=None), options)
    registry.loadFile(str(package / "vk.xml"))
    registry.apiGen()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
