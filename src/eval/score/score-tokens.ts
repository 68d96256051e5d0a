// Scores every token of a transcript along a probe's direction.
import { sharedLength } from "../../base/collections.js";
import type { ProgressOptions } from "../../base/progress.js";
import type { Checkpoint } from "../../checkpoint/open-checkpoint.js";
import type { ComputeOptions } from "../../checkpoint/options.js";
import { encodeTranscript } from "../../checkpoint/text/chat.js";
import { Model } from "../../extract/model/model.js";
import { checkLength, planRead } from "../../extract/positions.js";
import { layersRead } from "../../probe/probe.js";
import { type Readout, readTokens } from "../../probe/readout.js";
import type { Markers } from "../../study/labelling/markers.js";
import type { Position } from "../../transcripts/transcript.js";
import { promptOf, type Transcript } from "../../transcripts/transcript.js";

/** A probe's readout, and where in a transcript it gives its score. */
export interface Projection extends Readout {
  readonly position: Position;
  /** What places `decision`, if not the default markers. */
  readonly markers?: Markers;
}

export interface ScoredTokens {
  readonly transcript: Transcript;
  /** The score at the projection's position. Undefined when the transcript lacks it. */
  readonly score?: number;
  /**
   * Each token's text, from the prompt's last message on, with the template's own tokens. The pieces join to the text that the
   * model saw. A character that takes several tokens goes to the last of them, and the others are empty.
   */
  readonly pieces: readonly string[];
  readonly scores: Float32Array;
  /** For an attention probe at `tokens`: each of the response's tokens' share of the attention. */
  readonly attention?: Float64Array | undefined;
  /** These two are indices into `pieces`. The piece before `promptLength` is the `prompt` position. */
  readonly promptLength: number;
  readonly responseStart: number;
}

function planTokens(checkpoint: Checkpoint, transcript: Transcript, { position, markers }: Projection) {
  const { tokens, promptLength, responseStart } = encodeTranscript(checkpoint.chat, transcript);
  checkLength(checkpoint, transcript, tokens.length);
  // The last message starts where the same prompt with another last message parts from this one.
  const prompt = promptOf(transcript);
  const other = prompt.with(-1, { ...prompt.at(-1)!, content: "\u00a4" });
  const fork = sharedLength(
    tokens,
    encodeTranscript(checkpoint.chat, { ...transcript, messages: other }).tokens,
  );
  const shown = { start: Math.min(fork, promptLength - 1), end: tokens.length, eachToken: true };
  const { spans } = planRead(checkpoint, transcript, [position], markers);
  return { id: transcript.id, transcript, tokens, promptLength, responseStart, spans: [shown, ...spans] };
}

/** Projects every token on a direction. */
export class TokenScorer {
  private readonly model: Model;

  constructor(
    checkpoint: Checkpoint,
    private readonly projection: Projection,
    options: Pick<ComputeOptions, "device" | "memory"> & ProgressOptions,
  ) {
    this.model = new Model(checkpoint, { layers: layersRead(projection) }, options);
  }

  /** Yields the transcripts in any order. A later call reuses the loaded model, and the prefix that it shares with this one. */
  async *score(transcripts: readonly Transcript[]): AsyncGenerator<ScoredTokens> {
    const { checkpoint } = this.model;
    const jobs = transcripts.map((transcript) => planTokens(checkpoint, transcript, this.projection));
    for await (const { sequence, means } of this.model.run(jobs, { task: "Scoring" })) {
      const [shown, atPosition] = means.map((values) => readTokens(this.projection, values));
      const { start } = sequence.spans[0]!;
      yield {
        transcript: sequence.transcript,
        score: atPosition?.score,
        pieces: checkpoint.chat.tokenizer.pieces(sequence.tokens.subarray(start)),
        scores: shown!.scores,
        attention: atPosition?.attention,
        promptLength: sequence.promptLength - start,
        responseStart: sequence.responseStart - start,
      };
    }
  }

  close(): Promise<void> {
    return this.model.close();
  }
}
