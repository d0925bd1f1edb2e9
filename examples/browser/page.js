import { deviceDescriptor, download, load, upload } from "./bundle/lanewise.js";

const COLUMNS = 4096;
// GGUF's q4_0: 32 weights are a float16 scale and 16 bytes of nibbles.
const [BLOCK, BLOCK_BYTES] = [32, 18];

function randomBytes(length, seed) {
  const words = new Uint32Array(Math.ceil(length / 4));
  for (let i = 0, state = seed; i < words.length; i++) {
    state ^= state << 13;
    state ^= state >>> 17;
    words[i] = state ^= state << 5;
  }
  return new Uint8Array(words.buffer, 0, length);
}

function times(matrix, vector) {
  return Float64Array.from({ length: matrix.length / vector.length }, (_, row) =>
    vector.reduce((sum, value, k) => sum + matrix[row * vector.length + k] * value, 0),
  );
}

async function matmul(device, kernel, small) {
  const size = small ? 256 : 2048;
  const [x, w] = [1, 2].map((seed) => new Int8Array(randomBytes(size * size, seed).buffer));
  const call = kernel.bind(upload(device, x, [size, size]), upload(device, w, [size, size]));
  const seconds = await time(device, [call]);

  // Y r = X (Wᵀ r) for a random r with no zero covers every element, and doubles hold it exactly.
  const y = new Int32Array(await download(device, call.outputs[0]));
  const r = Float64Array.from(randomBytes(size, 3), (byte) => byte + 1);
  const mixed = new Float64Array(size);
  w.forEach((value, i) => (mixed[i % size] += value * r[Math.floor(i / size)]));
  const expected = times(x, mixed);
  return {
    size: `${size} × ${size} × ${size}`,
    seconds,
    amount: 2 * size ** 3,
    unit: "OP/s",
    correct: times(y, r).every((value, i) => value === expected[i]),
  };
}

async function gemv(device, kernel, small) {
  const rows = small ? 256 : 14336;
  const bytes = randomBytes((rows * COLUMNS * BLOCK_BYTES) / BLOCK, 4);
  // Each scale is given the exponent -7, and keeps its random sign and mantissa.
  for (let at = 1; at < bytes.length; at += BLOCK_BYTES) bytes[at] = (bytes[at] & 0x83) | 0x20;
  const x = Float32Array.from(randomBytes(COLUMNS, 5), (byte) => byte / 128 - 1);

  // As in a model, one pass goes through more weights than a cache holds.
  const stored = { format: "q4_0", shape: [rows, COLUMNS], parts: { data: upload(device, bytes) } };
  const input = upload(device, x);
  const layers = Array.from({ length: small ? 1 : 8 }, () => kernel.repack("W", stored));
  const calls = layers.map((weights) => kernel.bind(input, weights));
  const seconds = await time(device, calls);

  const y = new Float32Array(await download(device, calls.at(-1).outputs[0]));
  const isClose = (value, row) => {
    let [sum, magnitude] = [0, 0];
    for (let k = 0; k < COLUMNS; k++) {
      const at = Math.floor((row * COLUMNS + k) / BLOCK) * BLOCK_BYTES;
      const half = bytes[at] | (bytes[at + 1] << 8);
      const scale = ((half & 0x8000 ? -1 : 1) * (1024 + (half & 1023))) / (1 << 17);
      const nibble = (bytes[at + 2 + (k % 16)] >> (k % BLOCK < 16 ? 0 : 4)) & 15;
      const term = x[k] * scale * (nibble - 8);
      sum += term;
      magnitude += Math.abs(term);
    }
    return Math.abs(value - sum) <= 1e-5 * magnitude;
  };
  return {
    size: `${rows} × ${COLUMNS}`,
    seconds,
    amount: bytes.length,
    unit: "B/s",
    correct: y.every(isClose),
  };
}

/** The seconds of one call, in passes of ever more calls until one takes a tenth of a second. */
async function time(device, calls) {
  async function pass(count) {
    await device.queue.onSubmittedWorkDone();
    const start = performance.now();
    const encoder = device.createCommandEncoder();
    const computePass = encoder.beginComputePass();
    for (let i = 0; i < count; i++) calls[i % calls.length].encode(computePass);
    computePass.end();
    device.queue.submit([encoder.finish()]);
    await device.queue.onSubmittedWorkDone();
    return (performance.now() - start) / 1e3;
  }
  await pass(calls.length);
  let count = calls.length;
  while ((await pass(count)) < 0.1) count *= 2;
  const three = [await pass(count), await pass(count), await pass(count)];
  return three.sort((a, b) => a - b)[1] / count;
}

/** Such as ["12.3", "G"]. */
function withPrefix(value) {
  const step = Math.min(Math.max(Math.floor(Math.log10(value) / 3), -2), 4);
  const digits = (value / 1000 ** step).toLocaleString("en", { maximumSignificantDigits: 3 });
  return [digits, ["µ", "m", "", "k", "M", "G", "T"][step + 2]];
}

function show(card, state, texts) {
  card.dataset.state = state;
  for (const [name, text] of Object.entries(texts))
    card.querySelector(`.${name}`).textContent = text;
}

const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
if (!adapter) throw new Error("This browser offers no WebGPU device.");
const device = await adapter.requestDevice(deviceDescriptor(adapter));
device.onuncapturederror = ({ error }) => reportError(new Error(error.message));
const { vendor, architecture, isFallbackAdapter: isSoftware } = adapter.info;
document.querySelector("#device").textContent =
  `${vendor} ${architecture}` + (isSoftware ? " (runs on the CPU, so the sizes are small)" : "");

const bundle = await load(device);
for (const [name, run] of Object.entries({ matmul, gemv })) {
  const card = document.getElementById(name);
  show(card, "running", { verdict: "Running" });
  const kernel = await bundle.kernel(name);
  const { size, seconds, amount, unit, correct } = await run(device, kernel, isSoftware);
  const [speed, prefix] = withPrefix(amount / seconds);
  show(card, correct ? "correct" : "wrong", {
    verdict: correct ? "Correct" : "Wrong",
    size,
    features: kernel.features.join(", ") || "none",
    ...(correct && { speed, unit: prefix + unit, time: `${withPrefix(seconds).join(" ")}s` }),
  });
}
document.body.dataset.state = "done";
