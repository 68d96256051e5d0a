// Writes our own graph of a checkpoint as an ONNX file, for other programs to run.

import { existsSync } from "node:fs";
import { copyFile, link, mkdir, realpath, rename, rm } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { toBinary } from "@bufbuild/protobuf";
import { ModelProtoSchema } from "onnx-buf";
import { range } from "../base/collections.js";
import { fileName, namesIn, writeWhole } from "../base/files.js";
import { writeJson } from "../base/json.js";
import { checkOptions, type Given, pathOption, progressOptions } from "../base/options.js";
import { explainFileError, option, UserError } from "../base/user-error.js";
import { externalTensors, locationOf, prune } from "../onnx/edit-graph.js";
import { type Checkpoint, openCheckpoint } from "./open-checkpoint.js";
import { checkpointOptions } from "./options.js";
import { addTaps } from "./run/add-taps.js";
import { TEMPLATE_FILE, TOOL_TEMPLATE_FILE } from "./text/open-chat.js";

const exportOptions = {
  ...checkpointOptions,
  /** By default, a folder under `checkpoints/`. */
  out: pathOption.optional(),
  ...progressOptions,
};

export type ExportOptions = Given<typeof exportOptions>;

export interface ExportResult {
  readonly folder: string;
  readonly graph: string;
  readonly name: string;
  readonly fingerprint: string;
  readonly blocks: number;
  readonly hidden: number;
}

const GRAPH_FILE = "model.onnx";

async function writeExport(checkpoint: Checkpoint, folder: string): Promise<void> {
  const { chat, decoders, files, provenance } = checkpoint;
  await mkdir(folder, { recursive: true });
  for (const [name, path] of files) {
    const [source, target] = [await realpath(path), join(folder, name)];
    const copy = () => copyFile(source, target);
    // Weights are linked where the file system allows. Small files are copied, as people edit those.
    await (name.endsWith(".safetensors") ? link(source, target).catch(copy) : copy());
  }
  await writeWhole(join(folder, TEMPLATE_FILE), chat.template);
  if (chat.toolUse) await writeWhole(join(folder, TOOL_TEMPLATE_FILE), chat.toolUse.template);
  await writeJson(join(folder, "tokenizer_config.json"), chat.specialTokens);
  await writeJson(join(folder, "generation_config.json"), { eos_token_id: [...chat.endTokens] });

  const model = addTaps(decoders[0], { layers: range(provenance.blocks + 1), logits: true });
  // Programs that run an export give it only the documented inputs, and none for scoring tokens.
  model.graph!.output = model.graph!.output.filter(({ name }) => name !== "log_probs");
  prune(model.graph!);
  const names = new Map([...files].map(([name, path]) => [path, name]));
  for (const location of externalTensors(model).map(locationOf)) location.value = names.get(location.value)!;
  await writeWhole(join(folder, GRAPH_FILE), [toBinary(ModelProtoSchema, model)]);
}

async function holdsExportOf(folder: string, { provenance }: Checkpoint): Promise<boolean> {
  if (!existsSync(join(folder, GRAPH_FILE))) return false;
  const earlier = await openCheckpoint({ model: folder }).catch(() => undefined);
  return earlier?.provenance.fingerprint === provenance.fingerprint;
}

/** Writes a checkpoint's graph to a folder, beside the weights that it refers to. The folder can then be given as `model`. */
export async function exportCheckpoint(options: ExportOptions): Promise<ExportResult> {
  const { out, ...opening } = checkOptions(exportOptions, options);
  const checkpoint = await openCheckpoint(opening);
  const { name, fingerprint, blocks, hidden } = checkpoint.provenance;
  if (checkpoint.kind === "imported") {
    throw new UserError(`${opening.model}: this is ONNX already. Give it to "probe extract" as it is.`);
  }
  const folder = out ?? join("checkpoints", `${fileName(name)}-onnx`);

  // An export never replaces anything. It is written beside its folder, and takes that name only once it is whole.
  if ((await namesIn(folder)).length === 0) {
    const partial = `${resolve(folder)}.${process.pid}.partial`;
    try {
      await mkdir(dirname(partial), { recursive: true });
      await writeExport(checkpoint, partial);
      await rename(partial, resolve(folder));
    } catch (error) {
      await rm(partial, { recursive: true, force: true });
      throw explainFileError(error, folder);
    }
  } else if (!(await holdsExportOf(folder, checkpoint))) {
    throw new UserError(
      `${folder}: holds other files. Choose a new folder with ${option("out")}, or delete this one.`,
    );
  }
  return { folder, graph: join(folder, GRAPH_FILE), name, fingerprint, blocks, hidden };
}
