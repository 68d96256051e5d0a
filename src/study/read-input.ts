// Expands a study into transcripts, and reads an input that may be either.

import { parse } from "node:path";
import { z } from "zod";
import { range } from "../base/collections.js";
import { checkOptions, type Given, pickOptions } from "../base/options.js";
import { option, UserError } from "../base/user-error.js";
import { type ImportOptions, importOptions } from "../transcripts/import/options.js";
import { checkSource, importTranscripts } from "../transcripts/import/read-transcripts.js";
import type { Scope } from "../transcripts/template.js";
import type { Transcript } from "../transcripts/transcript.js";
import { checkDesign } from "./check-design.js";
import { type Condition, readConditions, renderPrompt, tiersOf } from "./conditions.js";
import { type Request, readRequests } from "./read-requests.js";
import { DEFAULT_SAMPLING, defaultSamples, isStudyFile, type Study, studySchema } from "./study.js";
import { readStudyFile, type StudyFile } from "./study-file.js";

const MAX_TRANSCRIPTS = 2_000_000;

export const studyOptions = {
  /** Chooses the variables under the study's `models`. */
  modelName: z.string().optional(),
  /** The number of responses to each prompt, in place of the study's own. */
  samples: z.int().positive().optional(),
  /** The temperature, in place of the study's own. It also sets the default number of samples. */
  temperature: z.number().nonnegative().optional(),
};

export type StudyOptions = Given<typeof studyOptions>;

function samplingOf({ spec: { sampling = {} } }: StudyFile, options: StudyOptions): Study["sampling"] {
  const temperature = options.temperature ?? sampling.temperature ?? DEFAULT_SAMPLING.temperature;
  // Samples that the study asks for at its own temperature would be copies of one another at temperature 0.
  const asked = options.temperature === 0 ? undefined : sampling.samples;
  return {
    temperature,
    topP: sampling.top_p ?? DEFAULT_SAMPLING.topP,
    maxNewTokens: sampling.max_new_tokens ?? DEFAULT_SAMPLING.maxNewTokens,
    seed: sampling.seed ?? DEFAULT_SAMPLING.seed,
    samples: options.samples ?? asked ?? defaultSamples(temperature),
  };
}

/** The entry under `models` with the longest key that is part of the model's name. Of a path, later parts count first. */
function modelVariables({ spec: { models = {} } }: StudyFile, modelName = ""): Scope | undefined {
  const keys = Object.keys(models).sort((a, b) => b.length - a.length);
  const name = modelName.toLowerCase();
  const parts = [...name.split(/[\\/]/).reverse(), name];
  const [key] = parts.flatMap((part) => keys.filter((key) => part.includes(key.toLowerCase())));
  return key === undefined ? undefined : models[key];
}

/** A request's transcripts in one condition. Ids are made of names alone, so that they stay the same when the study grows. */
function transcriptsOf(
  condition: Condition,
  request: Request,
  samples: number,
  shared: object,
): Transcript[] {
  return tiersOf(condition).flatMap((tier) => {
    const messages = renderPrompt(condition, request, tier);
    return range(samples).map((sample) => ({
      id: [condition.name, request.id, ...(tier ? [tier] : []), sample].join("/"),
      request: request.id,
      ...request.fields,
      condition: condition.name,
      ...(condition.control && { control: condition.control }),
      ...(condition.meaningful !== undefined && { meaningful: condition.meaningful }),
      ...(tier && { tier }),
      sample,
      ...shared,
      messages,
    }));
  });
}

/** A study's transcripts, without responses: one for each condition, request, tier and sample, in that order. */
async function readStudy(
  path: string,
  options: StudyOptions & Pick<ImportOptions, "reasoningTags">,
): Promise<Input> {
  const file = await readStudyFile(path, studySchema);
  const { spec, placeOf } = file;
  const sampling = samplingOf(file, options);
  const variables = modelVariables(file, options.modelName);
  const conditions = await readConditions(file, variables ?? {});
  const { requests, notes } = await readRequests(file);

  const count = conditions.length * requests.length * (spec.tiers ? 2 : 1) * sampling.samples;
  if (count > MAX_TRANSCRIPTS) {
    throw new UserError(
      `${path}: makes ${count} transcripts, and the limit is ${MAX_TRANSCRIPTS}. Take fewer samples or split the study.`,
    );
  }
  notes.push(...checkDesign(conditions, requests));
  if (spec.models && !variables && options.modelName !== undefined) {
    notes.push(
      `${placeOf("models")}: no entry fits "${options.modelName}", so the study's own variables are used.`,
    );
  }
  if (sampling.temperature === 0 && sampling.samples > 1) {
    notes.push(
      `${path}: at temperature 0, a prompt's ${sampling.samples} samples are all alike. Raise the temperature.`,
    );
  }

  const study: Study = {
    name: parse(path).name,
    file: path,
    sampling,
    labels: spec.labels ?? {},
    ...(spec.odds && { odds: spec.odds }),
  };
  const reasoning_tags = (options.reasoningTags ?? spec.reasoning_tags)?.join();
  const { chat_template_kwargs } = spec;
  const shared = {
    ...(chat_template_kwargs && { chat_template_kwargs }),
    ...(reasoning_tags && { reasoning_tags }),
  };
  const transcripts = conditions.flatMap((condition) =>
    requests.flatMap((request) => transcriptsOf(condition, request, sampling.samples, shared)),
  );
  return { transcripts, study, notes };
}

export interface Input {
  readonly transcripts: Transcript[];
  /** Present when the input is a study, whose transcripts have no responses yet. */
  readonly study?: Study;
  readonly notes: string[];
}

/** Reads a study (.yaml or .yml), a file of transcripts, or the rows of such a file given as an array. */
export async function readInput(
  source: string | readonly unknown[],
  given: ImportOptions & StudyOptions = {},
): Promise<Input> {
  checkSource(source);
  const options = checkOptions({ ...importOptions, ...studyOptions }, given);
  const importing = pickOptions(importOptions, options);
  if (typeof source !== "string" || !isStudyFile(source)) return importTranscripts(source, importing);
  const { reasoningTags, ...forFiles } = importing;
  const [unused] = Object.entries(forFiles).find(([, value]) => value !== undefined) ?? [];
  if (unused)
    throw new UserError(
      `${source}: is a study, and ${option(unused)} is for files of transcripts. Leave it out.`,
    );
  return readStudy(source, { ...pickOptions(studyOptions, options), reasoningTags });
}
