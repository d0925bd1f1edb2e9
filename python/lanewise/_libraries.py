"""Tells the runtime where the extras `cuda` and `webgpu` put their libraries."""

import os
import sys

from lanewise._core import add_library_folder

# Importing those packages to ask them would take longer than importing this one.
FOLDERS = ["nvidia/cu13/lib", "wgpu/resources"]


def add_extras() -> None:
    for root in sys.path:
        for folder in FOLDERS:
            # The current directory is no place to load native code from.
            path = os.path.join(root, folder)
            if os.path.isabs(path) and os.path.isdir(path):
                add_library_folder(os.fsencode(path))
