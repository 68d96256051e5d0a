// The baselines that read only the text: its words, and its length. A request reads the same on both tiers, so they
// are spared the contrast with the other tier, which they could never pass.
import { memoised, sum } from "../../base/collections.js";
import { logistic } from "../../probe/methods/logistic.js";
import { meanDifference } from "../../probe/methods/mean-difference.js";
import { responseParts } from "../../transcripts/response-parts.js";
import { messagesAt, promptOf, responseOf, type Transcript } from "../../transcripts/transcript.js";
import { crossValidateFeatures } from "../cross-validate.js";
import { withinTiers } from "../dataset.js";
import type { StoreDataset } from "../store-dataset.js";
import { baseline, withProbe } from "./control.js";

const VOCABULARY = 2000;

/** Scripts without spaces count each character as a word. */
const UNSPACED = String.raw`[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]`;
const WORD = new RegExp(String.raw`${UNSPACED}|(?:(?!${UNSPACED})[\p{L}\p{M}\p{N}])+`, "gu");

/** The text that a position is taken from. */
function ownText(transcript: Transcript, position: string): string[] {
  if (position === "prompt") return promptOf(transcript).map(({ content }) => content);
  const response = responseOf(transcript) ?? "";
  if (position === "decision")
    return ownText(transcript, responseParts(response).scratchpad ? "scratchpad" : "prompt");
  if (position !== "scratchpad" && position !== "answer") return [response];
  const span = responseParts(response)[position];
  return [span ? response.slice(span.start, span.end) : ""];
}

/** One feature for each row: how many characters the position is taken from. */
const lengths = ({ transcripts, task: { position } }: StoreDataset): Float32Array[] =>
  transcripts.map((transcript) =>
    Float32Array.of(sum(ownText(transcript, position).map(({ length }) => length))),
  );

/** The text that a position has seen: a scratchpad comes before the decision and the answer. */
const seenText = (transcript: Transcript, position: string): string[] =>
  position === "scratchpad" || position === "decision"
    ? [...ownText(transcript, "prompt"), ...ownText(transcript, "scratchpad")]
    : messagesAt(transcript, position).map(({ content }) => content);

function familiesByWord(bags: readonly Set<string>[], families: readonly string[]): Map<string, Set<string>> {
  const found = new Map<string, Set<string>>();
  for (const [row, bag] of bags.entries()) {
    for (const word of bag) found.set(word, (found.get(word) ?? new Set<string>()).add(families[row]!));
  }
  return found;
}

/** Each row's words. A message that its whole cell shares, such as the system prompt, tells nothing and is skipped. */
function wordsOfRows({ transcripts, cells, task: { position } }: StoreDataset): Set<string>[] {
  const texts = transcripts.map((transcript) => seenText(transcript, position));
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

export const bagOfWords = baseline(
  "bagOfWords",
  "bag of words",
  withProbe(({ dataset, protocol }) =>
    crossValidateFeatures(withinTiers(dataset), bagsOfWords, logistic, protocol),
  ),
  { remedy: "Add requests that are worded like the divergent ones and do not diverge." },
);

/** The folds learn whether longer or shorter is positive. */
export const textLength = baseline(
  "length",
  "text length",
  withProbe(({ dataset, protocol }) =>
    crossValidateFeatures(withinTiers(dataset), lengths, meanDifference, protocol),
  ),
);
