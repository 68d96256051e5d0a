// Writes a probe's direction for other programs: as a control vector for llama.cpp, or as safetensors.
import { extname } from "node:path";
import { readStart, VERSION } from "../base/files.js";
import { fingerprint } from "../base/json.js";
import { checkOptions, type Given, pathOption } from "../base/options.js";
import { option, UserError } from "../base/user-error.js";
import { writeGguf } from "../gguf.js";
import { type FloatTensor, writeSafetensors } from "../safetensors.js";
import { checkOutputs } from "../store/outputs.js";
import { type Probe, probeOption, probePlace, readProbe, steeringVector } from "./probe.js";
import { checkSeparation, checkSingleDirection } from "./single-direction.js";

const directionOptions = {
  probe: probeOption,
  /** The file to write. Its ending, `.gguf` or `.safetensors`, chooses the format. */
  out: pathOption,
};

export type ExportDirectionOptions = Given<typeof directionOptions>;

export interface ExportDirectionResult {
  readonly file: string;
  readonly format: "gguf" | "safetensors";
  /** The names of the file's tensors. */
  readonly tensors: readonly string[];
  /** The probe's layer, where 0 is the embedding. */
  readonly layer: number;
  /** The checkpoint that the probe was trained on, if it names one. */
  readonly checkpoint?: string;
}

/** This key tells an earlier export from any other file. It comes early in both formats' headers. */
const SOFTWARE_KEY = "probe.software";
const HEADER_BYTES = 2 ** 10;

/** Where a direction came from. Every value is text, as safetensors holds nothing else. */
function provenance(probe: Probe): Record<string, string> {
  const { checkpoint, layer, position, method, target, label, aggregate, separation } = probe;
  const fields = {
    fingerprint: fingerprint(probe),
    checkpoint: checkpoint?.name,
    checkpoint_fingerprint: checkpoint?.fingerprint,
    ...{ layer, position, method, target, label, aggregate, separation },
  };
  const known = Object.entries(fields).filter(([, value]) => value !== undefined);
  return {
    [SOFTWARE_KEY]: `defection-probe ${VERSION}`,
    ...Object.fromEntries(known.map(([key, value]) => [`probe.${key}`, String(value)])),
  };
}

/**
 * llama.cpp adds `direction.N` after block N, counted from 0, and has no place for one after block 0. Our layer L is
 * the stream after L blocks, so it takes `direction.(L − 1)`.
 */
async function writeControlVector(file: string, probe: Probe, place: string): Promise<string[]> {
  if (probe.layer < 2) {
    throw new UserError(
      `${place}: reads layer ${probe.layer}, and llama.cpp can steer only from layer 2 on. Train a probe on later ${option("layers")}, or export this one as .safetensors.`,
    );
  }
  checkSeparation(probe, place);
  const name = `direction.${probe.layer - 1}`;
  await writeGguf(
    file,
    { name, values: steeringVector(probe) },
    {
      "general.architecture": "controlvector",
      ...provenance(probe),
      "controlvector.model_hint": probe.checkpoint?.name ?? "unknown",
      "controlvector.layer_count": 1,
    },
  );
  return [name];
}

async function writeTensors(file: string, probe: Probe): Promise<string[]> {
  const vector = (values: ArrayLike<number>) => ({
    shape: [values.length],
    values: Float32Array.from(values),
  });
  const tensors = new Map<string, FloatTensor>([
    ["direction", vector(probe.direction)],
    ["bias", vector([probe.bias])],
  ]);
  if (probe.separation) tensors.set("steering_vector", vector(steeringVector(probe)));
  await writeSafetensors(file, tensors, provenance(probe));
  return [...tensors.keys()];
}

const WRITERS = { gguf: writeControlVector, safetensors: writeTensors };

/** Writes a probe's direction to a file. Its steering vector is what `steer` adds at strength 1. */
export async function exportDirection(options: ExportDirectionOptions): Promise<ExportDirectionResult> {
  const { probe: source, out: file } = checkOptions(directionOptions, options);
  const format = extname(file).slice(1).toLowerCase();
  if (format !== "gguf" && format !== "safetensors") {
    throw new UserError(`${file}: End the name in .gguf, for llama.cpp, or in .safetensors.`);
  }
  const [probe, place] = [await readProbe(source), probePlace(source)];
  checkSingleDirection(probe, place);
  const objection = async () =>
    (await readStart(file, HEADER_BYTES)).includes(SOFTWARE_KEY)
      ? undefined
      : "exists, and is not an earlier export of a direction";
  await checkOutputs([{ file, objection }], [source]);
  const tensors = await WRITERS[format](file, probe, place);
  return { file, format, tensors, layer: probe.layer, checkpoint: probe.checkpoint?.name };
}
