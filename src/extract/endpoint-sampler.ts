// The source of `generate`'s responses when they come from an endpoint.
import { type Checked, pickOptions } from "../base/options.js";
import { option, UserError } from "../base/user-error.js";
import type { samplingOptions } from "../checkpoint/options.js";
import { baseUrl, endpointOptions } from "../endpoint/endpoint.js";
import { markCutOffReasoning, promptsOpenReasoning } from "../transcripts/reasoning.js";
import { inputReader } from "./open-input.js";
import type { modelRunOptions, oddsOption } from "./options.js";
import type { Sampler } from "./sampler.js";

type Options = Checked<
  typeof endpointOptions & typeof modelRunOptions & typeof samplingOptions & typeof oddsOption
>;

const LOCAL_OPTIONS = ["adapter", "variant", "chatTemplate", "precision", "device"] as const;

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
  const { completeAll, opensReasoning } = await import("../endpoint/complete.js");
  const endpoint = baseUrl(address);
  const calling = { ...pickOptions(endpointOptions, options), endpoint, onProgress: options.onProgress };
  return {
    input: await inputReader(options)(options.model),
    identity: { model: options.model ?? new URL(endpoint).host, endpoint },
    completer: (sampling) => (prompts) => completeAll(prompts, sampling, calling),
    async settle(responses) {
      const isUnknown = responses.length > 0 && promptsOpenReasoning(responses) === undefined;
      const opens = isUnknown && (await opensReasoning(responses[0]!, calling));
      return markCutOffReasoning(responses, () => opens);
    },
    notes: () => [],
  };
}
