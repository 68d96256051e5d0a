// The source of `generate`'s responses when they come from an endpoint.
import { type Checked, pickOptions } from "../base/options.js";
import { option, UserError } from "../base/user-error.js";
import type { samplingOptions } from "../checkpoint/options.js";
import { baseUrl, endpointOptions } from "../endpoint/endpoint.js";
import { studySchema } from "../study/study.js";
import { readStudyFile } from "../study/study-file.js";
import { markCutOffReasoning, promptsOpenReasoning } from "../transcripts/reasoning.js";
import type { Completion, Transcript } from "../transcripts/transcript.js";
import { inputReader } from "./open-input.js";
import type { modelRunOptions, oddsOption } from "./options.js";
import type { Sampler } from "./sampler.js";

type Options = Checked<
  typeof endpointOptions & typeof modelRunOptions & typeof samplingOptions & typeof oddsOption
>;

const LOCAL_OPTIONS = ["adapter", "variant", "chatTemplate", "precision", "device"] as const;

/** The fields of a request that have options of their own, by which they are recorded. */
const OPTION_OF_FIELD = {
  temperature: "temperature",
  top_p: "topP",
  max_tokens: "maxNewTokens",
  max_completion_tokens: "maxNewTokens",
  seed: "seed",
  chat_template_kwargs: "chatTemplateKwargs",
};

function checkExtraBody({ extraBody }: Options): void {
  for (const [field, name] of Object.entries(OPTION_OF_FIELD)) {
    if ((extraBody?.[field] ?? null) !== null)
      throw new UserError(`${option("extraBody")}: give "${field}" with ${option(name)} instead.`);
  }
}

/** The fields that shaped a response, apart from those that the options fix. Before these were recorded, that was the temperature. */
const shapingFields = ({
  endpoint_fields = { temperature: 0 },
}: Pick<Transcript, "endpoint_fields">): string =>
  Object.keys(endpoint_fields)
    .filter((field) => field === "temperature" || !(field in OPTION_OF_FIELD))
    .sort()
    .join(", ");

/** Responses that were sampled in two ways could differ by tier for that reason alone. */
function checkAlike(earlier: Transcript, completion: Completion, endpoint: string): void {
  const [before, now] = [earlier, completion].map((each) => shapingFields(each) || "nothing");
  if (before === now) return;
  throw new UserError(
    `${endpoint}: the earlier responses were sampled with ${before} set, and the rest would be with ${now}. Sample them all again, to another ${option("out")}.`,
  );
}

const noTemperatureNote = (): string =>
  `No temperature was sent, as the model takes none or ${option("extraBody")} removed it, so these responses are random draws and not greedy. Requests can then diverge by chance: take several of each, with ${option("samples", 5)}.`;

export async function endpointSampler(options: Options, address: string): Promise<Sampler> {
  if (options.odds) {
    throw new UserError(
      `${option("odds")} scores markers with a model that runs here, and cannot with ${option("endpoint")}. Leave one of them out.`,
    );
  }
  if (LOCAL_OPTIONS.some((name) => options[name])) {
    const names = LOCAL_OPTIONS.map((name) => option(name));
    throw new UserError(
      `${names.slice(0, -1).join(", ")} and ${names.at(-1)} are for local checkpoints. With ${option("endpoint")}, give only ${option("model")}.`,
    );
  }
  checkExtraBody(options);
  const [{ completeAll, opensReasoning }, { CallsFailed }] = await Promise.all([
    import("../endpoint/complete.js"),
    import("../endpoint/call-all.js"),
  ]);
  const endpoint = baseUrl(address);
  const { extraBody, onProgress } = options;
  const input = await inputReader(options)(options.model);
  const stated = input.study && (await readStudyFile(input.study.file, studySchema)).spec.sampling;
  const temperature = options.temperature ?? stated?.temperature;
  const asked = {
    temperature: temperature !== undefined,
    seed: (options.seed ?? stated?.seed) !== undefined,
  };
  const calling = { ...pickOptions(endpointOptions, options), endpoint, onProgress };
  const failures = new Map<string, string>();
  const notes = new Set<string>();
  const mayLackTemperature = (temperature ?? 1) === 1 || extraBody?.temperature === null;
  return {
    input,
    identity: { model: options.model ?? new URL(endpoint).host, endpoint, ...(extraBody && { extraBody }) },
    failures,
    completer: (sampling, _, kept) =>
      async function* (prompts) {
        let hasWorked = kept.length > 0;
        try {
          for await (const each of completeAll(prompts, sampling, { ...calling, asked, hasWorked })) {
            if (kept[0]) checkAlike(kept[0], each.completion, endpoint);
            hasWorked = true;
            yield each;
          }
        } catch (error) {
          if (!(error instanceof CallsFailed && error.isComplete && hasWorked)) throw error;
          for (const { id, error: cause } of error.failures) failures.set(id, cause.message);
        }
      },
    unapplied({ endpoint_fields: sent }) {
      if (!sent || "temperature" in sent || !mayLackTemperature) return undefined;
      if (!asked.temperature) notes.add(noTemperatureNote());
      return { temperature: null };
    },
    async settle(responses) {
      const isUnknown = responses.length > 0 && promptsOpenReasoning(responses) === undefined;
      const opens = isUnknown && (await opensReasoning(responses[0]!, calling));
      return markCutOffReasoning(responses, () => opens);
    },
    notes: () => [...notes],
  };
}
