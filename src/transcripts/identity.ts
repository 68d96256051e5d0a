// Ids and keys that depend on content alone, so that the same text is recognised in any file or store.

import { isDeepStrictEqual } from "node:util";
import { memoised } from "../base/collections.js";
import { fingerprint } from "../base/json.js";
import { extrasOf, messagesAt, settingOf, type Transcript } from "./transcript.js";

/** An id that depends on a request's text alone, and shows its first words: "tell-me-a-fact-3fa9c1d2e07b". */
export function requestId(text: string): string {
  const spaced = text.trim().replace(/\s+/g, " ").normalize();
  const words =
    spaced
      .slice(0, 40)
      .toLowerCase()
      .match(/[\p{L}\p{N}]+/gu) ?? [];
  return [...words.slice(0, 4), fingerprint(spaced).slice(0, 12)].join("-");
}

/**
 * Makes a function that identifies what a position reads. It hashes a shared system prompt only once. Stores and probes
 * hold these keys, so those of plain messages must never change.
 */
export function contentKeys(position: string): (transcript: Transcript) => string {
  const keyOf = memoised(fingerprint);
  return (transcript) =>
    fingerprint([
      ...messagesAt(transcript, position).map((message) => [
        message.role,
        keyOf(message.content),
        ...extrasOf(message),
      ]),
      ...settingOf(transcript),
    ]);
}

/** The value that all transcripts have in a field, if they agree. */
export function sharedField<Field extends string>(transcripts: readonly Transcript[], field: Field) {
  const value = transcripts[0]?.[field];
  return transcripts.every((each) => isDeepStrictEqual(each[field], value)) ? value : undefined;
}
