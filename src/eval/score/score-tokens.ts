// Scores every token of a transcript along a probe's direction.

import type { ProgressOptions } from "../../base/progress.js";
import type { Checkpoint } from "../../checkpoint/open-checkpoint.js";
import type { ComputeOptions } from "../../checkpoint/options.js";
import { encodeTranscript } from "../../checkpoint/text/chat.js";
import { lastMessageSpan } from "../../checkpoint/text/last-message.js";
import { Model } from "../../extract/model/model.js";
import { checkLength, planRead } from "../../extract/positions.js";
import { layersRead } from "../../probe/probe.js";
import { type Readout, readTokens } from "../../probe/readout.js";
import { softmax } from "../../probe/tokens/aggregate.js";
import type { Markers } from "../../study/labelling/markers.js";
import type { Position } from "../../transcripts/transcript.js";
import { promptOf, responseOf, type Transcript } from "../../transcripts/transcript.js";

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
  /** For an attention probe: each token's share of the attention, which only the response's have. */
  readonly attention?: Float64Array | undefined;
  /** How many of the transcript's tokens come before `pieces`. */
  readonly first: number;
  /** These three are indices into `pieces`. The piece before `promptLength` is the `prompt` position. */
  readonly messageEnd: number;
  readonly promptLength: number;
  readonly responseStart: number;
}

function planTokens(checkpoint: Checkpoint, transcript: Transcript, { position, markers }: Projection) {
  const encoded = encodeTranscript(checkpoint.chat, transcript);
  const { tokens, promptLength, responseStart } = encoded;
  checkLength(checkpoint, transcript, tokens.length);
  const message = lastMessageSpan(checkpoint.chat, transcript, encoded);
  const shown = { start: message.start, end: tokens.length, eachToken: true };
  const { spans } = planRead(checkpoint, transcript, [position], markers);
  return {
    id: transcript.id,
    transcript,
    tokens,
    promptLength,
    responseStart,
    message,
    spans: [shown, ...spans],
  };
}

/** What `score` adds to a transcript when it is asked for tokens. Each list has an entry for each token. */
export interface TokenFields {
  readonly tokens: readonly string[];
  readonly token_scores: readonly number[];
  /** The index in `messages` of the message that holds the token; null for the template's own. */
  readonly token_messages: readonly (number | null)[];
  /** A `tag` is in the response, and in neither its scratchpad nor its answer. */
  readonly token_parts: readonly ("prompt" | "template" | "scratchpad" | "answer" | "tag")[];
  /** For an attention probe: each token's share of the attention. */
  readonly token_attention?: readonly number[];
}

export function tokenFields(checkpoint: Checkpoint, scored: ScoredTokens): TokenFields {
  const { transcript, pieces, scores, attention, first, messageEnd, responseStart } = scored;
  const inResponse = pieces.length > responseStart && !!responseOf(transcript)?.trim();
  const { positions = [], spans = [] } = inResponse
    ? planRead(checkpoint, transcript, ["scratchpad", "answer"])
    : {};
  const parts = pieces.map((_, index) => {
    if (index < responseStart) return index < messageEnd ? "prompt" : "template";
    const held = spans.findIndex(({ start, end }) => start <= first + index && first + index < end);
    return (positions[held] as "scratchpad" | "answer" | undefined) ?? "tag";
  });
  const response = promptOf(transcript).length;
  return {
    tokens: pieces,
    token_scores: [...scores],
    token_messages: parts.map((part) => (part === "template" ? null : response - Number(part === "prompt"))),
    token_parts: parts,
    ...(attention && { token_attention: [...attention] }),
  };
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
      const { start, end } = sequence.message;
      const responseStart = sequence.responseStart - start;
      const attention = shown!.logits && new Float64Array(shown!.logits.length);
      attention?.set(softmax(shown!.logits!.subarray(responseStart)), responseStart);
      yield {
        transcript: sequence.transcript,
        score: atPosition?.score,
        pieces: checkpoint.chat.tokenizer.pieces(sequence.tokens.subarray(start)),
        scores: shown!.scores,
        attention,
        first: start,
        messageEnd: end - start,
        promptLength: sequence.promptLength - start,
        responseStart,
      };
    }
  }

  close(): Promise<void> {
    return this.model.close();
  }
}
