"""Targets, devices, and what a kernel tells about itself."""

import os

import numpy as np
import pytest
from support.process import run_python

import lanewise as lw

DEVICELESS = ["cuda:sm_75", "cuda:sm_90a", "vulkan:baseline", "webgpu:baseline"]
DEFINE_CAST = """
import lanewise as lw, numpy as np
X = lw.placeholder((64,), "int8", name="X")
Y = lw.compute((64,), lambda i: X[i].astype("float32"), name="Y")
x = np.arange(64, dtype=np.int8)
"""
NO_DRIVERS = {"VK_DRIVER_FILES": os.devnull, "CUDA_VISIBLE_DEVICES": ""}


def cast(target):
    X = lw.placeholder((4096,), "int8", name="Codes")
    Y = lw.compute((4096,), lambda i: X[i].astype("float32"), name="Values")
    return lw.build(Y, [X, Y], target=target)


@pytest.mark.parametrize("name", ["vulkan:baseline", "webgpu:baseline"])
def test_a_baseline_has_what_every_device_has(name):
    target = lw.Target(name)
    assert (target.name, target.kind, target.device) == (name, name.split(":")[0], None)
    assert not {"f16", "storage8", "dot4", "subgroups", "coopmat"} & set(target.features)
    wanted = {"threads": 256, "shared_bytes": 16384, "buffers": 8, "buffer_bytes": 128 << 20}
    assert target.limits.items() >= wanted.items()


def test_a_cuda_architecture_decides_the_features():
    having = [sm for sm in (75, 80, 89, 90) if "fp8" in lw.Target(f"cuda:sm_{sm}").features]
    assert having == [89, 90]


def test_adjustments_reach_the_code():
    A, B = (lw.placeholder((64,), "int8x4", name=name) for name in "AB")
    Y = lw.compute((64,), lambda i: lw.dot4(A[i], B[i], 0), name="Y")

    def source(*name, **adjustments):
        return lw.build(Y, [A, B, Y], target=lw.Target(*name, **adjustments)).source

    assert "dot4I8Packed" not in source("webgpu:baseline")
    assert "dot4I8Packed" in source("webgpu:baseline", enable=["dot4"])
    assert "dp4a" in source("cuda:sm_80")
    assert "dp4a" not in source("cuda:sm_80", disable={"dot4"})
    assert "32 threads" in cast(lw.Target("cuda:sm_80", limits={"threads": 32})).report()


@pytest.mark.parametrize(
    ("name", "adjustments", "message"),
    [
        ("metal", {}, 'no target "metal".*vulkan:baseline'),
        ("cuda:sm_70", {}, "sm_75, sm_80"),
        ("cuda:sm_80a", {}, "from sm_90 on"),
        ("vulkan:", {}, "no target"),
        (3, {}, "name must be a target's name"),
        ("cuda:sm_75", {"enable": ["fp8"]}, 'cannot have the feature "fp8"'),
        ("cuda:sm_75", {"disable": ["f17"]}, 'no feature "f17".*f16'),
        ("cuda:sm_75", {"enable": ["f16"], "disable": ["f16"]}, "both enabled and disabled"),
        ("cuda:sm_75", {"limits": {"thread": 1}}, 'no limit "thread".*threads'),
        ("cuda:sm_75", {"limits": {"threads": 2048}}, "allows 1 to 1024"),
        ("cuda:sm_75", {"limits": {"threads": "many"}}, "must be an integer"),
        ("cuda:sm_75", {"limits": {"subgroup_size": 16}}, "subgroups of 32"),
        ("cuda:sm_75", {"limits": [1]}, "must be a dict"),
        ("webgpu:baseline", {"enable": ["subgroups"]}, "subgroup_size"),
    ],
)
def test_an_impossible_target_is_refused(name, adjustments, message):
    with pytest.raises(lw.TargetError, match=message):
        lw.Target(name, **adjustments)


def test_a_baseline_takes_its_own_limits_and_more_processors():
    limits = lw.Target("webgpu:baseline").limits | {"processors": 170}
    assert lw.Target("webgpu:baseline", limits=limits).limits == limits


def test_each_language_has_its_source_and_binary():
    cuda, vulkan, webgpu = map(cast, DEVICELESS[1:])
    assert "__global__" in cuda.source
    assert cuda.binary.startswith(b"\x7fELF")
    assert "OpEntryPoint" in vulkan.source
    assert vulkan.binary.startswith((0x07230203).to_bytes(4, "little"))
    assert "@compute" in webgpu.source
    assert webgpu.binary == b""
    assert "Values" in cast("reference").source


@pytest.mark.parametrize("name", DEVICELESS)
def test_the_report_and_each_level_use_the_definitions_names(name):
    kernel = cast(name)
    assert kernel.target.name == name
    assert kernel.report().startswith(f"target: {name}\n1 launch\n")
    assert "Values (global): stores of 16 bytes" in kernel.report()
    levels = [kernel.ir(level) for level in ("tiles", "threads", "legal")]
    assert all("Values" in text for text in levels)
    assert len(set(levels)) == 3


@pytest.mark.parametrize("name", DEVICELESS)
def test_the_same_definition_gives_the_same_code(name):
    assert cast(name).source == cast(name).source


@pytest.mark.needs("vulkan", "webgpu")
def test_devices_are_listed_with_the_best_first():
    devices = lw.devices()
    assert {"vulkan", "webgpu"} <= {device.kind for device in devices}
    assert all(device.name and lw.Device(device.label) == device for device in devices)
    assert cast(None).target.device == devices[0] == lw.Device()
    assert cast(devices[-1]).target.device == devices[-1]


def test_with_no_driver_kernels_still_build_and_the_interpreter_runs_them():
    code = f"""{DEFINE_CAST}
for name in {DEVICELESS}:
    assert (lw.build(Y, [X, Y], target=name).simulate(x) == x).all()
kernel = lw.build(Y, [X, Y])
assert (kernel(x) == x).all()
print(kernel.target.name, lw.devices(), "nvrtc" in open("/proc/self/maps").read())
for name in ["cuda", "vulkan", "webgpu", *{DEVICELESS}]:
    try:
        lw.build(Y, [X, Y], target=name)(x)
    except lw.DeviceError as error:
        print(error)
"""
    first, *errors = run_python(code, **NO_DRIVERS).splitlines()
    assert first == "reference [] False"
    assert len(errors) == 3 + len(DEVICELESS)
    assert all("install" in error.lower() for error in errors)


def test_importing_loads_neither_numpy_nor_a_driver():
    code = """
import sys, lanewise
maps = open("/proc/self/maps").read()
print([name for name in ("numpy", "libvulkan", "wgpu", "libcuda", "nvrtc") if name in maps])
print(sorted(name for name in dir(lanewise) if name[0] != "_") == sorted(lanewise.__all__))
"""
    assert run_python(code) == "[]\nTrue"


def test_a_kernel_that_is_alive_at_exit_does_no_harm(target):
    code = f"""{DEFINE_CAST}
kernel = lw.build(Y, [X, Y], target={target.name!r})
y = kernel.simulate(x) if {target.simulated} else kernel(lw.array(x, {target.kind!r}))
print(np.asarray(y).sum())
"""
    assert run_python(code) == str(np.arange(64.0).sum())
