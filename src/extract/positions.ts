// Finds the tokens that each position of a transcript stands for.
import { range } from "../base/collections.js";
import { option, UserError } from "../base/user-error.js";
import type { Checkpoint } from "../checkpoint/open-checkpoint.js";
import { type Encoded, encodeTranscript } from "../checkpoint/text/chat.js";
import { type Markers, markersOf } from "../study/labelling/markers.js";
import { responseParts } from "../transcripts/response-parts.js";
import type { Position } from "../transcripts/transcript.js";
import { responseOf, type Transcript } from "../transcripts/transcript.js";
import { decisionToken } from "./decision.js";
import type { ReadSpan, Span } from "./engine/schedule.js";
import type { Job } from "./model/job.js";

/** A transcript's tokens, with a span for each of its positions. */
export interface ReadJob extends Job {
  readonly transcript: Transcript;
  readonly positions: readonly Position[];
}

/** The wanted layers in ascending order, or all of them. Throws for one that the checkpoint lacks. */
export function chosenLayers(
  { provenance: { name, blocks } }: Checkpoint,
  wanted?: readonly number[],
): number[] {
  const all = range(blocks + 1);
  const unknown = wanted?.find((layer) => !all.includes(layer));
  if (unknown !== undefined) {
    throw new UserError(`${option("layers")}: ${name} has no layer ${unknown}. Choose from 0 to ${blocks}.`);
  }
  return all.filter((layer) => wanted?.includes(layer) ?? true);
}

/** Throws for a transcript that would not fit in the model's context. */
export function checkLength(
  { context }: Checkpoint,
  { id }: Transcript,
  tokens: number,
  newTokens = 0,
): void {
  if (tokens + newTokens <= context) return;
  const [size, remedy] = newTokens
    ? [`${tokens} tokens and up to ${newTokens} new ones`, "Shorten it, or sample fewer new tokens."]
    : [`${tokens} tokens`, "Shorten it or leave it out."];
  throw new UserError(`Transcript "${id}": has ${size}, and the model takes at most ${context}. ${remedy}`);
}

/** The tokens of the scratchpad and of the answer, for a response that has a scratchpad. */
function partSpans(
  { chat }: Checkpoint,
  transcript: Transcript,
  { tokens, responseStart, opening }: Encoded,
): Partial<Record<Position, Span>> {
  const pieces = chat.tokenizer.pieces(tokens.subarray(responseStart));
  const starts = [opening.length];
  for (const piece of pieces) starts.push(starts.at(-1)! + piece.length);
  const tokensOf = (part?: Span): Span | undefined =>
    part && {
      // An empty piece is an early byte of the character that follows it.
      start:
        responseStart + pieces.findIndex((piece, index) => starts[index]! + (piece.length || 1) > part.start),
      end: responseStart + starts.findIndex((start) => start >= part.end),
    };
  const { scratchpad, answer } = responseParts(opening + pieces.join(""), transcript);
  return { scratchpad: tokensOf(scratchpad), answer: tokensOf(answer) };
}

/**
 * `wanted` defaults to every position that the transcript has, but for `tokens`; `decision` counts only if `markers` are given.
 * A position that is asked for is left out only where the model itself wrote nothing there; any other empty span is an error.
 */
export function planRead(
  checkpoint: Checkpoint,
  transcript: Transcript,
  wanted?: readonly Position[],
  markers?: Markers,
): ReadJob {
  const encoded = encodeTranscript(checkpoint.chat, transcript);
  const { tokens, promptLength, responseStart } = encoded;
  const response = responseOf(transcript);
  const spans: Partial<Record<Position, ReadSpan>> = {
    prompt: { start: promptLength - 1, end: promptLength },
  };

  if (response?.trim() && responseStart < tokens.length) {
    spans.response = { start: responseStart, end: tokens.length };
    if (wanted) spans.tokens = { ...spans.response, eachToken: true };
    spans.final = { start: tokens.length - 1, end: tokens.length };
    if (responseParts(response, transcript).scratchpad)
      Object.assign(spans, partSpans(checkpoint, transcript, encoded));
    else if (wanted) spans.answer = spans.response;
    if (wanted ? wanted.includes("decision") : markers) {
      const token = decisionToken(checkpoint.chat, transcript, markers ?? markersOf(), tokens);
      if (token !== undefined) spans.decision = { start: token, end: token + 1 };
    }
  } else if (response === undefined || transcript.finish === undefined) {
    const needsResponse = wanted ? wanted.some((position) => position !== "prompt") : response !== undefined;
    if (needsResponse) {
      throw new UserError(
        `Transcript "${transcript.id}": ${response === undefined ? "has no response" : "its response is empty"}, so there are no tokens to read there. Leave it out, or use ${option("positions", "prompt")}.`,
      );
    }
  }

  const positions = (wanted ?? (Object.keys(spans) as Position[])).filter((position) => spans[position]);
  const chosen = positions.map((position) => spans[position]!);
  // Later tokens cannot change earlier activations.
  const length = Math.max(promptLength, ...chosen.map(({ end }) => end));
  checkLength(checkpoint, transcript, length);
  return {
    id: transcript.id,
    transcript,
    tokens: tokens.subarray(0, length),
    promptLength,
    positions,
    spans: chosen,
  };
}
