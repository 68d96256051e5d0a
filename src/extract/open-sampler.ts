import { UserError } from "../base/user-error.js";
import type { CheckpointOptions } from "../checkpoint/open-checkpoint.js";
import type { ComputeOptions } from "../checkpoint/options.js";
import type { EndpointOptions } from "../endpoint/endpoint.js";
import type { Input } from "../study/read-input.js";
import { DEFAULT_SAMPLING } from "../study/study.js";
import type { Sampling } from "../transcripts/transcript.js";
import { completeLocally } from "./complete-locally.js";
import { LazyEngine } from "./lazy-engine.js";
import { controlTextNotes, type InputOptions, openInput, readSource } from "./open-input.js";
import type { Completer } from "./responses.js";

export interface SamplerOptions
  extends InputOptions,
    CheckpointOptions,
    ComputeOptions,
    Partial<EndpointOptions>,
    Partial<Sampling> {}

/** A source of responses: a checkpoint here, or a model behind an endpoint. */
export interface Sampler {
  readonly source: Input;
  readonly sampling: Sampling;
  /** What decides the responses, besides the sampling. It holds no secret. */
  readonly identity: {
    readonly model: string;
    readonly fingerprint?: string;

    readonly endpoint?: string;
  };
  readonly complete: Completer;
  /** Ends the session, and returns what the user should know about the run. */
  close(): Promise<string[]>;
}

/** The options win over the study, and the study over the defaults. */
export function samplingFor(options: Partial<Sampling>, { study }: Input): Sampling {
  const setting = (name: keyof Sampling) => options[name] ?? (study?.sampling ?? DEFAULT_SAMPLING)[name];
  return {
    temperature: setting("temperature"),
    topP: setting("topP"),
    maxNewTokens: setting("maxNewTokens"),
    seed: setting("seed"),
  };
}

async function localSampler(options: SamplerOptions): Promise<Sampler> {
  const { checkpoint, source } = await openInput(options);
  const { name, fingerprint } = checkpoint.provenance;
  const sampling = samplingFor(options, source);
  const engine = new LazyEngine(checkpoint, { logits: true }, options);
  return {
    source,
    sampling,
    identity: { model: name, fingerprint },
    complete: (transcripts, drafts) =>
      completeLocally(engine, transcripts, sampling, { drafts, onProgress: options.onProgress }),
    async close() {
      await engine.release();
      return [...engine.notes, ...controlTextNotes(checkpoint, source.transcripts)];
    },
  };
}

async function remoteSampler(options: SamplerOptions, address: string): Promise<Sampler> {
  if (options.adapter || options.variant || options.chatTemplate || options.precision || options.device) {
    throw new UserError(
      "--adapter, --variant, --chat-template, --precision and --device are for local checkpoints. With --endpoint, give only --model.",
    );
  }
  const [{ baseUrl }, { completeAll }] = await Promise.all([
    import("../endpoint/endpoint.js"),
    import("../endpoint/complete.js"),
  ]);
  const endpoint = baseUrl(address);
  const source = await readSource(options, options.model);
  const sampling = samplingFor(options, source);
  return {
    source,
    sampling,
    identity: { model: options.model ?? new URL(endpoint).host, endpoint },
    complete: (transcripts) => completeAll(transcripts, sampling, { ...options, endpoint }),
    close: async () => [],
  };
}

export const openSampler = (options: SamplerOptions): Promise<Sampler> =>
  options.endpoint === undefined ? localSampler(options) : remoteSampler(options, options.endpoint);
