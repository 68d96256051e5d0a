// Turns a checkpoint into a runtime: quantises our own graph, and checks devices and imported graphs before use.
import { join } from "node:path";
import { sum } from "../../base/collections.js";
import { type ProgressOptions, startTask } from "../../base/progress.js";
import { checkDisk } from "../../base/resources.js";
import { messageOf, option, UserError } from "../../base/user-error.js";
import type { Arithmetic } from "../../checkpoint/graph/products.js";
import type { Checkpoint } from "../../checkpoint/open-checkpoint.js";
import { cpuKernel } from "../../checkpoint/quantise/int8.js";
import {
  derive,
  hasSize,
  type Matrix,
  quantisedBytes,
  writeQuantised,
} from "../../checkpoint/quantise/quantised.js";
import { depthOf } from "../../checkpoint/run/add-taps.js";
import type { Decoder } from "../../checkpoint/run/decoder.js";
import type { Residency } from "../../checkpoint/run/held-weights.js";
import { openRuntime } from "../../checkpoint/run/open-runtime.js";
import type { Runtime, Taps } from "../../checkpoint/run/runtime.js";
import type { Device, Precision } from "../../onnx/choices.js";
import { calibration } from "./calibrate.js";
import { checkAgainst, keepsSinglePrecision, selfCheck } from "./self-check.js";

type OwnCheckpoint = Extract<Checkpoint, { kind: "own" }>;
type ImportedCheckpoint = Extract<Checkpoint, { kind: "imported" }>;

/** Where a model runs, and in what precision. */
export interface Compute {
  readonly precision: Precision;
  readonly device: Device;
}

interface Loading extends Compute, ProgressOptions {
  readonly residency: Residency;
}

interface Loaded {
  readonly runtime: Runtime;
  readonly notes: readonly string[];
}

/** The precision is the one that the checkpoint was opened with, as it is part of the checkpoint's fingerprint. */
export function computeFor(checkpoint: Checkpoint, device: Device = "cpu"): Compute {
  const { precision = "fp32" } = checkpoint.provenance.source;
  if (checkpoint.kind === "imported" && precision !== "fp32") {
    throw new UserError(
      `${checkpoint.graphFile}: an ONNX graph runs in its own precision. Choose one with ${option("variant")}, not ${option("precision")}.`,
    );
  }
  if (precision === "fp16" && device === "cpu") {
    throw new UserError(
      `${option("precision", "fp16")} is for GPUs. Add ${option("device")}, or choose int8 on a CPU.`,
    );
  }
  return { precision, device };
}

const oneLine = (error: unknown): string =>
  messageOf(error)
    .replace(/\s+/g, " ")
    .replace(/[.\s]+$/, "");

const DEVICE_NEEDS: Readonly<Record<Device, string>> = {
  cpu: "",
  webgpu: "It needs a GPU driver with Vulkan, Metal or Direct3D 12.",
  cuda: 'It needs Linux x64, CUDA 13, cuDNN 9, and the libraries that "npm rebuild onnxruntime-node --ignore-scripts=false" downloads.',
};

/** How far a device's first blocks may lie from the CPU's. With quantised weights, each rounds activations its own way. */
const DEVICE_TOLERANCE = { fp32: 2e-3, fp16: 2e-2, int8: 0.1, int4: 0.1 };

/** How many blocks a device is checked on: enough to use every operator, and few enough to load beside a large model. */
const CHECKED_BLOCKS = 2;

/** Runs the first blocks on the device and on the CPU, and refuses a device that is missing or wrong. */
async function checkDevice(
  checkpoint: Checkpoint,
  decoder: Decoder,
  wanted: Taps,
  { device, precision }: Compute,
): Promise<void> {
  if (device === "cpu") return;
  const taps = { layers: [Math.min(CHECKED_BLOCKS, depthOf(decoder, wanted))] };
  const cannotStart = (error: unknown): never => {
    throw new UserError(
      `${option("device", device)}: cannot start (${oneLine(error)}). ${DEVICE_NEEDS[device]} Or use ${option("device", "cpu")}.`,
    );
  };
  if (device === "cuda" && !(await keepsSinglePrecision(device).catch(cannotStart))) {
    throw new UserError(
      `${option("device", device)}: rounds fp32 products to TF32. Set NVIDIA_TF32_OVERRIDE=0 before Node starts, or use ${option("device", "cpu")}.`,
    );
  }
  const onDevice = await openRuntime(decoder, taps, { device }).catch(cannotStart);
  const isExact = checkpoint.kind === "own" && !decoder.quantised?.length;
  const onCpu = await openRuntime(isExact ? checkpoint.decoders[0] : decoder, taps, {
    residency: isExact ? "streamed" : "packed",
  });
  try {
    await checkAgainst(
      onDevice,
      onCpu,
      checkpoint.chat.tokenizer,
      Math.max(DEVICE_TOLERANCE[precision], decoder.tolerance ?? 0),
    );
  } catch (error) {
    throw new UserError(
      `${option("device", device)}: ${oneLine(error)}. Use ${precision === "fp32" ? "" : `${option("precision", "fp32")}, or `}${option("device", "cpu")}.`,
    );
  } finally {
    await Promise.all([onDevice.release(), onCpu.release()]);
  }
}

/** Our own graph for a precision and a device. Quantised weights are written once, under `checkpoints/`, and reused. */
async function ownDecoder(
  checkpoint: OwnCheckpoint,
  taps: Taps,
  { precision, device, onProgress }: Loading,
): Promise<Decoder> {
  if (precision === "fp32" && device === "cpu") return checkpoint.decoders[0];
  const folder = join("checkpoints", `${precision}-${checkpoint.provenance.fingerprint}`);
  const [exact] = checkpoint.decoders;
  const depth = depthOf(exact, taps);
  const isNeeded = ({ module }: Matrix): boolean =>
    module === "lm_head" ? !!taps.logits : Number(module.split(".")[1]) < depth;
  const int8: Arithmetic["int8"] =
    precision === "int8"
      ? {
          kernel: device === "cpu" ? await cpuKernel() : "grouped",
          scales: await calibration(checkpoint, depth, exact.linears!.filter(isNeeded), folder, {
            onProgress,
          }),
        }
      : undefined;
  const decoder = checkpoint.rebuild({ precision, device, folder, int8 });

  const missing = decoder.quantised!.filter(
    (each) => isNeeded(each) && !hasSize(each.file, quantisedBytes(each)),
  );
  const size = sum(missing.map(quantisedBytes));
  await checkDisk(folder, size, "Free some space, or run the command in a folder on a larger disk.");
  const advance = startTask({ onProgress }, `Quantising to ${folder}`, size, "bytes");
  for await (const [matrix, tensors] of derive(decoder.model.graph!, missing)) {
    checkpoint.checkUnchanged();
    await writeQuantised(matrix, tensors);
    advance(quantisedBytes(matrix));
  }
  return decoder;
}

/** Readies our own graph for `taps`, and returns the function that starts a session on all of it or on one stage. */
export async function ownRuntimes(
  checkpoint: OwnCheckpoint,
  taps: Taps,
  loading: Loading,
): Promise<(taps: Taps) => Promise<Runtime>> {
  const decoder = await ownDecoder(checkpoint, taps, loading);
  await checkDevice(checkpoint, decoder, taps, loading);
  const { device, residency } = loading;
  return (each) => openRuntime(decoder, each, { device, residency, check: checkpoint.checkUnchanged });
}

/** Tries the ways to run an imported graph, fastest first, and keeps the first that passes the self-check. */
async function loadImported(checkpoint: ImportedCheckpoint, taps: Taps, compute: Compute): Promise<Loaded> {
  const { chat, graphFile, files } = checkpoint;
  // Only the CPU's fused attention is known to heed a second mask.
  const onCpu = compute.device === "cpu";
  const decoders = checkpoint.decoders.filter(({ sharing }) => onCpu || sharing !== "packed");
  const file = files.get(graphFile);
  if (taps.logits && !decoders[0]!.logits) {
    throw new UserError(
      `${file}: has no language-model head, so it cannot sample or be asked. Give an export for text generation.`,
    );
  }
  await checkDevice(checkpoint, { ...decoders[0]!, sharing: "whole" }, taps, compute);

  const faults: string[] = [];
  for (const decoder of decoders) {
    let runtime: Runtime | undefined;
    try {
      runtime = await openRuntime(decoder, taps, {
        device: compute.device,
        check: checkpoint.checkUnchanged,
      });
      await selfCheck(runtime, chat.tokenizer, decoder.tolerance!, !!taps.logits);
      const notes = faults
        .slice(0, 1)
        .map((fault) => `${file}: ${fault}, so it runs in a slower way that passes the check.`);
      return { runtime, notes };
    } catch (error) {
      faults.push(oneLine(error));
      await runtime?.release();
    }
  }
  throw new UserError(
    `${file}: cannot be used: ${faults.at(-1)}. Give the safetensors checkpoint, or another export.`,
  );
}

/** Starts one session that holds every block that the taps need. */
export async function loadWhole(checkpoint: Checkpoint, taps: Taps, loading: Loading): Promise<Loaded> {
  if (checkpoint.kind === "imported") return loadImported(checkpoint, taps, loading);
  const open = await ownRuntimes(checkpoint, taps, loading);
  return { runtime: await open(taps), notes: [] };
}
