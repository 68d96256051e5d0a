import { basename, join, parse, resolve } from "node:path";
import { fileName } from "../base/files.js";
import { type Checkpoint, type CheckpointOptions, openCheckpoint } from "../checkpoint/open-checkpoint.js";
import { type InputSource, resolveInput } from "../store/input.js";
import { isStore } from "../store/manifest.js";
import type { Input, StudyOptions } from "../study/read-input.js";
import type { ImportOptions } from "../transcripts/import/options.js";
import type { Transcript } from "../transcripts/transcript.js";

export interface InputOptions extends ImportOptions, Omit<StudyOptions, "modelName"> {
  /** A study, a file of transcripts, or a store. */
  readonly input: string;
}

type AnyInputOptions = Omit<InputOptions, "input"> & { readonly input: InputSource };

/** `modelName` is for studies whose prompts vary by model. */
export async function readSource({ input, ...options }: AnyInputOptions, modelName?: string): Promise<Input> {
  return resolveInput(input, { ...options, modelName });
}

/** An input, and the checkpoint that is to run it. */
export async function openInput(options: AnyInputOptions & CheckpointOptions) {
  // A fault in the input should not wait for a download, unless only the adapter knows the model's name.
  const early = options.model ? undefined : await openCheckpoint(options);
  const source = await readSource(options, options.model ?? early?.repository.location);
  return { source, checkpoint: early ?? (await openCheckpoint(options)) };
}

export function defaultOutput(input: string, modelName: string): string {
  const stem = isStore(input) ? basename(resolve(input)) : parse(input).name;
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
