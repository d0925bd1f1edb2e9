"""The JavaScript runtime, as a bundle carries it, in headless Chromium."""

import re
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from support import bundles
from support.browser import served
from support.formats import assert_same_bits, sample

import lanewise as lw

pytestmark = pytest.mark.needs("chromium")

ROOT = Path(__file__).parent.parent
BASELINE = "webgpu:baseline"
# Each with whether it is repacked. No tensor of AWQ's has the number of rows as an axis.
FORMATS = {"q4_0": False, "q6_k": True, "awq": False, "gptq": True}

SET_UP = """async () => {
  window.lw = await import("./bundle/lanewise.js");
  window.openDevice = async (describe) => {
    const adapter = await navigator.gpu.requestAdapter();
    return adapter.requestDevice(describe(adapter));
  };
  window.device = await openDevice(lw.deviceDescriptor);
  window.bundle = await lw.load(device);
  window.ints = (values, shape = [values.length]) =>
    lw.upload(device, Int32Array.from(values), shape, "int32");
  window.read = async (tensor, Kind = Int32Array) => [
    ...new Kind(await lw.download(device, tensor)),
  ];
}"""


def step(target=BASELINE):
    """(X[n], addend, Y[n]), which may run in place."""
    n, addend = lw.var("n"), lw.scalar("addend", "int32")
    X = lw.placeholder((n,), "int32", name="X")
    Y = lw.compute((n,), lambda i: X[i] * 3 + addend, name="Y")
    return lw.build(Y, [X, addend, Y], target)


def row_sums(target):
    X, k = lw.placeholder((3, 1000), "int32", name="X"), lw.reduce_axis(1000)
    Y = lw.compute((3,), lambda i: lw.sum(X[i, k], k), name="Y")
    return lw.build(Y, [X, Y], target)


def decode(format, repacked):
    W = lw.placeholder((lw.var("rows", multiple_of=8), 256), format, name="W", repacked=repacked)
    Y = lw.compute(W.shape, lambda i, j: W[i, j], name="Y")
    return lw.build(Y, [W, Y], BASELINE)


def with_subgroups(size):
    return lw.Target(BASELINE, enable=["subgroups"], limits={"subgroup_size": size})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    kernels = bundles.build_all(BASELINE, "vulkan:baseline")
    kernels["step"] = step()
    # SwiftShader's subgroups have four threads.
    targets = [BASELINE, with_subgroups(32), with_subgroups(4)]
    kernels["sums"] = [row_sums(target) for target in targets]
    kernels["wide"] = row_sums(with_subgroups(32))
    kernels["for Vulkan"] = step("vulkan:baseline")
    kernels |= {name: decode(name, repacked) for name, repacked in FORMATS.items()}
    lw.export(folder / "bundle", kernels)
    return folder


@pytest.fixture(scope="module")
def page(site, code_checks):
    with served(site) as url, code_checks.started("chromium").new_page() as page:
        page.goto(url)
        page.evaluate(SET_UP)
        yield page


def run(page, code, given=None):
    """The value of a function's body, during which WebGPU must find nothing wrong."""
    wrapped = f"""async (given) => {{
      device.pushErrorScope("validation");
      const value = await (async () => {{ {code} }})().catch(
        (error) => error instanceof lw.LanewiseError ? String(error) : Promise.reject(error));
      return [value, (await device.popErrorScope())?.message];
    }}"""
    value, complaint = page.evaluate(wrapped, given)
    assert complaint is None
    return value


def in_page(page, name, output_type):
    """A kernel of the bundle, called as Python calls one."""
    code = """
      const values = given.values.map((x) =>
        x.bytes ? lw.upload(device, Uint8Array.from(x.bytes), x.shape, x.dtype) : x);
      const outputs = (await bundle.kernel(given.name)).run(...values);
      const last = outputs[0] ?? values.at(-1);
      return [await read(last, Uint8Array), last.shape, outputs.length];"""

    def describe(x):
        if not isinstance(x, np.ndarray):
            return x
        return {"bytes": list(x.tobytes()), "shape": x.shape, "dtype": x.dtype.name}

    def call(*values):
        result = run(page, code, {"name": name, "values": list(map(describe, values))})
        data, shape, is_new = result
        array = np.frombuffer(bytes(data), output_type).reshape(shape)
        return array if is_new else np.copyto(values[-1], array)

    return call


@pytest.mark.parametrize(
    ("name", "output_type", "sizes"),
    [
        ("scale", "float32", [1001, 0, 4096]),
        ("product", "int32", [37, 1]),
        ("tally", "int32", [300, 2]),
    ],
)
def test_kernels_run_at_any_extent(page, name, output_type, sizes):
    for size in sizes:
        bundles.KERNELS[name][1](in_page(page, name, output_type), size)


def test_a_bundle_of_the_first_version_still_runs(page, site):
    shutil.copytree(bundles.VERSION_1, site / "v1")
    code = """
      const kernel = await (await lw.load(device, "v1")).kernel("blend");
      const [a, b] = ["q4_0", "q8_0"].map((format, i) => (
        {format, shape: [8, 96], parts: {data: lw.upload(device, Uint8Array.from(given[i]))}}));
      return read(kernel.run(kernel.repack("A", a), b, 2)[0], Float32Array);"""
    *weights, expected = bundles.blend_samples(96)
    assert run(page, code, [list(it.data.tobytes()) for it in weights]) == list(expected.flat)


@pytest.mark.parametrize("format", FORMATS)
def test_weights_are_decoded_from_a_checkpoints_tensors(page, format):
    code = """
      const kernel = await bundle.kernel(given.format);
      const parts = Object.fromEntries(
        given.parts.map(([name, bytes]) => [name, lw.upload(device, Uint8Array.from(bytes))]));
      const stored = {format: given.format, shape: [16, 256], parts};
      const [y] = kernel.run(given.repacked ? kernel.repack("W", stored) : stored);
      return read(y, Uint32Array);"""
    it = sample(format, (16, 256), tame=True)
    arrays = it.on("reference").arrays()
    parts = [[name, list(array.tobytes())] for name, array in arrays.items()]
    bits = run(page, code, {"format": format, "parts": parts, "repacked": FORMATS[format]})
    assert_same_bits(np.uint32(bits).view(np.float32).reshape(16, 256), it.values)


def test_the_best_build_that_the_device_can_run_is_chosen(page):
    code = """
      const results = [];
      for (const each of [device, await openDevice(() => ({}))]) {
        const kernel = await (await lw.load(each, "bundle")).kernel("sums");
        const [y] = kernel.run(lw.upload(each, Int32Array.from({length: 3000}, (_, i) => i)));
        results.push([kernel.features, [...new Int32Array(await lw.download(each, y))]]);
      }
      return results;"""
    sums = np.arange(3000).reshape(3, 1000).sum(1).tolist()
    assert run(page, code) == [[["subgroups"], sums], [[], sums]]


def test_many_calls_share_a_pass_and_their_bind_groups(page):
    """More distinct scalars than one uniform buffer holds, all before anything is submitted."""
    code = """
      const kernel = await bundle.kernel("step");
      const pair = [ints([1, 2, 3, 4, 5]), ints([0, 0, 0, 0, 0])];
      let groups = 0;
      const create = GPUDevice.prototype.createBindGroup;
      device.createBindGroup = (descriptor) => (groups++, create.call(device, descriptor));
      const encoder = device.createCommandEncoder();
      const pass = encoder.beginComputePass();
      for (let i = 0; i < given; i++) kernel.bind(pair[i % 2], -i, pair[1 - (i % 2)]).encode(pass);
      pass.end();
      device.queue.submit([encoder.finish()]);
      delete device.createBindGroup;
      return [await read(pair[0]), groups];"""
    calls, expected = 1200, np.arange(1, 6, dtype=np.int32)
    for i in range(calls):
        expected = expected * 3 - i
    values, groups = run(page, code, calls)
    assert values == expected.tolist()
    assert groups <= 6


def test_a_call_is_encoded_again_in_place_on_part_of_the_pages_own_buffer(page):
    code = """
      const {STORAGE, COPY_SRC, COPY_DST} = GPUBufferUsage;
      const buffer = device.createBuffer({size: 1024, usage: STORAGE | COPY_SRC | COPY_DST});
      device.queue.writeBuffer(buffer, 0, new Int32Array(256).fill(1));
      const part = {buffer, offset: 256, shape: [8]};
      const [totals, keys] = [ints(Array(8).fill(0)), lw.upload(device, Uint8Array.of(1, 9), [2])];
      const calls = [
        (await bundle.kernel("step")).bind(part, 2, part),
        (await bundle.kernel("tally")).bind(keys, totals.buffer),
      ];
      const encoder = device.createCommandEncoder();
      for (const call of [...calls, ...calls]) call.encode(encoder);
      device.queue.submit([encoder.finish()]);
      return [await read({buffer}), await read(totals)];"""
    assert run(page, code) == [[1] * 64 + [17] * 8 + [1] * 184, [0, 4, 0, 0, 0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("step.bind(x)", r"takes the arguments \(X, addend, Y\), and got 1"),
        ("step.bind([1], 0)", "X is a tensor"),
        ("step.bind(x, x)", "addend is a scalar of type int32"),
        ("step.bind(x, 2 ** 31)", "addend is a scalar"),
        ("step.bind(x, 0.5)", "addend is a scalar"),
        ("step.bind(x.buffer, 0)", "No argument gives the extent n"),
        ("step.bind({...x, dtype: 'int8'}, 0)", "dtype int32, not int8"),
        ("step.bind({...x, shape: [2, 2]}, 0)", "shape of X must be 1 integers"),
        ("step.bind({...x, shape: [-4]}, 0)", r"the shape \[-4\]"),
        ("step.bind({...x, shape: [5]}, 0)", "X must have 32 bytes"),
        ("step.bind({...x, shape: [3]}, 0)", "X must have 12 bytes, not 16"),
        ("step.bind({...x, shape: [2 ** 30]}, 0)", "limit of 134217728 bytes"),
        ("step.bind({...x, offset: 4}, 0)", "start at a multiple of 256"),
        ("step.bind(x, 0, ints([1]))", r"Y must have the shape \[4\], not \[1\]"),
        ("step.bind(x, 0, device.createBuffer({size: 16, usage: 8}))", "usage STORAGE"),
        ("step.bind(x, 0).encode(device)", "pass a GPUCommandEncoder"),
        ("tally.bind({buffer: x.buffer, shape: [3]}, x.buffer)", "a multiple of 2"),
        ("tally.bind({buffer: wide.buffer, shape: [2]}, wide)", "Keys and Totals share a buffer"),
        ("q4.bind(x)", r'Pass {format: "q4_0", shape, parts: {data}}'),
        ("q4.bind({...w, shape: [8, 128]})", r"W must have the shape \[8,256\]"),
        ("q4.bind(w)", "must have 1152 bytes"),
        ("q4.repack('W', w)", "declared repacked"),
        ("q6.bind({...w, format: 'q6_k'})", "result of this kernel's repack"),
        ("q6.repack('W', w)", "takes q6_k weights"),
        ("bundle.kernel('absent')", 'no kernel "absent". Its kernels are: .*scale'),
        ("bundle.kernel()", "Its kernels are"),
        ("lw.load(navigator.gpu)", "must be a GPUDevice"),
        ("lw.upload(device, [1])", "typed array"),
    ],
)
def test_a_wrong_call_is_refused(page, call, message):
    code = """
      const names = ["step", "tally", "q4_0", "q6_k"];
      const [step, tally, q4, q6] = await Promise.all(names.map(bundle.kernel));
      const [x, wide] = [ints([1, 2, 3, 4]), ints(Array(8).fill(0))];
      const w = {format: "q4_0", shape: [8, 256], parts: {data: x.buffer}};"""
    assert re.match(f"ArgumentError: .*{message}", run(page, f"{code} await {call};"))


def test_a_kernel_that_the_device_cannot_run_says_what_it_needs(page):
    assert re.match("TargetError: .*needs .*exactly 32", run(page, "await bundle.kernel('wide')"))
    assert "no build for WebGPU" in run(page, "await bundle.kernel('for Vulkan')")


def cut(path):
    path.write_bytes(path.read_bytes()[:-20])


def replace(path, old, new):
    path.write_text(path.read_text().replace(old, new, 1))


DAMAGE = {
    "manifest.json is cut short": lambda folder: cut(folder / "manifest.json"),
    "manifest.json .* edited": lambda folder: replace(folder / "manifest.json", "addend", "x"),
    "manifest.json cannot be read.*404": lambda folder: (folder / "manifest.json").unlink(),
    "not a bundle's": lambda folder: (folder / "manifest.json").write_text("null"),
    "version 99": lambda folder: bundles.edit_manifest(folder, lambda m: m.update(version=99)),
    "wgsl .* edited": lambda folder: replace(next(folder.glob("step*.wgsl")), "3", "4"),
    "wgsl cannot be read": lambda folder: next(folder.glob("step*.wgsl")).unlink(),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_or_newer_bundle_is_refused(page, site, message):
    name = f"damaged{list(DAMAGE).index(message)}"
    DAMAGE[message](shutil.copytree(site / "bundle", site / name))
    error = run(page, "await (await lw.load(device, given)).kernel('step')", name)
    assert re.match(f"BundleError: .*{message}", error)


def test_a_function_may_supply_the_files(page, site):
    paths = [site / "bundle/manifest.json", *site.glob("bundle/*.wgsl")]
    files = {path.name: path.read_text() for path in paths}
    code = """
      const own = await lw.load(device, async (name) => new TextEncoder().encode(given[name]));
      const [y] = (await own.kernel("scale")).run(lw.upload(device, Int8Array.of(4), [1]), 0.5, 0n);
      return read(y, Float32Array);"""
    assert run(page, code, files) == [2]


def test_the_types_declare_what_the_module_exports(page, site):
    declarations = (site / "bundle/lanewise.d.ts").read_text()
    declared = re.findall(r"^export (?:function|class) (\w+)", declarations, re.MULTILINE)
    assert sorted(declared) == run(page, "return Object.keys(lw)")


def test_the_manuals_code_runs(page, site):
    lw.build(*bundles.widen(), BASELINE).export(site / "manual/bundle", "widen")
    blocks = re.findall(r"```js\n(.*?)```", (ROOT / "docs/browser.md").read_text(), re.DOTALL)
    ending = "export default [...values, ...new Float32Array(await download(device, y))];"
    (site / "manual/code.js").write_text("\n".join([*blocks, ending]))
    assert run(page, "return (await import('./manual/code.js')).default") == [0.5, -1, 6, 8]


def test_the_example_page_checks_its_kernels_and_shows_their_speed(code_checks, tmp_path):
    ignored = shutil.ignore_patterns("bundle")
    folder = shutil.copytree(ROOT / "examples/browser", tmp_path / "page", ignore=ignored)
    with served(folder) as url, code_checks.started("chromium").new_page() as page:

        def visit():
            page.goto(url)
            page.wait_for_selector("body[data-state]", timeout=300_000)
            return page.text_content("#error"), page.locator(".verdict").all_text_contents()

        assert "Run examples/browser/export.py" in visit()[0]
        subprocess.run([sys.executable, folder / "export.py"], check=True)
        assert visit() == ("", ["Correct", "Correct"])
        for figure, unit in zip(page.locator(".figure").all(), ["OP/s", "B/s"], strict=True):
            assert re.fullmatch(rf"[1-9][\d.,]* [kMGT]?{unit}", figure.text_content())

        # Its checks must notice one wrong bit in the middle of a result.
        flip = """
          const read = GPUBuffer.prototype.getMappedRange;
          GPUBuffer.prototype.getMappedRange = function () {
            const bytes = new Uint8Array(read.call(this));
            bytes[bytes.length / 2 + 2] ^= 64;
            return bytes.buffer;
          };"""
        page.add_init_script(flip)
        assert visit() == ("", ["Wrong", "Wrong"])


def test_a_file_that_a_killed_export_left_under_its_staged_name_is_found(page, site):
    path = next(shutil.copytree(site / "bundle", site / "killed").glob("step*.wgsl"))
    path.rename(path.with_name(f".{path.name}.{zlib.crc32(path.read_bytes()):08x}.lanewise-part"))
    path.write_text("the old bundle's")
    assert (
        run(page, "return (await (await lw.load(device, given)).kernel('step')).features", "killed")
        == []
    )
