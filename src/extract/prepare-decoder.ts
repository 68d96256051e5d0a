import { join } from "node:path";
import { sum } from "../base/collections.js";
import { type ProgressOptions, startTask } from "../base/progress.js";
import { checkDisk } from "../base/resources.js";
import { UserError } from "../base/user-error.js";
import { isWritten, quantisedBytes, writeQuantised } from "../checkpoint/graph/products.js";
import type { Checkpoint } from "../checkpoint/open-checkpoint.js";
import type { ComputeOptions } from "../checkpoint/options.js";
import { addTaps } from "../checkpoint/run/add-taps.js";
import type { Decoder } from "../checkpoint/run/decoder.js";
import type { Taps } from "../checkpoint/run/runtime.js";
import { DEVICES, PRECISIONS } from "../onnx/choices.js";
import { externalTensors, locationOf } from "../onnx/edit-graph.js";

export function checkCompute(
  checkpoint: Checkpoint,
  { precision = "fp32", device = "cpu" }: ComputeOptions,
): void {
  if (!PRECISIONS.includes(precision))
    throw new UserError(`--precision: give one of ${PRECISIONS.join(", ")}.`);
  if (!DEVICES.includes(device)) throw new UserError(`--device: give one of ${DEVICES.join(", ")}.`);
  if (checkpoint.kind === "imported" && precision !== "fp32") {
    throw new UserError(
      `${checkpoint.graphFile}: an ONNX graph runs in its own precision. Choose one with --variant, not --precision.`,
    );
  }
  if (precision === "fp16" && device === "cpu") {
    throw new UserError("--precision fp16 is for GPUs. Add --device, or choose int8 on a CPU.");
  }
}

/** Our own graph for a precision and a device. Quantised weights are written once, under `checkpoints/`, and reused. */
export async function prepareDecoder(
  checkpoint: Checkpoint,
  taps: Taps,
  options: ComputeOptions & ProgressOptions,
): Promise<Decoder> {
  const { precision = "fp32", device = "cpu" } = options;
  if (checkpoint.kind === "imported" || (precision === "fp32" && device === "cpu"))
    return checkpoint.decoders[0];
  const folder = join("checkpoints", `${precision}-${checkpoint.provenance.fingerprint}`);
  const decoder = checkpoint.rebuild({ precision, device, folder });

  const needed = new Set(externalTensors(addTaps(decoder, taps)).map((tensor) => locationOf(tensor).value));
  const missing = decoder.quantised!.filter((matrix) => needed.has(matrix.file) && !isWritten(matrix));
  const size = sum(missing.map(quantisedBytes));
  await checkDisk(folder, size, "Free some space, or run the command in a folder on a larger disk.");
  const advance = startTask(options, `Quantising to ${folder}`, size, "bytes");
  for (const matrix of missing) {
    checkpoint.checkUnchanged();
    await writeQuantised(decoder.model.graph!, matrix);
    advance(quantisedBytes(matrix));
  }
  return decoder;
}
