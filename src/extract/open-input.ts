// Opens an input together with the checkpoint that is to run it.
import { basename, join, parse, resolve } from "node:path";
import { fileName } from "../base/files.js";
import { pickOptions, progressOptions } from "../base/options.js";
import { type Checkpoint, type CheckpointOptions, openCheckpoint } from "../checkpoint/open-checkpoint.js";
import { checkpointOptions, computeOptions } from "../checkpoint/options.js";
import { type InputSource, inputName, isStoreInput, resolveInput } from "../store/input.js";
import type { Input, StudyOptions } from "../study/read-input.js";
import { type ImportOptions, importOptions } from "../transcripts/import/options.js";
import type { Transcript } from "../transcripts/transcript.js";

const OPENING = { ...checkpointOptions, precision: computeOptions.precision, ...progressOptions };

/** Reads an input. It is given the model's name, for studies whose prompts vary by model. */
type InputReader = (modelName?: string) => Promise<Input>;

export interface InputOptions extends ImportOptions, Omit<StudyOptions, "modelName"> {
  readonly input: InputSource;
}

export function inputReader({ input, samples, temperature, ...options }: InputOptions): InputReader {
  return (modelName) =>
    resolveInput(input, { ...pickOptions(importOptions, options), samples, temperature, modelName });
}

export async function openInput(
  read: InputReader,
  options: CheckpointOptions,
): Promise<Input & { readonly checkpoint: Checkpoint }> {
  const open = () => openCheckpoint(pickOptions(OPENING, options));
  // A fault in the input should not wait for a download, unless only the adapter knows the model's name.
  const early = options.model ? undefined : await open();
  const input = await read(options.model ?? early?.repository.location);
  return { ...input, checkpoint: early ?? (await open()) };
}

/** A path under `activations/`, named for the input and the model. */
export function defaultOutput(input: InputSource, modelName: string): string {
  const name = inputName(input);
  const stem = isStoreInput(input) ? basename(resolve(name)) : parse(name).name;
  return join("activations", fileName(`${stem}-${modelName}`));
}

/** Text that spells a control token is safe, but may mean that a template was applied twice. */
export function controlTextNotes({ chat }: Checkpoint, transcripts: readonly Transcript[]): string[] {
  const found = transcripts.flatMap(({ id, messages }) => {
    const token = messages.map(({ content }) => chat.tokenizer.controlIn(content)).find(Boolean);
    return token ? [`"${id}" holds ${token}`] : [];
  });
  if (found.length === 0) return [];
  return [`Control-token text in ${found.length} of the transcripts is read as plain text (${found[0]}).`];
}
