import type { ResolvedInput } from "../store/input.js";
import type { Completer } from "../store/responses.js";
import type { Sampling, Transcript } from "../transcripts/transcript.js";
import type { Model } from "./model/model.js";
import type { FileScoring } from "./odds-journal.js";

/** A source of responses: a checkpoint here, or a model behind an endpoint. */
export interface Sampler {
  readonly input: Omit<ResolvedInput, "imported">;
  /** What decides the responses, besides the sampling settings. It holds no secret. */
  readonly identity: {
    readonly model: string;
    readonly fingerprint?: string;
    readonly endpoint?: string;
    readonly extraBody?: object;
  };
  /** `kept` are the responses of earlier runs that these will stand beside. */
  readonly completer: (
    sampling: Sampling,
    scoring: FileScoring | undefined,
    kept: readonly Transcript[],
  ) => Completer;
  /** Why each prompt that the completer passed over has no response, by id. */
  readonly failures?: ReadonlyMap<string, string>;
  /** What a response's record of its generator says in the place of a setting that could not be applied. */
  unapplied?(response: Transcript): object | undefined;
  /** Records in the responses what the chat template means for their reasoning. */
  settle(responses: Transcript[]): Promise<Transcript[]>;
  /** Present where the model runs here, and so can score markers. */
  readonly model?: Model;
  /** What the user should know about the run. */
  notes(): string[];
}
