// Samples responses into a file, from a checkpoint or an endpoint, or scores its prompts. It reads no activations.

import { statSync } from "node:fs";
import { rm } from "node:fs/promises";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { type Checked, checkOptions, type Given, pickOptions } from "../base/options.js";
import { option, UserError } from "../base/user-error.js";
import { samplingOptions } from "../checkpoint/options.js";
import { endpointOptions } from "../endpoint/endpoint.js";
import { type Lock, lockFile } from "../store/lock.js";
import { studyRules } from "../store/manifest.js";
import { checkOutputs, transcriptsOutput } from "../store/outputs.js";
import { ResponseJournal } from "../store/responses.js";
import { EarlierTranscripts, pruneOption, pruneRemedy } from "../store/retired.js";
import { rulesOf, underRules } from "../study/labelling/apply-rules.js";
import { choiceFields, markersOf } from "../study/labelling/markers.js";
import { withAdditions } from "../transcripts/additions.js";
import { readTranscripts } from "../transcripts/import/read-transcripts.js";
import { isScored, massNotes } from "../transcripts/odds.js";
import { checkReasoningTags } from "../transcripts/reasoning.js";
import { isFailed, promptOf, responseOf, type Sampling, type Transcript } from "../transcripts/transcript.js";
import { writeTranscripts } from "../transcripts/write.js";
import { chatNotes } from "./chat-notes.js";
import { checkNoChoice, choiceFor } from "./choice.js";
import { endpointSampler } from "./endpoint-sampler.js";
import { Model } from "./model/model.js";
import { FileScoring } from "./odds-journal.js";
import { asSampled, defaultOutput, inputReader, openInput } from "./open-input.js";
import { modelRunOptions, oddsOption } from "./options.js";
import { promptsOf, promptsToScore, renamedFieldNotes } from "./prompts.js";
import { localCompleter, samplingFor } from "./sample-responses.js";
import type { Sampler } from "./sampler.js";

const generateOptions = {
  ...endpointOptions,
  ...modelRunOptions,
  ...samplingOptions,
  ...oddsOption,
  ...choiceFields,
  ...pruneOption,
  /** A JSONL file. By default, one under `activations/` named for the input and the model. */
  out: z.string().optional(),
};

export type GenerateOptions = Given<typeof generateOptions>;

type Options = Checked<typeof generateOptions>;

export interface GenerateResult {
  readonly file: string;
  readonly model: string;
  readonly transcripts: number;
  /** How many of the responses this run sampled. An earlier run gave the rest. */
  readonly sampled: number;
  readonly cutOff: number;
  /** The transcripts that have no response, as their calls to the endpoint were filtered or failed. Another run tries them again. */
  readonly failures: readonly { readonly id: string; readonly error: string }[];
  /** Null with `odds`. The temperature is null where an endpoint was sent none. */
  readonly sampling: (Omit<Sampling, "temperature"> & { readonly temperature: number | null }) | null;
  /** How many log-odds this run computed. */
  readonly scored: number;
  readonly notes: readonly string[];
}

async function localSampler(options: Options): Promise<Sampler> {
  const { device, memory, onProgress } = options;
  const { checkpoint, ...input } = await openInput(
    inputReader({ ...options, ...(options.odds && { samples: 1 }) }),
    options,
  );
  const { name, fingerprint } = checkpoint.provenance;
  const model = new Model(checkpoint, { logits: true }, { device, memory, onProgress });
  return {
    input,
    model,
    identity: { model: name, fingerprint },
    completer: (sampling, scoring) => localCompleter(model, sampling, { scoring }),
    settle: async (responses) => responses.map((each) => asSampled(checkpoint.chat, each)),
    notes: () => [...model.notes, ...chatNotes(checkpoint, input.transcripts)],
  };
}

/** What the output file holds already. It is continued only if this model wrote all of it, with these settings. */
async function earlierResponses(
  file: string,
  isOwn: (earlier: Transcript) => boolean,
): Promise<EarlierTranscripts> {
  const output = transcriptsOutput(file, (each) =>
    (responseOf(each) !== undefined || isScored(each) || isFailed(each)) && isOwn(each)
      ? undefined
      : `holds transcript "${each.id}" from another model, prompt or sampling`,
  );
  await checkOutputs([output]);
  const stored = statSync(file, { throwIfNoEntry: false })?.size ? await readTranscripts(file) : [];
  return EarlierTranscripts.read(stored, file.replace(/jsonl$/i, "retired.jsonl"));
}

/** The earlier transcripts that the prompts no longer have. Only a study's edited requests may go without `prune`. */
function lostResponses(
  file: string,
  earlier: EarlierTranscripts,
  prompts: readonly Transcript[],
  { isStudy, prune }: { isStudy: boolean; prune: boolean },
): Transcript[] {
  const kept = new Set(prompts.map((prompt) => earlier.find(prompt)));
  const lost = earlier.stored.filter((each) => !kept.has(each));
  const refused = prune ? undefined : isStudy ? earlier.unexplained(lost, prompts) : lost[0];
  if (!refused) return lost;
  throw new UserError(
    `${file}: holds transcript "${refused.id}" from another model, prompt or sampling. Choose another name. ${pruneRemedy()}`,
  );
}

/** Where a file's log-odds are kept until it is written. */
const oddsFolder = (file: string): string => `${file}.odds.partial`;

/** The output file, which this run alone may write. */
interface Destination {
  readonly file: string;
  readonly lock: Lock;
}

/** What a file is to hold, and what it holds already. */
async function openOutput(
  { file, lock }: Destination,
  options: Options,
  { input, identity, unapplied }: Sampler,
  prompts: readonly Transcript[],
  settings: object,
) {
  const generator = { ...identity, ...settings };
  const generatorOf = (transcript: Transcript) => ({ ...generator, ...unapplied?.(transcript) });
  const isOwn = (transcript: Transcript) => isDeepStrictEqual(transcript.generator, generatorOf(transcript));
  const earlier = await earlierResponses(file, isOwn);
  const lost = lostResponses(file, earlier, prompts, { isStudy: !!input.study, prune: !!options.prune });
  return {
    generator,
    generatorOf,
    notes: earlier.notes(lost),
    copyOf(prompt: Transcript): Transcript | undefined {
      const copy = earlier.find(prompt);
      return copy && isOwn(copy) && !isFailed(copy) ? copy : undefined;
    },
    async write(transcripts: readonly Transcript[]): Promise<void> {
      lock.check();
      await earlier.retire(lost);
      await writeTranscripts(file, transcripts);
      await rm(oddsFolder(file), { recursive: true, force: true });
    },
  };
}

type Written = Omit<GenerateResult, "file" | "model">;

async function scorePrompts(to: Destination, options: Options, sampler: Sampler): Promise<Written> {
  const choice = choiceFor(options, sampler.input);
  const prompts = promptsToScore(sampler.input);
  const { generator, ...output } = await openOutput(to, options, sampler, prompts.transcripts, {
    odds: true,
  });
  const continued = prompts.transcripts.map((prompt) =>
    withAdditions({ ...prompt, generator }, output.copyOf(prompt) ?? prompt),
  );
  const scoring = new FileScoring(sampler.model!, oddsFolder(to.file), () => choice);
  const [transcripts, { scored }] = [await scoring.complete(continued), scoring];
  await output.write(transcripts);
  const notes = [...prompts.notes, ...output.notes, ...massNotes(transcripts)];
  return {
    transcripts: transcripts.length,
    sampled: 0,
    cutOff: 0,
    failures: [],
    sampling: null,
    scored,
    notes,
  };
}

async function sampleResponses(to: Destination, options: Options, sampler: Sampler): Promise<Written> {
  const { input, identity, model } = sampler;
  const sampling = samplingFor(options, input);
  const prompts = promptsOf(input, options.samples);
  const { generator, generatorOf, ...output } = await openOutput(to, options, sampler, prompts, sampling);
  const finished = new Map<string, Transcript>();
  for (const prompt of prompts) {
    const copy = output.copyOf(prompt);
    if (!copy) continue;
    const messages = [...prompt.messages, copy.messages.at(-1)!];
    finished.set(prompt.id, withAdditions({ ...prompt, messages }, copy));
  }

  const rules = input.study?.labels ?? (input.store && studyRules(input.store));
  const scoring =
    model && new FileScoring(model, oddsFolder(to.file), (each) => markersOf(rulesOf(each) ?? rules));
  const journal = new ResponseJournal(`${to.file}.partial`, generator);
  await journal.read();
  const missing = prompts.filter(({ id }) => !finished.has(id));
  const noted = () => missing.flatMap((prompt) => journal.find(prompt) ?? []);
  const kept = [...finished.values(), ...noted()];
  await journal.sample(missing, sampler.completer(sampling, scoring, kept));
  for (const each of noted()) finished.set(each.id, { ...each, generator: generatorOf(each) });
  const answered = prompts.filter(({ id }) => finished.has(id));
  const failures = prompts.flatMap(({ id }) =>
    finished.has(id) ? [] : { id, error: sampler.failures!.get(id)! },
  );

  // Every response is labelled anew, so that a file never mixes the labels of two sets of rules.
  const responses = answered.map(({ id }) => finished.get(id)!);
  checkReasoningTags(responses, identity.model, true);
  const settled = missing.length > 0 ? await sampler.settle(responses) : responses;
  const labelled = settled.map((each, row) => underRules(each, rulesOf(answered[row]!) ?? rules ?? {}));
  const transcripts = scoring ? await scoring.complete(labelled) : labelled;
  const byId = new Map(transcripts.map((each) => [each.id, each]));
  const failed = (prompt: Transcript) => ({
    ...prompt,
    messages: promptOf(prompt),
    generator,
    endpoint_error: sampler.failures!.get(prompt.id),
  });
  await output.write(prompts.map((prompt) => byId.get(prompt.id) ?? failed(prompt)));
  await journal.clear(prompts);
  return {
    transcripts: prompts.length,
    sampled: answered.length - kept.length,
    failures,
    cutOff: transcripts.filter(({ finish }) => finish === "length").length,
    sampling: { ...sampling, ...(responses[0] && sampler.unapplied?.(responses[0])) },
    scored: scoring?.scored ?? 0,
    notes: [...renamedFieldNotes(input), ...output.notes],
  };
}

function checkMode(options: Options): void {
  const [given] =
    Object.entries(pickOptions(samplingOptions, options)).find(([, value]) => value !== undefined) ?? [];
  if (!options.odds) checkNoChoice(options);
  else if (given) throw new UserError(`${option("odds")} samples nothing. Leave out ${option(given)}.`);
}

/**
 * Samples responses, from a checkpoint or an endpoint, and labels them by rules. With `odds` it scores the markers after
 * each prompt instead. Any responses in the input are left aside. Run again, it computes only what is missing.
 */
export async function generate(given: GenerateOptions): Promise<GenerateResult> {
  const options = checkOptions(generateOptions, given);
  const { out, endpoint } = options;
  if (out !== undefined && !/\.jsonl$/i.test(out))
    throw new UserError(`${out}: give ${option("out")} a .jsonl file.`);
  checkMode(options);
  const unused = endpoint === undefined && (["timeout", "extraBody"] as const).find((name) => options[name]);
  if (unused)
    throw new UserError(
      `${option(unused)} is for an endpoint. Leave it out, or add ${option("endpoint", "URL")}.`,
    );
  const sampler = await (endpoint === undefined ? localSampler(options) : endpointSampler(options, endpoint));
  const file = out ?? `${defaultOutput(options.input, sampler.identity.model, options.odds)}.jsonl`;
  let lock: Lock | undefined;
  try {
    lock = await lockFile(file);
    const written = await (options.odds ? scorePrompts : sampleResponses)({ file, lock }, options, sampler);
    const notes = [...sampler.input.notes, ...written.notes, ...sampler.notes()];
    return { file, model: sampler.identity.model, ...written, notes };
  } finally {
    lock?.release();
    await sampler.model?.close();
  }
}
