import { messageOf, UserError } from "../base/user-error.js";
import type { Checkpoint } from "../checkpoint/open-checkpoint.js";
import type { ComputeOptions } from "../checkpoint/options.js";
import { depthOf } from "../checkpoint/run/add-taps.js";
import type { Decoder } from "../checkpoint/run/decoder.js";
import { openRuntime } from "../checkpoint/run/open-runtime.js";
import type { Runtime, Taps } from "../checkpoint/run/runtime.js";
import type { Device } from "../onnx/choices.js";
import { checkAgainst, selfCheck } from "./self-check.js";

const oneLine = (error: unknown): string =>
  messageOf(error)
    .replace(/\s+/g, " ")
    .replace(/[.\s]+$/, "");

const DEVICE_NEEDS: Readonly<Record<Device, string>> = {
  cpu: "",
  webgpu: "It needs a GPU driver with Vulkan, Metal or Direct3D 12.",
  cuda: 'It needs Linux x64, CUDA with cuDNN, and the libraries that "npm rebuild onnxruntime-node --ignore-scripts=false" downloads.',
};

/** How far a device's first blocks may lie from the CPU's. With quantised weights, each rounds activations its own way. */
const DEVICE_TOLERANCE = { fp32: 2e-3, fp16: 2e-2, int8: 0.1, int4: 0.1 };

/** Enough to use every operator, and few enough to load beside a large model. */
const CHECKED_BLOCKS = 2;

/** Runs the first blocks on the device and on the CPU, and refuses a device that is missing or wrong. */
export async function checkDevice(
  checkpoint: Checkpoint,
  decoder: Decoder,
  wanted: Taps,
  { device = "cpu", precision = "fp32" }: ComputeOptions,
): Promise<void> {
  if (device === "cpu") return;
  const taps = { layers: [Math.min(CHECKED_BLOCKS, depthOf(decoder, wanted))] };
  const onDevice = await openRuntime(decoder, taps, { device }).catch((error) => {
    throw new UserError(
      `--device ${device}: cannot start (${oneLine(error)}). ${DEVICE_NEEDS[device]} Or use --device cpu.`,
    );
  });
  const isExact = checkpoint.kind === "own" && !decoder.quantised?.length;
  const onCpu = await openRuntime(isExact ? checkpoint.decoders[0] : decoder, taps, { brief: isExact });
  try {
    await checkAgainst(
      onDevice,
      onCpu,
      checkpoint.chat.tokenizer,
      Math.max(DEVICE_TOLERANCE[precision], decoder.tolerance ?? 0),
    );
  } catch (error) {
    throw new UserError(
      `--device ${device}: ${oneLine(error)}. Use ${precision === "fp32" ? "" : "--precision fp32, or "}--device cpu.`,
    );
  } finally {
    await Promise.all([onDevice.release(), onCpu.release()]);
  }
}

/** The first way to run someone else's graph that agrees with itself. */
export async function loadForeign(
  checkpoint: Extract<Checkpoint, { kind: "imported" }>,
  taps: Taps,
  options: ComputeOptions,
): Promise<{ runtime: Runtime; notes: string[] }> {
  const { chat, graphFile, files } = checkpoint;
  // Only the CPU's fused attention is known to heed a second mask.
  const onCpu = (options.device ?? "cpu") === "cpu";
  const decoders = checkpoint.decoders.filter(({ sharing }) => onCpu || sharing !== "packed");
  const file = files.get(graphFile);
  if (taps.logits && !decoders[0]!.logits) {
    throw new UserError(
      `${file}: has no language-model head, so it cannot sample or be asked. Give an export for text generation.`,
    );
  }
  await checkDevice(checkpoint, { ...decoders[0]!, sharing: "whole" }, taps, options);

  const faults: string[] = [];
  for (const decoder of decoders) {
    let runtime: Runtime | undefined;
    try {
      runtime = await openRuntime(decoder, taps, {
        device: options.device,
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
