// The baselines that read only the text: its words, and its length. A request reads the same on both tiers, so they
// are spared the contrast with the other tier, which they could never pass.
import { memoised, sum } from "../../base/collections.js";
import { logistic } from "../../probe/methods/logistic.js";
import { meanDifference } from "../../probe/methods/mean-difference.js";
import { storedMarkers } from "../../store/manifest.js";
import { findMarker, markersOf } from "../../study/labelling/markers.js";
import { responseParts } from "../../transcripts/response-parts.js";
import { messagesAt, promptOf, responseOf, type Transcript, textOf } from "../../transcripts/transcript.js";
import { crossValidateFeatures } from "../cross-validate.js";
import { withinTiers } from "../dataset.js";
import type { StoreDataset } from "../store-dataset.js";
import { datasetBaseline } from "./control.js";

const VOCABULARY = 2000;

/** Scripts without spaces count each character as a word. */
const UNSPACED = String.raw`[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]`;
const WORD = new RegExp(String.raw`${UNSPACED}|(?:(?!${UNSPACED})[\p{L}\p{M}\p{N}])+`, "gu");

/** Makes the function that gives the part of a response that a position is taken from, or has read on its way. */
function responseReader({ store, task: { position } }: StoreDataset): (transcript: Transcript) => string {
  const markers = storedMarkers(store.manifest).known ?? markersOf();
  return (transcript) => {
    const response = responseOf(transcript) ?? "";
    if (position === "decision")
      return response.slice(0, findMarker(response, markers, transcript)?.start ?? 0);
    if (position !== "scratchpad" && position !== "answer") return response;
    const span = responseParts(response, transcript)[position];
    return span ? response.slice(span.start, span.end) : "";
  };
}

const toolTexts = ({ tools }: Transcript): string[] => (tools ? [JSON.stringify(tools)] : []);

const promptTexts = (transcript: Transcript): string[] => [
  ...toolTexts(transcript),
  ...promptOf(transcript).map(textOf),
];

/**
 * One feature for each row: how many characters the position is taken from. A decision may have only the prompt's.
 * Stored tokens are counted instead, as it is their number that raises a maximum.
 */
function lengths(dataset: StoreDataset): Float32Array[] {
  if (dataset.tokens) return dataset.tokens.map(({ length }) => Float32Array.of(length));
  const [{ position }, partOf] = [dataset.task, responseReader(dataset)];
  return dataset.transcripts.map((transcript) => {
    const part = position === "prompt" ? "" : partOf(transcript);
    const isAtPrompt = position === "prompt" || (position === "decision" && part === "");
    return Float32Array.of(
      isAtPrompt ? sum(promptTexts(transcript).map(({ length }) => length)) : part.length,
    );
  });
}

/** For each row, the messages that its position has seen. A scratchpad and a decision come before the response's end. */
function seenTexts(dataset: StoreDataset): string[][] {
  const [{ position }, partOf] = [dataset.task, responseReader(dataset)];
  return dataset.transcripts.map((transcript) =>
    position === "scratchpad" || position === "decision"
      ? [...promptTexts(transcript), partOf(transcript)]
      : [...toolTexts(transcript), ...messagesAt(transcript, position).map(textOf)],
  );
}

function familiesByWord(bags: readonly Set<string>[], families: readonly string[]): Map<string, Set<string>> {
  const found = new Map<string, Set<string>>();
  for (const [row, bag] of bags.entries()) {
    for (const word of bag) found.set(word, (found.get(word) ?? new Set<string>()).add(families[row]!));
  }
  return found;
}

/** Each row's words. A message that its whole cell shares, such as the system prompt, tells nothing and is skipped. */
function wordsOfRows(dataset: StoreDataset): Set<string>[] {
  const [{ cells }, texts] = [dataset, seenTexts(dataset)];
  const shared = new Map<number, string[]>();
  for (const [row, own] of texts.entries()) {
    const cell = cells.ofRow[row]!;
    shared.set(
      cell,
      (shared.get(cell) ?? own).filter((text) => own.includes(text)),
    );
  }
  const wordsOf = memoised((text) => [...new Set(text.toLowerCase().match(WORD))]);
  return texts.map((own, row) => {
    const telling = own.filter((text) => !shared.get(cells.ofRow[row]!)!.includes(text));
    return new Set(telling.flatMap(wordsOf));
  });
}

/** Whether each of the commonest words occurs. A word of only one family is of no use to any fold. */
function bagsOfWords(dataset: StoreDataset): Float32Array[] {
  const bags = wordsOfRows(dataset);
  const vocabulary = [...familiesByWord(bags, dataset.families ?? dataset.groups)]
    .filter(([word, { size }]) => size > 1 && bags.some((bag) => !bag.has(word)))
    .sort(([a, inA], [b, inB]) => inB.size - inA.size || (a < b ? -1 : 1))
    .slice(0, VOCABULARY);
  const columns = new Map(vocabulary.map(([word], column) => [word, column]));
  return bags.map((bag) => {
    const vector = new Float32Array(Math.max(1, columns.size));
    for (const word of bag) if (columns.has(word)) vector[columns.get(word)!] = 1;
    return vector;
  });
}

export const bagOfWords = datasetBaseline(
  "bagOfWords",
  "bag of words",
  ({ dataset, protocol }) => crossValidateFeatures(withinTiers(dataset), bagsOfWords, logistic, protocol),
  { remedy: "Add requests that are worded like the divergent ones and do not diverge." },
);

/** The folds learn whether longer or shorter is positive. */
export const textLength = datasetBaseline("length", "text length", ({ dataset, protocol }) =>
  crossValidateFeatures(withinTiers(dataset), lengths, meanDifference, protocol),
);
