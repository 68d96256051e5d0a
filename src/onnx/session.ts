// ONNX Runtime: loading it, making its tensors, and opening a session on a graph.

import { createRequire } from "node:module";
import { toBinary } from "@bufbuild/protobuf";
import { type ModelProto, ModelProtoSchema } from "onnx-buf";
import type * as OnnxRuntime from "onnxruntime-node";
import { machineThreads } from "../base/resources.js";
import { messageOf, UserError } from "../base/user-error.js";
import { relocateWeights } from "./external-data.js";

// The Linux binary holds a telemetry uploader that reads this variable as it loads. A static import would be
// hoisted above the assignment.
process.env.ORT_DISABLE_TELEMETRY = "1";

function loadRuntime(): typeof OnnxRuntime {
  try {
    return createRequire(import.meta.url)("onnxruntime-node");
  } catch (error) {
    throw new UserError(
      `ONNX Runtime does not load on this ${process.platform} ${process.arch} machine (${messageOf(error).split("\n", 1)[0]}). It is built for Linux with glibc, for Windows with the Visual C++ runtime, each on x64 and arm64, and for Macs with Apple silicon and an arm64 Node. There is no build for Intel Macs, Alpine Linux or 32-bit systems. Use another machine: only "probe gap" and "probe label" work on its results here.`,
    );
  }
}

/** ONNX Runtime. Import it from here alone, and before anything else that loads it. */
export const ort = loadRuntime();

export type Session = OnnxRuntime.InferenceSession;
export type SessionOptions = OnnxRuntime.InferenceSession.SessionOptions;
export type Tensor = OnnxRuntime.Tensor;

export const floatTensor = (values: Float32Array, shape: readonly number[]): Tensor =>
  new ort.Tensor("float32", values, shape);

export const intTensor = (values: Int32Array, shape: readonly number[]): Tensor =>
  new ort.Tensor("int32", values, shape);

/** Merging an adapter or casting a large head must happen once, at load, whatever its size. */
const FOLDING_LIMIT_BYTES = 2 ** 40;

/** Constants as small as shapes are folded in any case. */
const STREAMING_LIMIT_BYTES = 2 ** 12;

interface Options extends SessionOptions {
  /**
   * Leaves the weights in their files, and widens, merges and packs each one whenever it is used. The session then
   * loads at once and takes little memory, and each run is slower.
   */
  readonly streamWeights?: boolean;
}

/** Loads a graph whose external tensors name their files by full path. Those paths are rewritten in place. */
export function openSession(
  model: ModelProto,
  { streamWeights, ...options }: Options = {},
): Promise<Session> {
  // The CUDA provider asks cuBLAS for TF32, and the Node binding cannot pass the option that stops it. cuBLAS heeds this.
  if (options.executionProviders?.includes("cuda")) process.env.NVIDIA_TF32_OVERRIDE = "0";
  const root = relocateWeights(model);
  return ort.InferenceSession.create(toBinary(ModelProtoSchema, model), {
    // Failures come back as exceptions; the runtime's own log would repeat them on stderr.
    logSeverityLevel: 4,
    // The runtime's default counts the machine's cores, not those that a container or scheduler granted.
    intraOpNumThreads: machineThreads(),
    extra: {
      session: {
        model_external_initializers_file_folder_path: root,
        disable_prepacking: streamWeights ? "1" : "0",
      },
      optimization: {
        constant_folding_max_output_size_in_bytes: `${streamWeights ? STREAMING_LIMIT_BYTES : FOLDING_LIMIT_BYTES}`,
      },
    },
    ...options,
  });
}

/** Runs a graph once, in a session of its own. */
export async function runOnce(
  model: ModelProto,
  options: Options,
  feeds: Readonly<Record<string, Tensor>> = {},
): Promise<Readonly<Record<string, Tensor>>> {
  const session = await openSession(model, options);
  return session.run(feeds).finally(() => session.release());
}
