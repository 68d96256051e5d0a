import { existsSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { UserError } from "../base/user-error.js";
import { labelByRules } from "../study/labelling/rules.js";
import { readTranscripts } from "../transcripts/import/read-transcripts.js";
import { promptOf, responseOf, type Sampling, type Transcript } from "../transcripts/transcript.js";
import { writeTranscripts } from "../transcripts/write.js";
import { defaultOutput } from "./open-input.js";
import { openSampler, type SamplerOptions } from "./open-sampler.js";
import { promptsOf } from "./prompts.js";
import { Responses } from "./responses.js";

/** Any responses in the input are left aside. */
export interface GenerateOptions extends SamplerOptions {
  /** A JSONL file. By default, one under `activations/` named for the input and the model. */
  readonly out?: string;
}

export interface GenerateResult {
  readonly file: string;
  readonly model: string;
  readonly transcripts: number;
  /** How many of them this run sampled. An earlier run gave the rest. */
  readonly sampled: number;
  readonly cutOff: number;
  readonly sampling: Sampling;
  readonly notes: readonly string[];
}

/** What the output file holds already. It is continued only if this run would have written all of it. */
async function earlierResponses(file: string, prompts: readonly Transcript[], generator: object) {
  const byId = new Map(prompts.map((prompt) => [prompt.id, prompt]));
  const earlier = existsSync(file) ? await readTranscripts(file) : [];
  const foreign = earlier.find(
    (each) =>
      responseOf(each) === undefined ||
      !isDeepStrictEqual([each.generator, promptOf(each)], [generator, byId.get(each.id)?.messages]),
  );
  if (!foreign) return new Map(earlier.map((transcript) => [transcript.id, transcript]));
  throw new UserError(
    `${file}: holds transcript "${foreign.id}" from another model, prompt or sampling. Choose another file with --out, or delete this one.`,
  );
}

/** Samples responses, from a checkpoint or an endpoint, and labels them by rules. Run again, it samples only what is missing. */
export async function generate(options: GenerateOptions): Promise<GenerateResult> {
  const { input, samples } = options;
  if (options.out && !/\.jsonl$/i.test(options.out))
    throw new UserError(`${options.out}: give --out a .jsonl file.`);
  const { source, sampling, identity, complete, close } = await openSampler(options);
  const { study } = source;
  const prompts = promptsOf(source, samples);
  const file = options.out ?? `${defaultOutput(input, identity.model)}.jsonl`;
  const generator = { ...identity, ...sampling };
  const earlier = await earlierResponses(file, prompts, generator);

  const responses = new Responses(`${file}.partial`, generator);
  const notes = [...source.notes];
  await responses.refresh();
  const sampled = await responses
    .fill(
      prompts.filter(({ id }) => !earlier.has(id)),
      complete,
    )
    .finally(async () => notes.push(...(await close())));

  const transcripts = prompts.map(
    (prompt) =>
      earlier.get(prompt.id) ?? labelByRules({ ...responses.find(prompt)!, generator }, study?.labels),
  );
  await writeTranscripts(file, transcripts);
  await responses.clear(prompts);
  return {
    file,
    model: identity.model,
    transcripts: transcripts.length,
    sampled,
    cutOff: transcripts.filter(({ finish }) => finish === "length").length,
    sampling,
    notes,
  };
}
