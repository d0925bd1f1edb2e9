"""Exporting and loading: what comes back, what is refused, and what is left alone."""

import json
import os
import shutil
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.bundles import (
    KERNELS,
    VERSION_1,
    blend,
    blend_samples,
    build_all,
    check_scale,
    contents,
    edit_manifest,
    product,
    scale,
)
from support.code_checks import run
from support.process import run_python
from support.targets import PORTABLE_TARGETS

import lanewise as lw

pytestmark = pytest.mark.needs("vulkan", "webgpu")


def constant(value, name="Y", target="vulkan:baseline"):
    Y = lw.compute((4,), lambda i: i * 0 + value, name=name)
    return lw.build(Y, [Y], target=target)


def value_in(folder, **options):
    return int(lw.load(folder, **options)()[0])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    targets = ["cuda:sm_75", "vulkan:baseline", "webgpu:baseline"]
    lw.export(folder, {"scale": [lw.build(*scale(), target=target) for target in targets]})
    return folder


@pytest.fixture
def bundle(original, tmp_path):
    return shutil.copytree(original, tmp_path / "bundle")


@pytest.mark.parametrize("target", PORTABLE_TARGETS)
def test_loaded_kernels_give_numpys_results_and_hold_their_code(target, tmp_path):
    built = build_all(target)
    lw.export(tmp_path / "new" / "folder", built)
    loaded = lw.load_all(tmp_path / "new" / "folder")
    shutil.rmtree(tmp_path / "new")
    assert loaded.keys() == KERNELS.keys()
    for name, (_, check) in KERNELS.items():
        check(loaded[name])
        (kernel,) = built[name]
        assert (loaded[name].source, loaded[name].binary) == (kernel.source, kernel.binary)
    with pytest.raises(lw.ArgumentError, match="multiple of 2"):
        loaded["tally"](np.zeros(3, np.uint8), np.zeros(8, np.int32))


@pytest.mark.parametrize("device", ["vulkan", "webgpu"])
def test_the_first_releases_bundle_still_runs(device):
    for name, kernel in lw.load_all(VERSION_1, device).items():
        KERNELS[name][1](kernel)


def test_weights_that_another_release_repacked_are_not_mistaken_for_ours(tmp_path):
    built = lw.build(*blend(), target="vulkan")
    built.export(tmp_path)
    a, b, expected = blend_samples()
    weights, b = a.on("vulkan"), b.on("vulkan")
    ours = built.repack("A", weights)
    np.testing.assert_array_equal(lw.load(tmp_path)(ours, b, 2).numpy(), expected)
    edit_manifest(tmp_path, lambda manifest: manifest.update(producer="lanewise 0.0.1"))
    older = lw.load(tmp_path)
    with pytest.raises(lw.ArgumentError, match="own order"):
        older(ours, b, 2)
    np.testing.assert_array_equal(older(older.repack("A", weights), b, 2).numpy(), expected)


def test_a_bundle_runs_in_a_new_process_and_brings_its_float_formats(tmp_path):
    record = lw.FloatFormat("bundled", exponent_bits=2, mantissa_bits=3, bias=1, specials="none")
    X, gain = lw.placeholder((2,), "float32"), lw.scalar("gain", lw.declare_float(record))
    Y = lw.compute((2,), lambda i: (X[i] * gain.astype("float32")).astype("bundled"))
    lw.build(Y, [X, gain, Y], target="vulkan:baseline").export(tmp_path)
    code = f"import lanewise, numpy; print(lanewise.load({str(tmp_path)!r})(numpy.ones(2, 'f'), 3))"
    assert run_python(code) == str(np.full(2, 3, ml_dtypes.float6_e2m3fn).view(np.uint8))
    edit_manifest(tmp_path, lambda it: it["kernels"][0]["builds"][0]["floats"][0].update(bias=2))
    with pytest.raises(lw.DefinitionError, match="another type has that name"):
        lw.load(tmp_path)


def test_the_manifest_lists_every_file_with_zlibs_checksum(bundle):
    files = contents(bundle)
    text = files.pop("manifest.json").decode()
    manifest = json.loads(text)
    assert {"scale.sm_75.cu", "scale.sm_75.cubin", "scale.vulkan.spv"} < files.keys()
    cuda = manifest["kernels"][0]["builds"][0]["requires"]
    assert (cuda["architecture"], cuda["features"]) == (75, [])
    assert manifest["files"] == [
        {"name": name, "bytes": len(data), "checksum": f"{zlib.crc32(data):08x}"}
        for name, data in sorted(files.items())
    ]
    assert zlib.crc32(text.replace(manifest["checksum"], "", 1).encode()) == int(
        manifest["checksum"], 16
    )


# No device has subgroups of two threads.
BEYOND = {"enable": ["dot4", "subgroups"], "limits": {"subgroup_size": 2}}


@pytest.mark.parametrize("name", ["vulkan:baseline", "webgpu:baseline"])
def test_a_build_needs_only_the_features_that_its_code_uses(name, tmp_path):
    lw.build(*product(), target=lw.Target(name, ["dot4", "f16"])).export(tmp_path)
    (build,) = json.loads((tmp_path / "manifest.json").read_text())["kernels"][0]["builds"]
    assert set(build["requires"]["features"]) - {"global_views"} == {"dot4"}
    constant(4, target=lw.Target(name, **BEYOND)).export(tmp_path)
    assert value_in(tmp_path) == 4


def test_the_loader_takes_the_richest_build_that_the_device_can_run(tmp_path):
    def shuffling(value, target):
        def body(b, out):
            thread = b.index("threadIdx.x", 2)
            out[thread] = b.shuffle_xor(thread, 1, 2) * value

        Y = lw.extern((2,), "int32", [], body)
        return lw.build(Y, [Y], target=target)

    plain = "vulkan:baseline"
    targets = [plain, lw.Target(plain, ["dot4"]), lw.Target(plain, **BEYOND), "webgpu:baseline"]
    builds = [shuffling(value, target) for value, target in enumerate(targets)]
    lw.export(tmp_path, {"Y": builds})
    assert value_in(tmp_path) == 1
    assert value_in(tmp_path, device="webgpu") == 3
    builds[2].export(tmp_path)
    with pytest.raises(lw.TargetError, match="needs subgroups of 2"):
        lw.load(tmp_path)
    with pytest.raises(lw.TargetError, match="Export it for webgpu too"):
        lw.load(tmp_path, device="webgpu")


def test_a_bundle_for_a_missing_api_says_what_is_missing(tmp_path):
    constant(1, target="cuda:sm_75").export(tmp_path)
    code = f"import lanewise as lw\ntry: lw.load({str(tmp_path)!r})\n"
    code += "except lw.DeviceError as error: print(error)"
    assert "There is no cuda device" in run_python(code, CUDA_VISIBLE_DEVICES="")


def test_kernels_keep_names_of_any_text(tmp_path):
    names = ["a", "A", "../a", "", 'say "a"\n', "\0", "ü" * 300, "manifest"]
    lw.export(tmp_path / "b", {name: constant(value) for value, name in enumerate(names)})
    assert [value_in(tmp_path / "b", name=name) for name in names] == list(range(len(names)))
    assert os.listdir(tmp_path) == ["b"]
    assert len({name.lower() for name in os.listdir(tmp_path / "b")}) == len(names) + 1
    with pytest.raises(lw.ArgumentError, match="Name one of those"):
        lw.load(tmp_path / "b")
    constant(9, name="\ud800").export(tmp_path / "b")
    assert value_in(tmp_path / "b") == 9
    with pytest.raises(lw.ArgumentError, match='and no "a"'):
        lw.load(tmp_path / "b", "a")


def test_damage_to_any_file_is_named(bundle):
    for name, data in contents(bundle).items():
        middle = len(data) // 2
        flipped = data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]
        for damaged in [data[:middle], b"", data + b" ", flipped, None]:
            path = bundle / name
            path.unlink() if damaged is None else path.write_bytes(damaged)
            with pytest.raises(lw.BundleError, match=name.removesuffix(".json")):
                lw.load(bundle)
        path.write_bytes(data)
    check_scale(lw.load(bundle))


def test_a_newer_bundle_asks_for_an_upgrade_and_can_be_replaced(bundle):
    edit_manifest(bundle, lambda manifest: manifest.update(version=2, kernels="another form"))
    with pytest.raises(lw.BundleError, match=r"newer version 2.*Upgrade"):
        lw.load(bundle)
    constant(5).export(bundle)
    assert value_in(bundle) == 5


def test_unknown_members_are_ignored_and_unknown_builds_passed_over(bundle):
    def add_novelties(manifest):
        cuda, vulkan, webgpu = manifest["kernels"][0]["builds"]
        cuda.update(api="metal", variants=None)
        vulkan["requires"]["features"].append("telepathy")
        manifest["notes"] = webgpu["variants"][0]["launches"][0]["hint"] = [1]

    edit_manifest(bundle, add_novelties)
    kernel = lw.load(bundle)
    assert "webgpu:baseline" in kernel.report()
    check_scale(kernel)
    with pytest.raises(lw.TargetError, match=r'"telepathy".*Upgrade'):
        lw.load(bundle, device="vulkan")


def test_what_is_no_bundle_is_refused_without_waiting(tmp_path):
    manifest = tmp_path / "manifest.json"
    for make in [lambda: os.mkfifo(manifest), lambda: manifest.write_text("[" * 100_000)]:
        make()
        with pytest.raises(lw.BundleError):
            lw.load(tmp_path)
        manifest.unlink()
    with manifest.open("wb") as file:
        file.truncate(65 << 20)
    for path in [tmp_path, manifest, tmp_path / "missing"]:
        with pytest.raises(lw.BundleError, match="There is no bundle"):
            lw.load(path)


def test_an_export_replaces_its_bundle_and_keeps_other_files(bundle):
    (bundle / "notes.txt").write_text("mine")
    constant(7).export(bundle)
    assert contents(bundle).keys() == {"manifest.json", "y.vulkan.spv", "notes.txt"}
    assert value_in(bundle) == 7


@pytest.mark.parametrize("name", ["manifest.json", "y.vulkan.spv"])
def test_exporting_again_repairs_a_bundle(name, tmp_path):
    constant(7).export(tmp_path)
    sound = contents(tmp_path)
    (tmp_path / name).write_bytes(sound[name][:100])
    constant(7).export(tmp_path)
    assert contents(tmp_path) == sound


@pytest.mark.parametrize("name", ["manifest.json", "y.vulkan.spv"])
@pytest.mark.parametrize("in_bundle", [False, True])
def test_an_export_refuses_to_overwrite_another_file(name, in_bundle, bundle, tmp_path):
    folder = bundle if in_bundle else tmp_path / "site"
    folder.mkdir(exist_ok=True)
    (folder / name).write_text('{"name": "my web app"}')
    before = contents(folder)
    with pytest.raises(lw.BundleError, match=name):
        constant(7).export(folder)
    with pytest.raises(lw.BundleError, match="Name a folder"):
        constant(7).export(folder / name)
    assert contents(folder) == before


def test_an_export_that_cannot_be_written_leaves_the_old_bundle(bundle):
    before = contents(bundle)
    code = f"""
import resource, lanewise as lw
Y = lw.compute((4,), lambda i: i)
kernel = lw.build(Y, [Y], target="vulkan:baseline")
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
try: lw.export({str(bundle)!r}, {{str(name): kernel for name in range(20)}})
except lw.BundleError as error: print(error)
"""
    assert "File too large" in run_python(code)
    assert contents(bundle) == before


EXPORT_FOR_EVER = """
import itertools, os, signal, sys, lanewise as lw
def build(value):
    Y = lw.compute((4,), lambda i: i * 0 + value)
    return lw.build(Y, [Y], target="vulkan:baseline")
bundles = [{name: build(value) for name in names} for value, names in enumerate(["abcd", "cdef"])]
lw.export(sys.argv[1], bundles[0])
for line in sys.stdin:
    if (child := os.fork()) == 0:
        signal.setitimer(signal.ITIMER_REAL, float(line))
        for kernels in itertools.cycle(bundles):
            lw.export(sys.argv[1], kernels)
    os.waitpid(child, 0)
    print(flush=True)
"""


def test_an_export_that_is_killed_leaves_a_whole_bundle(tmp_path):
    command = [sys.executable, "-c", EXPORT_FOR_EVER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as exporter:
        for delay in np.random.default_rng(0).uniform(0.001, 0.03, 30):
            os.write(exporter.stdin.fileno(), b"%f\n" % delay)
            assert exporter.stdout.readline()
            assert len({kernel.binary for kernel in lw.load_all(tmp_path).values()}) == 1
    constant(3).export(tmp_path)
    assert contents(tmp_path).keys() == {"manifest.json", "y.vulkan.spv"}


def test_a_file_that_has_yet_to_take_its_name_is_found(bundle):
    path = bundle / "scale.vulkan.spv"
    path.rename(bundle / f".{path.name}.{zlib.crc32(path.read_bytes()):08x}.lanewise-part")
    path.write_text("the old bundle's")
    check_scale(lw.load(bundle, device="vulkan"))


def test_threads_export_and_load_one_folder_at_once(tmp_path):
    kernels = [constant(value, name=f"Y{value}") for value in range(4)]

    def export_and_load(step):
        kernels[step % 4].export(tmp_path)
        return lw.load(tmp_path).binary

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(export_and_load, range(24))) <= {kernel.binary for kernel in kernels}
    assert len(contents(tmp_path)) == 2


def test_mistakes_are_refused_before_anything_is_written(bundle, tmp_path):
    folder, kernel, loaded = tmp_path / "new", constant(1), lw.load(bundle)
    other = lw.build(*scale(), target="webgpu:baseline")
    for mistake, kind, text in [
        (lambda: constant(1, target="reference").export(folder), lw.TargetError, "interpreter"),
        (lambda: lw.load(bundle, device="reference"), lw.TargetError, "interpreter"),
        (lambda: loaded.export(folder), lw.TargetError, "cannot be exported"),
        (lambda: loaded.simulate(), lw.TargetError, "cannot be simulated"),
        (lambda: loaded.ir("legal"), lw.TargetError, "holds code alone"),
        (lambda: lw.export(folder, {}), lw.ArgumentError, "no kernels"),
        (lambda: lw.export(folder, {"a": []}), lw.ArgumentError, "no kernel"),
        (lambda: lw.export(folder, [kernel]), lw.ArgumentError, "a dict"),
        (lambda: lw.export(folder, {"a": [kernel, other]}), lw.ArgumentError, "different arg"),
        (lambda: kernel.export(3), lw.ArgumentError, "path"),
        (lambda: kernel.export(""), lw.ArgumentError, "path is empty"),
        (lambda: lw.load(Path("a\0b")), lw.ArgumentError, "path"),
        (lambda: lw.load(bundle, device="abacus"), lw.ArgumentError, "no device"),
    ]:
        with pytest.raises(kind, match=text):
            mistake()
    assert not folder.exists()


@pytest.mark.needs("nvcc")
def test_launch_functions_build_with_plain_nvcc_and_link_together(tmp_path):
    names = ["call", "stream", "Y_kernel", "odd_host", "*/ int", "NULL", "size_t"]
    types = ["bool", "int4", "uint32", "uint64", "float16", "float64", "int64"]
    scalars = [lw.scalar(name, dtype) for name, dtype in zip(names, types, strict=True)]
    total = sum(scalar.astype("float32") for scalar in scalars)
    Y = lw.compute((lw.var("call"),), lambda i: total, name="Y")
    odd = lw.build(Y, [*scalars, Y], target="cuda:sm_75")
    lw.export(tmp_path, {"odd": odd, "product": lw.build(*product(), target="cuda:sm_90a")})
    objects = []
    for source in tmp_path.glob("*.cu"):
        objects.append(source.with_suffix(".o"))
        architecture = "-arch=" + source.suffixes[0][1:]
        run(["nvcc", architecture, "-Werror=all-warnings", "-c", source, "-o", objects[-1]])
    caller = tmp_path / "caller.c"
    caller.write_text(
        '#include "odd.sm_75.h"\n#include "product.sm_90a.h"\n'
        "int f(void) { return odd_launch(1, -8, 0, 0, 0, .5, 0, 0, 9, 0) +"
        " product_launch(0, 0, 0, 9, 0); }\n"
    )
    run(["cc", "-std=c99", "-Werror", "-r", caller, *objects, "-o", tmp_path / "all.o"])
    symbols = subprocess.check_output(["nm", tmp_path / "all.o"], text=True)
    assert " T odd_launch\n" in symbols and " T product_launch\n" in symbols


@pytest.mark.parametrize("change", ["line endings", "minified"])
def test_a_bundle_that_an_editor_rewrote_can_be_exported_again(tmp_path, change):
    constant(1, target="webgpu:baseline").export(tmp_path)
    for name, data in contents(tmp_path).items():
        if change == "minified" and name == "manifest.json":
            data = json.dumps(json.loads(data), separators=",:").encode()
        (tmp_path / name).write_bytes(data.replace(b"\n", b"\r\n"))
    with pytest.raises(lw.BundleError):
        lw.load(tmp_path)
    constant(2, target="webgpu:baseline").export(tmp_path)
    assert value_in(tmp_path) == 2


def test_builds_of_one_name_take_their_arguments_in_one_order(tmp_path):
    A, B = (lw.placeholder((4,), "int32", name=name) for name in "AB")
    Y = lw.compute((4,), lambda i: A[i] - B[i], name="Y")
    builds = [lw.build(Y, [A, B, Y], "vulkan:baseline"), lw.build(Y, [B, A, Y], "webgpu:baseline")]
    with pytest.raises(lw.ArgumentError, match=r"different arguments, \(A: .* and \(B: "):
        lw.export(tmp_path, {"y": builds})
