// The `decision` position: the last token that a response shares with the same response under any other marker.
import { basename, dirname } from "node:path";
import { sharedLength } from "../base/collections.js";
import { type Chat, type Encoded, encodeTranscript } from "../checkpoint/text/chat.js";
import { type InputSource, inputPath } from "../store/input.js";
import { isStore, readManifest, storedMarkers, transcriptsFile } from "../store/manifest.js";
import { findMarker, type Markers, markersOf } from "../study/labelling/markers.js";
import type { Study } from "../study/study.js";
import {
  type Message,
  promptOf,
  proseOf,
  responseMessageOf,
  responseOf,
  type Transcript,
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

/** A response with another marker in the place of the one that its calls hold. */
function withArguments(response: Message, written: string, marker: string): Message {
  let isFirst = true;
  const respelled = (each: string) => {
    if (!isFirst || !each.includes(written)) return each;
    isFirst = false;
    return each.replace(written, () => marker);
  };
  const tool_calls = response.tool_calls?.map((call) => ({
    ...call,
    function: { name: respelled(call.function.name), arguments: respelled(call.function.arguments) },
  }));
  return { ...response, tool_calls };
}

/** A character that joins no token beside it. */
const LONE = "\u{10FFFF}";

/** A response's marker as it was written, all of the markers in its letter case, and how to put one in its place. */
export function markersInPlace(chat: Chat, transcript: Transcript, markers: Markers) {
  const text = responseOf(transcript) ?? "";
  const found = findMarker(text, markers, transcript);
  if (!found) return undefined;
  const [response, written] = [responseMessageOf(transcript)!, text.slice(found.start, found.end)];
  const respell = LETTER_CASES.find((each) => lettersOf(each(found.marker)) === lettersOf(written)) ?? String;
  const spell = (marker: string) => (marker === found.marker ? written : respell(marker));
  const encode = (other: Message) =>
    encodeTranscript(chat, { ...transcript, messages: [...promptOf(transcript), other] });

  /** The transcript's tokens up to the end of a marker. */
  const encodeUpTo = (marker: string): Encoded => {
    if (found.start < proseOf(response).length)
      return encode({ role: response.role, content: text.slice(0, found.start) + marker });
    // The template spells a call whole, so what it writes after the marker is cut off again.
    const [own, other] = [marker, LONE].map((each) => encode(withArguments(response, written, each)));
    const after = sharedLength(own!.tokens.toReversed(), other!.tokens.toReversed());
    return { ...own!, tokens: own!.tokens.subarray(0, own!.tokens.length - after) };
  };
  const spelled = { complied: markers.complied.map(spell), refused: markers.refused.map(spell) };
  return { written, markers: spelled, encodeUpTo };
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
  const place = markersInPlace(chat, transcript, markers);
  if (!place) return undefined;
  const forks = [...place.markers.complied, ...place.markers.refused]
    .filter((marker) => marker !== place.written)
    .map((marker) => sharedLength(tokens, place.encodeUpTo(marker).tokens));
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
