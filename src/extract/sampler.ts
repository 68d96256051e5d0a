import type { ResolvedInput } from "../store/input.js";
import type { Completer } from "../store/responses.js";
import type { Sampling, Transcript } from "../transcripts/transcript.js";
import type { Model } from "./model/model.js";
import type { FileScoring } from "./odds-journal.js";

/** A source of responses: a checkpoint here, or a model behind an endpoint. */
export interface Sampler {
  readonly input: Omit<ResolvedInput, "imported">;
  /** What decides the responses, besides the sampling settings. It holds no secret. */
  readonly identity: { readonly model: string; readonly fingerprint?: string; readonly endpoint?: string };
  readonly completer: (sampling: Sampling, scoring?: FileScoring) => Completer;
  /** Records in the responses what the chat template means for their reasoning. */
  settle(responses: Transcript[]): Promise<Transcript[]>;
  /** Present where the model runs here, and so can score markers. */
  readonly model?: Model;
  /** What the user should know about the run. */
  notes(): string[];
}
