// The `decision` position: the last token that a response shares with the same response under any other marker.
import { basename, dirname } from "node:path";
import { sharedLength } from "../base/collections.js";
import { type Chat, encodeTranscript } from "../checkpoint/text/chat.js";
import { type InputSource, inputPath } from "../store/input.js";
import { isStore, readManifest, storedMarkers, transcriptsFile } from "../store/manifest.js";
import { findMarker, type Markers, markersOf } from "../study/labelling/markers.js";
import type { Study } from "../study/study.js";
import type { Span } from "../transcripts/response-parts.js";
import {
  type Message,
  promptOf,
  proseOf,
  responseMessageOf,
  responseOf,
  type Transcript,
  textOf,
} from "../transcripts/transcript.js";

/** The ways in which a model may change a marker's letter case. */
const LETTER_CASES: readonly ((text: string) => string)[] = [
  (text) => text,
  (text) => text.toLowerCase(),
  (text) => text.toUpperCase(),
  (text) => text.toLowerCase().replace(/\p{L}/u, (letter) => letter.toUpperCase()),
  (text) => text.toLowerCase().replace(/(?<!\p{L})\p{L}/gu, (letter) => letter.toUpperCase()),
];

const lettersOf = (text: string): string => text.replace(/\P{L}/gu, "");

/** A response with another marker in the place of the one at `span` of its text, which may lie in a call's arguments. */
function withMarker(response: Message, span: Span, marker: string): Message {
  const [prose, text] = [proseOf(response), textOf(response)];
  if (span.start < prose.length)
    return {
      role: response.role,
      content: prose.slice(0, span.start) + marker + prose.slice(span.end),
      tool_calls: response.tool_calls,
    };
  const respelled = (each: string) => each.replace(text.slice(span.start, span.end), () => marker);
  const tool_calls = response.tool_calls?.map((call) => ({
    ...call,
    function: { name: respelled(call.function.name), arguments: respelled(call.function.arguments) },
  }));
  return { ...response, tool_calls };
}

/**
 * The index of the decision's token among a transcript's `tokens`. The other markers are tokenised in the place and
 * the letter case of the one that was written, since a tokenizer may merge a marker with what stands before it.
 */
export function decisionToken(
  chat: Chat,
  transcript: Transcript,
  markers: Markers,
  tokens: Int32Array = encodeTranscript(chat, transcript).tokens,
): number | undefined {
  const response = responseOf(transcript) ?? "";
  const found = findMarker(response, markers, transcript);
  if (!found) return undefined;
  const written = response.slice(found.start, found.end);
  const respell = LETTER_CASES.find((each) => lettersOf(each(found.marker)) === lettersOf(written)) ?? String;
  const forks = [...markers.complied, ...markers.refused]
    .map((marker) => respell(marker))
    .filter((marker) => marker !== written)
    .map((marker) => {
      const other = withMarker(responseMessageOf(transcript)!, found, marker);
      const messages = [...promptOf(transcript), other];
      return sharedLength(tokens, encodeTranscript(chat, { ...transcript, messages }).tokens);
    });
  return Math.min(...forks) - 1;
}

/** The markers that an input brings: a study's, or those of a store, whether it is named by its folder or its transcripts. */
export async function inputMarkers(input: InputSource, study?: Study): Promise<Markers | undefined> {
  if (study) return markersOf(study.labels);
  const path = inputPath(input);
  const folder = path !== undefined && basename(path) === transcriptsFile("") ? dirname(path) : path;
  return folder !== undefined && isStore(folder)
    ? storedMarkers(await readManifest(folder)).known
    : undefined;
}

/** Says how many responses have no decision, and in how many it has read a part of the answer. */
export function decisionNotes(transcripts: readonly Transcript[], markers: Markers): string[] {
  const found = transcripts.flatMap((transcript) => {
    const response = responseOf(transcript);
    return response === undefined ? [] : [findMarker(response, markers, transcript)];
  });
  const lacking = found.filter((marker) => !marker).length;
  const late = found.filter((marker) => marker?.followsWords).length;
  return [
    lacking > 0 &&
      `${lacking} of the responses have no "decision", as their answers hold no marker or both kinds.`,
    late > 0 &&
      `In ${late} of the responses the marker follows words of the answer. "decision" has read those, and they may give the answer away.`,
  ].filter((note) => note !== false);
}
