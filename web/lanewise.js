// Runs a Lanewise bundle on a page's own GPUDevice and buffers. lanewise.d.ts documents the API.

const VERSION = 1;
const LARGEST_EXTENT = 2 ** 31 - 1;
const UNIFORM_BYTES = 1 << 18;
const MOST_BIND_GROUPS = 1 << 13;

export class LanewiseError extends Error {
  name = this.constructor.name;
}
export class BundleError extends LanewiseError {}
export class TargetError extends LanewiseError {}
export class ArgumentError extends LanewiseError {}
export class DeviceError extends LanewiseError {}

function refuse(message) {
  throw new ArgumentError(message);
}

const roundUp = (value, step) => Math.ceil(value / step) * step;
const padded = (bytes, step = 16) => Math.max(roundUp(bytes, step), step);

function remember(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return map.get(key);
}

// Devices and tensors

const FEATURES = new Map([
  ["f16", (device) => device.features.has("shader-f16")],
  ["dot4", () => navigator.gpu.wgslLanguageFeatures.has("packed_4x8_integer_dot_product")],
  ["subgroups", (device) => device.features.has("subgroups")],
]);
const LIMITS = [
  ["maxComputeInvocationsPerWorkgroup", "threads"],
  ["maxComputeWorkgroupSizeX", "threads"],
  ["maxComputeWorkgroupStorageSize", "shared_bytes"],
  ["maxStorageBuffersPerShaderStage", "buffers"],
];

export function deviceDescriptor(adapter) {
  const limits = [...LIMITS.map(([name]) => name), "maxBufferSize", "maxStorageBufferBindingSize"];
  return {
    requiredFeatures: ["shader-f16", "subgroups"].filter((name) => adapter.features.has(name)),
    requiredLimits: Object.fromEntries(limits.map((name) => [name, adapter.limits[name]])),
  };
}

/** What a build needs and the device lacks. */
function lacking(device, { features, subgroup_size: size, ...needs }) {
  const { subgroupMinSize: least, subgroupMaxSize: most } = device.adapterInfo ?? {};
  const lacks = features.filter((name) => !FEATURES.get(name)?.(device));
  if (features.includes("subgroups") && (least !== size || most !== size)) {
    lacks.push(`a subgroup size of exactly ${size}`);
  }
  const exceeded = LIMITS.filter(([limit, need]) => needs[need] > device.limits[limit]);
  return [...lacks, ...exceeded.map(([limit, need]) => `${limit} of ${needs[need]}`)];
}

function allocate(device, bytes) {
  const size = padded(bytes);
  if (size > device.limits.maxBufferSize) {
    throw new DeviceError(`A buffer of ${size} bytes exceeds maxBufferSize. Split the tensor.`);
  }
  const { STORAGE, COPY_SRC, COPY_DST } = GPUBufferUsage;
  return device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST });
}

export function upload(device, data, shape, dtype) {
  if (!ArrayBuffer.isView(data)) refuse("upload: data must be a typed array.");
  const bytes = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  const buffer = allocate(device, bytes.length);
  // WebGPU writes only whole words.
  const whole = bytes.length - (bytes.length % 4);
  const tail = Uint8Array.from({ length: 4 }, (_, i) => bytes[whole + i]);
  device.queue.writeBuffer(buffer, 0, bytes, 0, whole);
  if (whole < bytes.length) device.queue.writeBuffer(buffer, whole, tail);
  return { buffer, shape, dtype, bytes: bytes.length };
}

export async function download(device, { buffer, offset = 0, bytes = buffer?.size - offset }) {
  if (!(buffer instanceof GPUBuffer)) refuse("download: pass a tensor, such as {buffer, bytes}.");
  const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
  const mirror = device.createBuffer({ size: roundUp(bytes, 4), usage });
  try {
    await checked(device, "read a tensor", () => {
      const encoder = device.createCommandEncoder();
      encoder.copyBufferToBuffer(buffer, offset, mirror, 0, mirror.size);
      device.queue.submit([encoder.finish()]);
      return mirror.mapAsync(GPUMapMode.READ);
    });
    return mirror.getMappedRange().slice(0, bytes);
  } finally {
    mirror.destroy();
  }
}

/** The result of `start`, which makes all its requests of the device before it returns. */
async function checked(device, action, start) {
  device.pushErrorScope("validation");
  const started = (async () => start())();
  const [scope, result] = await Promise.allSettled([device.popErrorScope(), started]);
  const error = scope.value ?? result.reason;
  if (error) throw new DeviceError(`WebGPU could not ${action}: ${error.message}`);
  return result.value;
}

// Bundles

const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, crc) => {
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  return crc;
});

function checksum(bytes) {
  const crc = bytes.reduce((crc, byte) => CRC_TABLE[(crc ^ byte) & 255] ^ (crc >>> 8), -1);
  return (~crc >>> 0).toString(16).padStart(8, "0");
}

const damaged = (name) =>
  new BundleError(`The bundle's ${name} is cut short or was edited. Export the bundle again.`);

async function fetchFile(folder, name) {
  const url = new URL(folder, globalThis.location.href);
  url.pathname = url.pathname.replace(/\/?$/, `/${name}`);
  // A cached manifest beside newer code would look like damage.
  const response = await fetch(url, { cache: "no-cache" });
  if (!response.ok) throw new Error(`${url} gave status ${response.status}`);
  return response.arrayBuffer();
}

function parseManifest(bytes) {
  const text = new TextDecoder().decode(bytes);
  let manifest;
  try {
    manifest = JSON.parse(text);
  } catch {
    throw damaged("manifest.json");
  }
  if (manifest?.format !== "lanewise-bundle") {
    throw new BundleError("This manifest.json is not a bundle's. Name a folder from lw.export.");
  }
  if (manifest.version > VERSION) {
    throw new BundleError(
      `The bundle has version ${manifest.version}, and this module reads up to ${VERSION}. ` +
        "Import the lanewise.js that was exported with it.",
    );
  }
  const covered = new TextEncoder().encode(text.replace(manifest.checksum, ""));
  if (checksum(covered) !== manifest.checksum) throw damaged("manifest.json");
  return manifest;
}

export async function load(device, source = new URL(".", import.meta.url)) {
  if (!device?.createComputePipelineAsync) refuse("load: the first argument must be a GPUDevice.");
  const read = async (name) => {
    try {
      const data = await (typeof source === "function" ? source(name) : fetchFile(source, name));
      return new Uint8Array(data);
    } catch (error) {
      throw new BundleError(`The bundle's ${name} cannot be read: ${error.message}`);
    }
  };
  const manifest = parseManifest(await read("manifest.json"));
  const names = manifest.kernels.map(({ name }) => name);
  const [resources, kernels] = [new Resources(device), new Map()];

  async function compile(build) {
    const wanted = manifest.files.find(({ name }) => name === build.code)?.checksum;
    const readWhole = async (name) => {
      const data = await read(name);
      if (checksum(data) !== wanted) throw damaged(name);
      return data;
    };
    // An export that was killed may have left the file under its staged name.
    const bytes = await readWhole(build.code).catch((error) =>
      readWhole(`.${build.code}.${wanted}.lanewise-part`).catch(() => Promise.reject(error)),
    );
    const launches = build.variants.flatMap((variant) => variant.launches);
    const pipelines = await checked(device, `compile ${build.code}`, () => {
      const module = device.createShaderModule({ code: new TextDecoder().decode(bytes) });
      const compileOne = async (launch) => [launch, await createPipeline(device, module, launch)];
      return Promise.all(launches.map(compileOne));
    });
    const weights = (build.weights ?? []).map(async ({ repack, packing, ...rest }) => {
      if (!repack) return rest;
      return {
        ...rest,
        repack: await compile(repack),
        packing: `${packing}, ${manifest.producer}`,
      };
    });
    return new Kernel(
      resources,
      { ...build, weights: await Promise.all(weights) },
      new Map(pipelines),
    );
  }

  async function choose(name) {
    const entry = manifest.kernels.find((kernel) => kernel.name === name);
    const cause = name === undefined ? "Name a kernel" : `The bundle has no kernel "${name}"`;
    if (!entry) refuse(`${cause}. Its kernels are: ${names.join(", ")}.`);
    const builds = entry.builds.filter(({ api }) => api === "webgpu");
    const build = builds.find(({ requires }) => lacking(device, requires).length === 0);
    if (build) return compile(build);
    const needs = builds.map(({ requires }) => lacking(device, requires).join(" and "));
    throw new TargetError(
      (needs.length
        ? `The kernel "${name}" needs ${needs.join(", or ")}. Request the device with ` +
          "deviceDescriptor(adapter), or export"
        : `The kernel "${name}" has no build for WebGPU. Export`) + ' one for "webgpu:baseline".',
    );
  }

  function kernel(name = names.length === 1 ? names[0] : undefined) {
    // A failed download may be tried again.
    const forget = (error) => {
      kernels.delete(name);
      throw error;
    };
    return remember(kernels, name, () => choose(name).catch(forget));
  }
  return { names, kernel };
}

// Pipelines, and what their dispatches share

/** An automatic layout would leave out a binding that the code does not use. */
function layOut(device, module, { entry, bindings, words }) {
  const buffers = bindings.map(({ written }) => ({
    type: written ? "storage" : "read-only-storage",
  }));
  if (words.length) buffers.push({ type: "uniform", hasDynamicOffset: true });
  const visibility = GPUShaderStage.COMPUTE;
  const entries = buffers.map((buffer, binding) => ({ binding, visibility, buffer }));
  const bindGroupLayouts = [device.createBindGroupLayout({ entries })];
  const layout = device.createPipelineLayout({ bindGroupLayouts });
  return { label: entry, layout, compute: { module, entryPoint: entry } };
}

const createPipeline = (device, module, launch) =>
  device.createComputePipelineAsync(layOut(device, module, launch));

// A compute pass can hold no copy or clear, and these keep a whole model in one pass.
const MOVES = `
@group(0) @binding(0) var<storage, read_write> to: array<vec4u>;
@group(0) @binding(1) var<storage> source: array<vec4u>;
@compute @workgroup_size(64)
fn zero(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
  for (var i = id.x; i < arrayLength(&to); i += 64 * grid.x) { to[i] = vec4u(); }
}
@compute @workgroup_size(64)
fn copy(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
  for (var i = id.x; i < arrayLength(&to); i += 64 * grid.x) { to[i] = source[i]; }
}`;

class Resources {
  #ids = new WeakMap();
  #nextId = 0;
  #groups = new Map();
  #moves = new Map();
  #scratch = [];
  #uniforms;
  #wordOffsets = new Map();
  #uniformsUsed = UNIFORM_BYTES;

  constructor(device) {
    this.device = device;
  }

  /** Calls run one after another, so all share these. Older calls keep an outgrown one alive. */
  scratch(index, size) {
    if (!(this.#scratch[index]?.size >= size)) {
      const roomy = Math.min(2 ** Math.ceil(Math.log2(size)), this.device.limits.maxBufferSize);
      this.#scratch[index] = allocate(this.device, Math.max(roomy, size));
    }
    return { buffer: this.#scratch[index], offset: 0, size };
  }

  /** Nothing says when an encoded call has run, so words once written are never overwritten. */
  #place(words) {
    const size = roundUp(words.byteLength, this.device.limits.minUniformBufferOffsetAlignment);
    if (this.#uniformsUsed + size > UNIFORM_BYTES) {
      const usage = GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST;
      this.#uniforms = this.device.createBuffer({ size: UNIFORM_BYTES, usage });
      this.#uniformsUsed = 0;
      this.#wordOffsets.clear();
      this.#groups.clear();
    }
    return remember(this.#wordOffsets, words.join(), () => {
      this.device.queue.writeBuffer(this.#uniforms, this.#uniformsUsed, words);
      this.#uniformsUsed += size;
      return this.#uniformsUsed - size;
    });
  }

  dispatch(pipeline, grid, ranges, words = []) {
    const offsets = words.length ? [this.#place(Uint32Array.from(words))] : [];
    const uniform = { buffer: this.#uniforms, offset: 0, size: padded(4 * words.length) };
    const bound = words.length ? [...ranges, uniform] : ranges;
    const id = (object) => remember(this.#ids, object, () => this.#nextId++);
    const key = [id(pipeline), ...bound.map((each) => [id(each.buffer), each.offset, each.size])];
    if (this.#groups.size >= MOST_BIND_GROUPS) this.#groups.clear();
    const group = remember(this.#groups, key.join(), () => {
      const entries = bound.map((resource, binding) => ({ binding, resource }));
      return this.device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
    });
    return { pipeline, group, offsets, grid };
  }

  /** Copies `source` to `to`, or zeroes `to`. */
  move(to, source) {
    const [entry, ranges] = source ? ["copy", [to, source]] : ["zero", [to]];
    const pipeline = remember(this.#moves, entry, () => {
      const module = this.device.createShaderModule({ code: MOVES });
      const launch = { entry, bindings: ranges.map((_, i) => ({ written: i === 0 })), words: [] };
      return this.device.createComputePipeline(layOut(this.device, module, launch));
    });
    return this.dispatch(pipeline, [Math.min(Math.ceil(to.size / (16 * 64)), 1 << 14)], ranges);
  }
}

// Calls

const floorMod = (a, b) => (b === 0n ? 0n : ((a % b) + b) % b);
const OPERATIONS = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "//": (a, b) => (b === 0n ? 0n : (a - floorMod(a, b)) / b),
  "%": floorMod,
  min: (a, b) => (a < b ? a : b),
  max: (a, b) => (a < b ? b : a),
  "==": (a, b) => BigInt(a === b),
  "<": (a, b) => BigInt(a < b),
  "<=": (a, b) => BigInt(a <= b),
};

function evaluate(formula, symbols) {
  if (!Array.isArray(formula)) return BigInt(formula);
  const [op, a, b, c] = formula;
  if (op === "symbol") return symbols[a];
  if (op === "where") return evaluate(evaluate(a, symbols) ? b : c, symbols);
  const value = OPERATIONS[op](evaluate(a, symbols), evaluate(b, symbols));
  if (value === BigInt.asIntN(64, value)) return value;
  refuse("A size computed from this call's extents and scalars overflows. Pass smaller ones.");
}

const FLOAT_BITS = {
  float32: (value) => new Uint32Array(Float32Array.of(value).buffer)[0],
  float16: (value) => new Uint16Array(Float16Array.of(value).buffer)[0],
};

/** An integer's value, or a float's bits. */
function scalarSymbol({ name, dtype, bits }, value) {
  if (Number.isSafeInteger(value?.bits)) return BigInt.asUintN(bits, BigInt(value.bits));
  if (typeof value === "number" && dtype in FLOAT_BITS) return BigInt(FLOAT_BITS[dtype](value));
  const [, unsigned] = dtype.match(/^(u?)int\d+$/) ?? [];
  if (dtype === "bool" && [false, true, 0, 1].includes(value)) return BigInt(value);
  if (unsigned !== undefined && (Number.isSafeInteger(value) || typeof value === "bigint")) {
    const integer = BigInt(value);
    if (integer === (unsigned ? BigInt.asUintN : BigInt.asIntN)(bits, integer)) return integer;
  }
  refuse(`The argument ${name} is a scalar of type ${dtype}. Pass such a number, or {bits}.`);
}

function asTensor({ name, dtype }, value) {
  const tensor = value instanceof GPUBuffer ? { buffer: value } : value;
  if (!(tensor?.buffer instanceof GPUBuffer)) {
    refuse(`The argument ${name} is a tensor. Pass a GPUBuffer, or {buffer, shape}.`);
  }
  if ((tensor.dtype ?? dtype) !== dtype) {
    refuse(`The argument ${name} must have the dtype ${dtype}, not ${tensor.dtype}.`);
  }
  return tensor;
}

/** The tensors that weights in a block format pass. */
function partsOf({ name, format, packing, parts, passes_shape: passesShape }, weights) {
  if (
    weights?.packing !== packing ||
    weights?.format !== format ||
    !weights.shape ||
    !parts.every((part) => weights.parts?.[part])
  ) {
    const form = packing
      ? `the result of this kernel's repack("${name}", weights)`
      : `{format: "${format}", shape, parts: {${parts.join(", ")}}}, as a checkpoint holds them`;
    refuse(`The argument ${name} takes ${format} weights. Pass ${form}.`);
  }
  const tensors = parts.map((part) => weights.parts[part]);
  // That last one is empty, so any buffer will do.
  return passesShape ? [...tensors, tensors[0].buffer ?? tensors[0]] : tensors;
}

/** `given` pairs each slot, and each entry of `weights`, with its argument. */
function findSymbols(build, given) {
  const symbols = [];
  for (const [slot, value] of given) {
    if (slot.access === "scalar") {
      symbols[slot.symbol] = scalarSymbol(slot, value);
    } else if (value.shape) {
      const { shape } = value;
      if (
        !Array.isArray(shape) ||
        shape.length !== slot.shape.length ||
        !shape.every(Number.isSafeInteger)
      ) {
        refuse(`The shape of ${slot.name} must be ${slot.shape.length} integers, not [${shape}].`);
      }
      for (const [axis, formula] of slot.shape.entries()) {
        if (formula[0] === "symbol") symbols[formula[1]] ??= BigInt(shape[axis]);
      }
    }
  }
  for (const [index, { name, multiple_of: step }] of build.symbols.entries()) {
    if (symbols[index] === undefined) {
      refuse(`No argument gives the extent ${name}. Pass one that has it as {buffer, shape}.`);
    }
    if (symbols[index] % BigInt(step)) {
      refuse(
        `${name} is ${symbols[index]}, but was declared a multiple of ${step}. Pad the array.`,
      );
    }
  }
  for (const [slot, { shape }] of given) {
    const wanted = shape && slot.shape.map((formula) => evaluate(formula, symbols));
    if (`${shape}` !== `${wanted}`) {
      refuse(`The argument ${slot.name} must have the shape [${wanted}], not [${shape}].`);
    }
  }
  return symbols;
}

function chooseVariant({ variants }, symbols) {
  const failed = ({ requirements }) => requirements.find(({ holds }) => !evaluate(holds, symbols));
  const variant = variants.find((each) => !failed(each));
  return (
    variant ?? refuse(`These arguments break the requirement that ${failed(variants.at(-1)).text}`)
  );
}

const mayBeLeftOff = ({ access }) => access === "write" || access === "partial_write";
const isWritten = (slot) => mayBeLeftOff(slot) || slot.access === "update";

class Kernel {
  #resources;
  #build;
  #pipelines;

  constructor(resources, build, pipelines) {
    [this.#resources, this.#build, this.#pipelines] = [resources, build, pipelines];
    this.features = build.requires.features;
  }

  run(...given) {
    const { device } = this.#resources;
    const [call, encoder] = [this.bind(...given), device.createCommandEncoder()];
    call.encode(encoder);
    device.queue.submit([encoder.finish()]);
    return call.outputs;
  }

  repack(name, weights) {
    const found = this.#build.weights.filter((each) => each.name === name && each.repack);
    if (found.length !== 1) refuse(`repack: no single argument "${name}" was declared repacked.`);
    const [{ format, packing, parts, repack }] = found;
    const planes = repack.run(weights).map((plane, index) => [parts[index], plane]);
    return { format, shape: weights.shape, packing, parts: Object.fromEntries(planes) };
  }

  bind(...values) {
    const { arguments: slots, workspaces } = this.#build;
    const weights = [];
    for (const entry of this.#build.weights) {
      weights.push([entry, values[entry.slot]]);
      values.splice(entry.slot, 1, ...partsOf(entry, values[entry.slot]));
    }
    if (values.length > slots.length || !slots.slice(values.length).every(mayBeLeftOff)) {
      refuse(
        `This kernel takes the arguments (${slots.map(({ name }) => name).join(", ")}), and got ` +
          `${values.length}. Only trailing outputs may be left off.`,
      );
    }
    const given = values.map((x, i) => (slots[i].access === "scalar" ? x : asTensor(slots[i], x)));
    const symbols = findSymbols(this.#build, [...weights, ...given.map((x, i) => [slots[i], x])]);
    const launches = chooseVariant(this.#build, symbols).launches.flatMap((launch) => {
      const grid = launch.grid.map((extent) => Number(evaluate(extent, symbols)));
      if (Math.min(...grid) <= 0) return [];
      if (Math.max(...grid) > this.#resources.device.limits.maxComputeWorkgroupsPerDimension) {
        refuse(`These arguments need a grid of [${grid}], which is too large. Pass smaller ones.`);
      }
      return [{ launch, grid }];
    });

    const outputs = slots.slice(given.length).map((slot) => {
      const form = this.#measure(slot, symbols);
      return { buffer: allocate(this.#resources.device, form.bytes), dtype: slot.dtype, ...form };
    });
    const ranges = [...given, ...outputs].map((tensor, position) => {
      if (slots[position].access !== "scalar") return this.#range(slots[position], tensor, symbols);
    });
    const dispatches = this.#separate(ranges);
    const used = new Set(launches.flatMap(({ launch }) => launch.bindings.map(({ slot }) => slot)));
    for (const [index, slot] of workspaces.entries()) {
      const position = slots.length + index;
      if (!used.has(position)) continue;
      const size = padded(this.#measure(slot, symbols).bytes, this.#build.padding_bytes);
      ranges[position] = this.#resources.scratch(position, size);
      if (slot.access === "partial_write") dispatches.push(this.#resources.move(ranges[position]));
    }
    for (const { launch, grid } of launches) {
      const words = launch.words.map(({ value, word }) =>
        Number(BigInt.asUintN(32, evaluate(value, symbols) >> BigInt(32 * word))),
      );
      const bound = launch.bindings.map(({ slot }) => ranges[slot]);
      dispatches.push(this.#resources.dispatch(this.#pipelines.get(launch), grid, bound, words));
    }
    return { outputs, encode: (target) => encode(dispatches, target) };
  }

  #measure(slot, symbols) {
    const shape = slot.shape.map((extent) => Number(evaluate(extent, symbols)));
    if (shape.some((extent) => extent < 0 || extent > LARGEST_EXTENT)) {
      refuse(`These arguments give ${slot.name} the shape [${shape}]. Extents are 0 to 2^31 - 1.`);
    }
    const bytes = Math.ceil(shape.reduce((product, extent) => product * extent, slot.bits) / 8);
    const { maxStorageBufferBindingSize } = this.#resources.device.limits;
    const limit = Math.min(this.#build.buffer_bytes, maxStorageBufferBindingSize);
    if (padded(bytes, this.#build.padding_bytes) > limit) {
      refuse(
        `${slot.name} takes ${bytes} bytes, and at most ${limit} can be bound. Split the work.`,
      );
    }
    return { shape, bytes };
  }

  #range(slot, { buffer, offset = 0, bytes: held }, symbols) {
    const { bytes } = this.#measure(slot, symbols);
    const size = padded(bytes, this.#build.padding_bytes);
    const alignment = this.#resources.device.limits.minStorageBufferOffsetAlignment;
    const must = (what) => refuse(`The argument ${slot.name} must ${what}.`);
    if (!(buffer.usage & GPUBufferUsage.STORAGE)) must("have the usage STORAGE");
    if (offset < 0 || offset % alignment !== 0) must(`start at a multiple of ${alignment} bytes`);
    if (offset + size > buffer.size) {
      must(`have ${size} bytes, with its padding, but its buffer has ${buffer.size - offset}`);
    }
    if (held !== undefined && held !== bytes) must(`have ${bytes} bytes, not ${held}`);
    return { buffer, offset, size };
  }

  /** WebGPU cannot read and write one buffer at once, so an input under its output is copied. */
  #separate(ranges) {
    const [slots, original, copies] = [this.#build.arguments, [...ranges], []];
    for (const [output, written] of original.entries()) {
      for (const [input, range] of isWritten(slots[output]) ? original.entries() : []) {
        if (input === output || range?.buffer !== written.buffer) continue;
        const coincide = range.offset === written.offset && range.size === written.size;
        if (!coincide || !slots[output].may_overwrite?.includes(input)) {
          refuse(
            `The arguments ${slots[input].name} and ${slots[output].name} share a buffer that is ` +
              "written. Pass separate ones: only an elementwise output may lie on its input.",
          );
        }
        ranges[input] = this.#resources.scratch(input, range.size);
        copies.push(this.#resources.move(ranges[input], range));
      }
    }
    return copies;
  }
}

function encode(dispatches, target) {
  const pass = target instanceof GPUCommandEncoder ? target.beginComputePass() : target;
  if (!(pass instanceof GPUComputePassEncoder)) {
    refuse("encode: pass a GPUCommandEncoder or a GPUComputePassEncoder.");
  }
  for (const { pipeline, group, offsets, grid } of dispatches) {
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, group, offsets);
    pass.dispatchWorkgroups(...grid);
  }
  if (pass !== target) pass.end();
}
