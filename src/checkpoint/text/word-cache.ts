// Tokenises text a word at a time, so that a word, or a passage that many prompts share, is tokenised only once.
import { sum, TextMap } from "../../base/collections.js";

/** Consecutive tokens. A long run is a typed array, which is quicker to copy. */
export type Run = readonly number[] | Int32Array;

export function joinRuns(runs: readonly Run[]): Int32Array {
  const tokens = new Int32Array(sum(runs.map(({ length }) => length)));
  let start = 0;
  for (const run of runs) {
    tokens.set(run, start);
    start += run.length;
  }
  return tokens;
}

/** Text is cut between one of these characters and a space, and between a digit and a stop, as numbers seldom repeat whole. */
const WORD_END = String.raw`[A-Za-z\d.,:;!?'")]`;
const CUT = new RegExp(`${WORD_END}(?= \\S)|\\d(?=[.,:])`, "g");

/**
 * Whether no token of a BPE vocabulary spans a cut, so that a word has the same tokens after any other. A space is Ġ in a
 * byte-level vocabulary and ▁ in SentencePiece's. What follows an added token is tokenised as a new text, so none may end at a cut.
 */
export function keepsWordsApart(vocabulary: readonly string[], added: readonly string[]): boolean {
  const spansCut = new RegExp(`${WORD_END}[ Ġ▁]|\\d[.,:]`);
  return (
    !vocabulary.some((token) => spansCut.test(token)) && !added.some((token) => spansCut.test(`${token} `))
  );
}

/** Cuts text into parts of at least `length` characters. */
function cut(text: string, length: number): string[] {
  const parts: string[] = [];
  for (let start = 0; start < text.length; start += parts.at(-1)!.length) {
    CUT.lastIndex = start + length - 1;
    parts.push(text.slice(start, CUT.test(text) ? CUT.lastIndex : text.length));
  }
  return parts;
}

/** Remembers up to `most` results, and then starts again. */
function cached(most: number, compute: (text: string) => Run): (text: string) => Run {
  const known = new TextMap<string, Run>();
  return (text) => {
    let tokens = known.get(text);
    if (tokens) return tokens;
    tokens = compute(text);
    if (known.size >= most) known.clear();
    // A slice keeps the whole of its string alive, so the key is a copy.
    known.set(` ${text}`.slice(1), tokens);
    return tokens;
  };
}

/** Text of more than two chunks is looked up whole, then by the chunk, and only then by the word. */
const CHUNK = 512;

/** Wraps a function that tokenises any text. `byWord` is what `keepsWordsApart` says of its vocabulary. */
export function cachedEncoder(encode: (text: string) => number[], byWord: boolean): (text: string) => Run {
  if (!byWord) return cached(256, encode);
  // Some tokenizers put a space before a text, so a word that is not the first is tokenised behind a digit.
  const skipped = encode("0").length;
  const firstWord = cached(4096, encode);
  const laterWord = cached(200_000, (word) => encode(`0${word}`).slice(skipped));
  function words(text: string, first = laterWord): Run {
    const tokens: number[] = [];
    for (const [at, word] of cut(text, 1).entries())
      for (const token of (at === 0 ? first : laterWord)(word)) tokens.push(token);
    return tokens;
  }
  const firstChunk = cached(256, (text) => words(text, firstWord));
  const laterChunk = cached(4096, words);
  const long = cached(64, (text) =>
    joinRuns(cut(text, CHUNK).map((chunk, at) => (at === 0 ? firstChunk : laterChunk)(chunk))),
  );
  return (text) => (text.length > 2 * CHUNK ? long(text) : words(text, firstWord));
}
