// Opens an input together with the checkpoint that is to run it.
import { basename, join, parse, resolve } from "node:path";
import { fileName, unzippedName } from "../base/files.js";
import { type Given, pickOptions, progressOptions } from "../base/options.js";
import { option, UserError } from "../base/user-error.js";
import { type Checkpoint, type CheckpointOptions, openCheckpoint } from "../checkpoint/open-checkpoint.js";
import { checkpointOptions, computeOptions } from "../checkpoint/options.js";
import { type Chat, responseForm, usesVariable } from "../checkpoint/text/chat.js";
import {
  type InputSource,
  inputName,
  isStoreInput,
  type ResolvedInput,
  resolveInput,
} from "../store/input.js";
import type { StudyOptions } from "../study/read-input.js";
import { type ImportOptions, importOptions } from "../transcripts/import/options.js";
import { checkPrompts } from "../transcripts/import/read-transcripts.js";
import { withFields } from "../transcripts/labels.js";
import type { templateOptions, turnOptions } from "../transcripts/reading-options.js";
import { markCutOffReasoning, withReasoningTags } from "../transcripts/reasoning.js";
import type { Transcript } from "../transcripts/transcript.js";
import { eachTurn } from "./turns.js";

const OPENING = { ...checkpointOptions, precision: computeOptions.precision, ...progressOptions };

type Input = Omit<ResolvedInput, "imported">;

type TemplateOptions = Given<typeof templateOptions>;

/** Reads an input. It is given the model's name, for studies whose prompts vary by model. */
type InputReader = (modelName?: string) => Promise<Input>;

export interface InputOptions
  extends ImportOptions,
    Omit<StudyOptions, "modelName">,
    TemplateOptions,
    Given<typeof turnOptions> {
  readonly input: InputSource;
}

/** Gives transcripts template variables. `over` wins over a transcript's own, and `under` yields to them. */
export function withKwargs(transcripts: Transcript[], over?: object, under?: object): Transcript[] {
  if (Object.keys({ ...over, ...under }).length === 0) return transcripts;
  return transcripts.map((each) =>
    withFields(each, { chat_template_kwargs: { ...under, ...each.chat_template_kwargs, ...over } }),
  );
}

/** `defaults` are a probe's. They yield to the options, and do not apply to a store, which keeps its own. */
export function inputReader(
  options: InputOptions,
  defaults: { readonly chatTemplateKwargs?: object; readonly reasoningTags?: readonly string[] } = {},
  read: (input: InputSource, options: ImportOptions & StudyOptions) => Promise<Input> = resolveInput,
): InputReader {
  const { input, samples, temperature, chatTemplateKwargs } = options;
  // A store's activations were placed by its own tags, but a model that reads it anew may be given others.
  const [storeTags, reasoningTags] = isStoreInput(input)
    ? [options.reasoningTags]
    : [undefined, options.reasoningTags ?? defaults.reasoningTags];
  const importing = { ...pickOptions(importOptions, options), reasoningTags };
  return async (modelName) => {
    const given = await read(input, { ...importing, samples, temperature, modelName });
    checkPrompts(given.transcripts, inputName(input));
    if (options.eachTurn && given.study) {
      throw new UserError(
        `${inputName(input)}: a study's transcripts have one turn. Leave out ${option("eachTurn")}.`,
      );
    }
    const inherited = given.store ? undefined : defaults.chatTemplateKwargs;
    const transcripts = withKwargs(
      withReasoningTags(given.transcripts, storeTags),
      chatTemplateKwargs,
      inherited,
    );
    return { ...given, transcripts: options.eachTurn ? eachTurn(transcripts) : transcripts };
  };
}

/** A transcript whose response is sampled here follows the template's own prompt, whether it reasons or not. */
export const asSampled = (chat: Chat, transcript: Transcript): Transcript =>
  responseForm(chat, transcript).hasEmptyBlock
    ? withFields(transcript, { thinking_enabled: true })
    : transcript;

/** Settles what only the chat template can say about an input. */
export function fitInput(input: Input, { chat, provenance }: Checkpoint, options: TemplateOptions): Input {
  const unused = Object.keys(options.chatTemplateKwargs ?? {}).find((name) => !usesVariable(chat, name));
  if (unused !== undefined) {
    throw new UserError(
      `${option("chatTemplateKwargs")}: the chat template of ${provenance.name} has no variable "${unused}". Correct it or leave it out.`,
    );
  }
  if (input.study) return { ...input, transcripts: input.transcripts.map((each) => asSampled(chat, each)) };
  if (input.store) return input;
  const opens = (transcript: Transcript) => responseForm(chat, transcript).opened !== undefined;
  return { ...input, transcripts: markCutOffReasoning(input.transcripts, opens) };
}

export async function openInput(
  read: InputReader,
  options: CheckpointOptions & TemplateOptions,
): Promise<Input & { readonly checkpoint: Checkpoint }> {
  const open = () => openCheckpoint(pickOptions(OPENING, options));
  // A fault in the input should not wait for a download, unless only the adapter knows the model's name.
  const early = options.model ? undefined : await open();
  const input = await read(options.model ?? early?.repository.location);
  const checkpoint = early ?? (await open());
  return { ...fitInput(input, checkpoint, options), checkpoint };
}

/** A path under `activations/`, named for the input and the model, and for `odds`. */
export function defaultOutput(input: InputSource, modelName: string, odds = false): string {
  const name = inputName(input);
  const stem = isStoreInput(input) ? basename(resolve(name)) : parse(unzippedName(name)).name;
  return join("activations", fileName(`${stem}-${modelName}${odds ? "-odds" : ""}`));
}
