"""`lanewise devices`."""

import argparse
import textwrap
from typing import Any

import lanewise as lw
from lanewise import _core
from lanewise._cli import console

KINDS = ("cuda", "vulkan", "webgpu")


def add_to(commands: console.Commands) -> None:
    console.add_command(commands, "devices", run, ["", "--json"])


def describe(device: lw.Device) -> dict[str, Any]:
    found = {"label": device.label, "name": device.name, "software": device.is_software}
    try:
        target = lw.Target(device)
    except lw.Error as error:
        return found | {"error": str(error)}
    return found | {"features": target.features, "limits": target.limits}


def paragraph(device: dict[str, Any]) -> str:
    lines = [f"{device['label']}  {device['name']}{' (on the CPU)' if device['software'] else ''}"]
    if "error" in device:
        details = [device["error"]]
    else:
        limits = ", ".join(f"{name}={limit}" for name, limit in device["limits"].items())
        details = [f"features: {', '.join(device['features']) or 'none'}", f"limits: {limits}"]
    for detail in details:
        lines += textwrap.wrap(detail, 100, initial_indent="  ", subsequent_indent="    ")
    return "\n".join(lines)


def run(options: argparse.Namespace) -> int:
    """List the devices, the best first.

    For each API that has none, it says what to install.
    """
    devices = [describe(device) for device in lw.devices()]
    missing = {kind: reason for kind in KINDS if (reason := _core.why_missing(kind))}
    text = "\n".join([*map(paragraph, devices), *missing.values()])
    console.finish(options, {"devices": devices, "missing": missing}, text)
    return 0
