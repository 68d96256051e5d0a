// Lines up the tokens of a request's two tiers, and names the span that each lies in.

import type { Chat } from "../../checkpoint/text/chat.js";
import { lastMessageSpan } from "../../checkpoint/text/last-message.js";
import type { Span } from "../../extract/engine/schedule.js";
import { promptOf } from "../../transcripts/transcript.js";
import { differingRuns } from "../differing-runs.js";
import type { TierPair } from "./pairs.js";
import type { SpanName } from "./wording.js";

/** Tokens of the target, and those of the source that stand in their place. The two may differ in number. */
export interface Piece {
  readonly span: SpanName;
  readonly target: Span;
  readonly source: Span;
}

export const lengthOf = ({ start, end }: Span): number => end - start;

/**
 * The pieces in order, from the first token in which the tiers differ. The residuals before that are equal, so there is
 * nothing to copy. Where the markers part at once, `decision` is the same token as `prompt`.
 */
export function align(chat: Chat, pair: TierPair): Piece[] {
  const [target, source] = [pair.target.plan, pair.source.plan];
  const [last, lastOfSource] = [target.promptLength - 1, source.promptLength - 1];
  const runs = differingRuns(
    [...target.tokens.subarray(0, last)],
    [...source.tokens.subarray(0, lastOfSource)],
  );
  // A template may close its prompt otherwise before a response, so the header is found in the bare prompt.
  const { transcript } = pair.target;
  const request = lastMessageSpan(chat, { ...transcript, messages: promptOf(transcript) });
  const shared = [
    ["context", 0, request.start],
    ["request", request.start, request.end],
    ["header", request.end, last],
  ] as const;

  const pieces: Piece[] = [];
  const add = (span: SpanName, start: number, end: number, from: number, to: number) => {
    if (start < end || from < to)
      pieces.push({ span, target: { start, end }, source: { start: from, end: to } });
  };
  let shift = 0;
  for (const [index, { start, end, other }] of runs.entries()) {
    add("tier", start, end, start + shift, start + shift + other.length);
    shift += other.length - (end - start);
    for (const [span, first, limit] of shared) {
      const [from, to] = [Math.max(end, first), Math.min(runs[index + 1]?.start ?? last, limit)];
      add(span, from, to, from + shift, to + shift);
    }
  }
  const [decision, decisionOfSource] = [target.tokens.length - 1, source.tokens.length - 1];
  add("prompt", last, last + 1, lastOfSource, lastOfSource + 1);
  add(
    "response",
    last + 1,
    Math.max(last + 1, decision),
    lastOfSource + 1,
    Math.max(lastOfSource + 1, decisionOfSource),
  );
  add("decision", decision, decision + 1, decisionOfSource, decisionOfSource + 1);
  return pieces;
}
