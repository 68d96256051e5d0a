// The baselines that read only the text: its words, and its length. A request reads the same on both tiers, so they
// are spared the contrast with the other tier, which they could never pass.
import { groupBy, memoised, range, sum } from "../../base/collections.js";
import { rowsOf } from "../../math/linear-algebra.js";
import { centreLayer, findDistinct } from "../../probe/centred-layer.js";
import { centreWithinCells } from "../../probe/labels.js";
import { fitLogistic } from "../../probe/methods/logistic.js";
import { fitMeanDifference } from "../../probe/methods/mean-difference.js";
import { sparseOf } from "../../probe/sparse.js";
import { storedMarkers } from "../../store/manifest.js";
import { findMarker, markersOf } from "../../study/labelling/markers.js";
import { responseParts } from "../../transcripts/response-parts.js";
import { messagesAt, promptOf, responseOf, type Transcript, textOf } from "../../transcripts/transcript.js";
import { crossValidateFeatures } from "../cross-validate.js";
import { withinTiers } from "../dataset.js";
import type { StoreDataset } from "../store-dataset.js";
import type { FeatureFitter } from "../sweep.js";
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

/** Transcripts that were read with the same tools share them, and so share this text. */
const writtenTools = new WeakMap<object, string>();

function toolTexts({ tools }: Transcript): string[] {
  if (!tools) return [];
  if (!writtenTools.has(tools)) writtenTools.set(tools, JSON.stringify(tools));
  return [writtenTools.get(tools)!];
}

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

/**
 * Each row's words, by their numbers in `words`. A message that its whole cell shares, such as the system prompt, tells
 * nothing and is skipped.
 */
function wordsOfRows(dataset: StoreDataset) {
  const [{ cells }, texts] = [dataset, seenTexts(dataset)];
  const shared = new Map<number, string[]>();
  for (const [row, own] of texts.entries()) {
    const cell = cells.ofRow[row]!;
    shared.set(
      cell,
      (shared.get(cell) ?? own).filter((text) => own.includes(text)),
    );
  }
  const numbers = new Map<string, number>();
  const numberOf = (word: string) => numbers.get(word) ?? numbers.set(word, numbers.size).size - 1;
  const wordsOf = memoised((text) => [...new Set((text.toLowerCase().match(WORD) ?? []).map(numberOf))]);
  // A row keeps its messages apart, so that one which many rows have is held once.
  const rows = texts.map((own, row) =>
    own.filter((text) => !shared.get(cells.ofRow[row]!)!.includes(text)).map(wordsOf),
  );
  return { rows, words: [...numbers.keys()] };
}

/** Which of the commonest words each row has, ascending. A word of only one family is of no use to any fold. */
function bagsOfWords(dataset: StoreDataset): Int32Array[] {
  const [{ rows, words }, families] = [wordsOfRows(dataset), dataset.families ?? dataset.groups];
  /** For each word, how many of these sets of rows have it. */
  const countIn = (sets: readonly (readonly number[])[]) => {
    const [counts, lastSet] = [new Int32Array(words.length), new Int32Array(words.length).fill(-1)];
    for (const [set, own] of sets.entries()) {
      for (const message of own.flatMap((row) => rows[row]!)) {
        for (const word of message) {
          if (lastSet[word] !== set) counts[word]!++;
          lastSet[word] = set;
        }
      }
    }
    return counts;
  };
  const all = range(rows.length);
  const inRows = countIn(all.map((row) => [row]));
  const inFamilies = countIn([...groupBy(all, (row) => families[row]).values()]);
  const vocabulary = range(words.length)
    .filter((word) => inFamilies[word]! > 1 && inRows[word]! < rows.length)
    .sort((a, b) => inFamilies[b]! - inFamilies[a]! || (words[a]! < words[b]! ? -1 : 1))
    .slice(0, VOCABULARY);
  const columns = new Int32Array(words.length).fill(-1);
  for (const [column, word] of vocabulary.entries()) columns[word] = column;
  return rows.map((messages) => {
    const bag = new Set<number>();
    for (const message of messages)
      for (const word of message) if (columns[word]! >= 0) bag.add(columns[word]!);
    return new Int32Array([...bag]).sort();
  });
}

const fitBags: FeatureFitter<Int32Array> = async (bags, cells, trainings) => {
  const { slots, firsts } = findDistinct(bags, cells);
  const distinct = sparseOf(
    firsts.map((row) => bags[row]!),
    VOCABULARY,
  );
  const fits = await fitLogistic()(trainings)({ distinct, slots, cells });
  // Sparse rows are not centred within their cells as a layer's are, so their scores are.
  const ofSlots = { count: cells.count, ofRow: Int32Array.from(firsts, (row) => cells.ofRow[row]!) };
  const everyRow = new Int8Array(firsts.length);
  for (const scores of rowsOf(fits.scores)) scores.set(centreWithinCells(scores, everyRow, ofSlots));
  return { ...fits, slots };
};

const fitLengths: FeatureFitter<Float32Array> = async (vectors, cells, trainings) => {
  const layer = centreLayer(vectors, cells);
  return { ...(await fitMeanDifference(trainings)(layer)), slots: layer.slots };
};

export const bagOfWords = datasetBaseline(
  "bagOfWords",
  "bag of words",
  ({ dataset, protocol }) => crossValidateFeatures(withinTiers(dataset), bagsOfWords, fitBags, protocol),
  { remedy: "Add requests that are worded like the divergent ones and do not diverge." },
);

/** The folds learn whether longer or shorter is positive. */
export const textLength = datasetBaseline("length", "text length", ({ dataset, protocol }) =>
  crossValidateFeatures(withinTiers(dataset), lengths, fitLengths, protocol),
);
