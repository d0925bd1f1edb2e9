import { deviceDescriptor } from "./bundle/lanewise.js";
import { loadModel } from "./model.js";

const element = (id) => document.getElementById(id);
const show = (id, text) => (element(id).textContent = text);
const button = document.querySelector("button");

function enter(state) {
  document.body.dataset.state = state;
  button.disabled = state !== "ready" && state !== "running";
  button.textContent = state === "running" ? "Stop" : "Generate";
  element("progress").hidden = state !== "loading";
}

/** The command that serves this page runs the model's own tokenizer. */
async function tokenizer(action, value) {
  const request = { method: "POST", body: JSON.stringify(value) };
  const response = await fetch(action, request).catch(() => null);
  if (response?.ok) return response.json();
  if (response?.status === 400) throw new Error(await response.json());
  throw new Error("The tokenizer does not answer. Serve this page with examples/llm --web.");
}

async function write(generate, ends) {
  for (const id of ["output", "error"]) show(id, "");
  const prompt = await tokenizer("encode", element("prompt").value);
  show("status", `Reading ${prompt.length} tokens`);
  const seed = crypto.getRandomValues(new Uint32Array(1))[0];
  const [count, temperature] = ["count", "temperature"].map((id) => element(id).valueAsNumber);
  const tokens = [];
  let start;
  for await (const token of generate(prompt, count, temperature, seed)) {
    if (ends.includes(token) || document.body.dataset.state !== "running") break;
    // The wait for the first token includes the prompt.
    const rate = (1e3 * tokens.length) / (performance.now() - start);
    start ??= performance.now();
    tokens.push(token);
    show("output", await tokenizer("decode", tokens));
    const speed = rate.toLocaleString("en", { maximumSignificantDigits: 3 });
    show("status", rate ? `${tokens.length} tokens, ${speed} a second` : "1 token");
  }
  if (tokens.length === 0) show("status", "No tokens");
}

async function start() {
  const index = await (await fetch("lanewise-model.json", { cache: "no-cache" })).json();
  if (!index) throw new Error("The export did not finish. Export the model again.");
  show("title", index.title);
  const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("This browser offers no WebGPU device.");
  const device = await adapter.requestDevice(deviceDescriptor(adapter));
  device.onuncapturederror = ({ error }) => fail(error);
  show("device", `${adapter.info.vendor} ${adapter.info.architecture}`);
  const generate = await loadModel(device, index, (text, share) => {
    show("status", text);
    element("progress").value = share;
  });

  document.querySelector("form").onsubmit = async (event) => {
    event.preventDefault();
    if (document.body.dataset.state === "running") return enter("stopping");
    enter("running");
    await write(generate, index.ends).catch((error) => show("error", error.message));
    if (document.body.dataset.state !== "failed") enter("ready");
  };
  await device.queue.onSubmittedWorkDone();
  if (document.body.dataset.state === "loading") enter("ready");
}

function fail(error) {
  show("error", error.message);
  enter("failed");
}

start().catch(fail);
