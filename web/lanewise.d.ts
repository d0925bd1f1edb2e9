// Runs a Lanewise bundle on a page's own GPUDevice and buffers.

/** Dense, row-major elements in a buffer with the usage STORAGE. */
export interface Tensor {
  /** From `offset` on, it must hold the elements' bytes rounded up to a multiple of 16. */
  buffer: GPUBuffer;
  /** May be left out if the other arguments give all its extents. */
  shape?: readonly number[];
  /** Such as "int8". Checked if it is given. */
  dtype?: string;
  /** In bytes: a multiple of the device's `minStorageBufferOffsetAlignment`. */
  offset?: number;
  /** The length without padding. Checked if it is given; `download` otherwise takes the rest. */
  bytes?: number;
}

/** A tensor that this module made. Its buffer is the caller's to destroy. */
export interface NewTensor extends Tensor {
  shape: readonly number[];
  bytes: number;
}

/** Weights in a block format: as a checkpoint holds them, or from `Kernel.repack`. */
export interface Weights {
  /** As the placeholder names it, such as "q4_0". */
  format: string;
  /** Of the decoded weights. */
  shape: readonly number[];
  /** The stored tensors, by name. The bytes of a GGUF type are one, `data`. */
  parts: Record<string, Tensor | GPUBuffer>;
  /** Set by `Kernel.repack`. */
  packing?: string;
}

/** `{bits}` passes a type that JavaScript's numbers cannot spell, such as bfloat16. */
export type Scalar = number | bigint | boolean | { bits: number };
export type Argument = Tensor | GPUBuffer | Weights | Scalar;

/** A kernel with its arguments. It never changes, and may be encoded any number of times. */
export interface Call {
  /** The trailing outputs that were left off. */
  readonly outputs: NewTensor[];
  /** Records the call. In a pass, it replaces the pipeline and bind group 0. */
  encode(target: GPUComputePassEncoder | GPUCommandEncoder): void;
}

export interface Kernel {
  /** The optional features that the chosen build uses: "f16", "dot4", "subgroups". */
  readonly features: readonly string[];
  /** Checks the arguments, which come in the order of `lw.build`'s, and queues no work. */
  bind(...given: Argument[]): Call;
  /** Binds, encodes and submits one call, and returns its `outputs`. */
  run(...given: Argument[]): NewTensor[];
  /** Submits the conversion of a checkpoint's weights for the repacked placeholder `name`. */
  repack(name: string, weights: Weights): Weights;
}

export interface Bundle {
  readonly names: readonly string[];
  /** Compiles, once, the best build that the device can run. A lone kernel needs no name. */
  kernel(name?: string): Promise<Kernel>;
}

/**
 * Reads and checks a bundle's manifest. `source` is the URL of its folder, by default this
 * module's own; or a function that gives the bytes of a file from its name.
 */
export function load(
  device: GPUDevice,
  source?: string | URL | ((name: string) => Promise<ArrayBuffer | Uint8Array>),
): Promise<Bundle>;

/** For `adapter.requestDevice`: every feature and limit that a kernel could use. */
export function deviceDescriptor(adapter: GPUAdapter): GPUDeviceDescriptor;

/** A copy of `data` on the device. Types under 8 bits are packed, from each byte's low bits. */
export function upload(
  device: GPUDevice,
  data: ArrayBufferView,
  shape?: readonly number[],
  dtype?: string,
): Tensor;

/** A tensor's bytes, once all submitted work is done. Its buffer needs the usage COPY_SRC. */
export function download(device: GPUDevice, tensor: Tensor): Promise<ArrayBuffer>;

export class LanewiseError extends Error {}
/** A bundle that is missing, damaged or newer than this module. */
export class BundleError extends LanewiseError {}
/** A kernel with no build that the device can run. */
export class TargetError extends LanewiseError {}
/** A wrong name, type, shape, size or overlap. */
export class ArgumentError extends LanewiseError {}
/** What WebGPU itself refused. */
export class DeviceError extends LanewiseError {}
