// Scores every token of a transcript along a probe's direction.
import { mean, sharedLength } from "../base/collections.js";
import type { ProgressOptions } from "../base/progress.js";
import type { Checkpoint } from "../checkpoint/open-checkpoint.js";
import type { ComputeOptions } from "../checkpoint/options.js";
import { encodeTranscript } from "../checkpoint/text/chat.js";
import { dot, rowsOf, withRows } from "../math/linear-algebra.js";
import type { Markers } from "../study/labelling/markers.js";
import type { Position } from "../transcripts/transcript.js";
import { promptOf, type Transcript } from "../transcripts/transcript.js";
import { Model } from "./model/model.js";
import { checkLength, planRead } from "./positions.js";

/** score = direction · x + bias, where x is a token's residual at `layer`. */
export interface Projection {
  readonly layer: number;
  readonly position: Position;
  /** What places `decision`, if not the default markers. */
  readonly markers?: Markers;
  readonly direction: readonly number[];
  readonly bias: number;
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
    this.model = new Model(checkpoint, { layers: [projection.layer] }, options);
  }

  /** Yields the transcripts in any order. A later call reuses the loaded model, and the prefix that it shares with this one. */
  async *score(transcripts: readonly Transcript[]): AsyncGenerator<ScoredTokens> {
    const { direction, bias } = this.projection;
    const { checkpoint } = this.model;
    const jobs = transcripts.map((transcript) => planTokens(checkpoint, transcript, this.projection));
    for await (const { sequence, means } of this.model.run(jobs, { task: "Scoring" })) {
      const [shown, atPosition] = means.map((values) =>
        rowsOf(withRows(values, values.length / direction.length)).map((vector) => dot(direction, vector)),
      );
      const { start } = sequence.spans[0]!;
      yield {
        transcript: sequence.transcript,
        score: atPosition && mean(atPosition) + bias,
        pieces: checkpoint.chat.tokenizer.pieces(sequence.tokens.subarray(start)),
        scores: Float32Array.from(shown!, (score) => score + bias),
        promptLength: sequence.promptLength - start,
        responseStart: sequence.responseStart - start,
      };
    }
  }

  close(): Promise<void> {
    return this.model.close();
  }
}
