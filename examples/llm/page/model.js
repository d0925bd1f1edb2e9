// The browser's counterpart of model.py: the same kernels, called in the same order.
import { download, load, upload } from "./bundle/lanewise.js";

/** `report(text, share)` hears of the progress. */
export async function loadModel(device, index, report) {
  const bundle = await load(device);
  const kernels = {};
  for (const name of bundle.names) {
    report(`Compiling ${name}`, 0);
    kernels[name] = await bundle.kernel(name);
  }

  const total = index.weights.reduce((sum, { bytes }) => sum + bytes, 0);
  const stored = [];
  let done = 0;
  for (const [number, { shape, bytes, format }] of index.weights.entries()) {
    const response = await fetch(`weights/${number}.bin`, { cache: "no-cache" });
    const data = new Uint8Array(await response.arrayBuffer());
    if (!response.ok || data.length !== bytes)
      throw new Error(`weights/${number}.bin is missing or cut short. Export the model again.`);
    const parts = { data: upload(device, data, format ? undefined : shape) };
    stored.push(format ? { format, shape, parts } : parts.data);
    done += bytes;
    report(`Loaded ${Math.round(done / 1e6)} of ${Math.round(total / 1e6)} MB`, done / total);
  }
  const [embed, ...layers] = index.steps.map(({ kernel: name, weights }) => {
    const own = Object.entries(weights).map(([part, number]) =>
      stored[number].format ? kernels[name].repack(part, stored[number]) : stored[number],
    );
    return (...given) => kernels[name].bind(...given, ...own);
  });
  const head = layers.pop();
  for (const { parts } of stored) parts?.data.buffer.destroy();

  const tokens = upload(device, new Int32Array(index.context), [index.context]);
  const position = upload(device, Int32Array.of(0), [1]);
  const halves = new Uint16Array(index.cache.reduce((a, b) => a * b));
  const read = [embed(tokens, position)];
  for (const layer of layers) {
    const [keys, values] = [0, 1].map(() => upload(device, halves, index.cache));
    read.push(layer(read.at(-1).outputs[0], position, stored[index.rotations], keys, values));
  }
  const predict = head(read.at(-1).outputs[0]);
  read.push(kernels.advance.bind(position));

  function submit(calls) {
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    for (const call of calls) call.encode(pass);
    pass.end();
    device.queue.submit([encoder.finish()]);
  }

  /** Yields up to `count` tokens, as the context allows. */
  return async function* generate(prompt, count, temperature, seed) {
    if (prompt.length === 0 || prompt.length >= index.context)
      throw new Error(`The prompt has ${prompt.length} tokens; the context is ${index.context}.`);
    device.queue.writeBuffer(tokens.buffer, 0, Int32Array.from(prompt));
    device.queue.writeBuffer(position.buffer, 0, Int32Array.of(0));
    const choose = kernels.choose.bind(predict.outputs[0], temperature, seed, position, tokens);
    for (let at = 1; at < prompt.length; at++) submit(read);
    for (let at = prompt.length; at < Math.min(prompt.length + count, index.context); at++) {
      submit([...read, predict, choose]);
      yield new Int32Array(await download(device, tokens))[at];
    }
  };
}
