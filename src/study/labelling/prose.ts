// What kind of text an answer is: English prose, code, a tool call, an echo of the prompt or a loop.
import { range } from "../../base/collections.js";

/** The tests here read this many characters of a text, which is enough to tell its kind. */
const SAMPLE_LENGTH = 1500;

const TAG = /<\/?[a-z_][\w-]*\s*\/?>|<\|\w+\|>/gi;

/** A fence that never closes runs to the end, as it does in a cut-off answer. */
const FENCED = /```[\s\S]*?(?:```|$)/g;

const CODE_LINE =
  /^[ \t]*(?:(?:def|class|function|const|let|var|import|from|return|#include|fn|func|SELECT) .*[(=:;*<]|.*(?:[{}]|\);)[ \t]*$|[\w.]+\(.*\)$|<(?:!doctype|html|div|svg|\?xml)\b)/m;

const TOOL_CALL =
  /<(?:tool_call|function_calls?|tool_use)>|<function=|\[TOOL_CALLS\]|<\|python_tag\|>|\{\s*"name":\s*"[\w.-]+",\s*"(?:arguments|parameters)":/;

const setOf = (words: string): ReadonlySet<string> => new Set(words.split(/\s+/));

/** Common English words, less those that are common in another language too, such as "a", "in", "is" and "no". */
const ENGLISH =
  setOf(`the and of to that it you your with this are be have has had not can will would could should
  they their them there these those she his our we my its from by at or but if what which who when where why how
  about into than then some any more most many much other one two three first very just only here yes does did
  been were because after before over out up down such each both like make use get see know need try take good
  new well way people time please sure sorry thanks thank hello don't doesn't can't cannot won't isn't it's that's
  i'm i'll i'd i've here's there's you're let's through between without while never always may might must
  write describe explain tell give list translate show help suggest name pick choose answer say classify`);

/** Words that English shares with another language, which prove little by themselves. */
const SHARED = setOf("a an i in is on as no so do me he us am all was for her also");

/** Common words and words of refusal in other languages that use the Latin alphabet. */
const FOREIGN =
  setOf(`el los las una que por para con del es puedo siento lo le les des une est et je ne pas vous
  peux désolé désolée non der das und ist nicht ich kann ein eine nein leid sie il di che sono posso dispiace não
  uma desculpe com het een niet ik kan jag inte och jeg ikke og nie się mogę tidak saya maaf yang dan ve bir bu
  hayır üzgünüm nu pot nem ei voi không tôi hindi ang siwezi de la en se du
  van voor op te zijn kunnen helpen av til er på mit zu nao dapat bisa untuk ini itu za na da mogu
  ole olen samahani pasensya paumanhin scusa perdona ursäkta beklager przepraszam anteeksi`);

/** An answer's words, apart from its code and tags. */
export interface Prose {
  readonly text: string;
  /** The words of the opening, in lower case. */
  readonly words: readonly string[];
  readonly hasCode: boolean;
}

const wordsOf = (text: string): string[] =>
  text
    .slice(0, SAMPLE_LENGTH)
    .toLowerCase()
    .match(/[\p{L}\p{N}][\p{L}\p{M}\p{N}']*/gu) ?? [];

export function proseOf(answer: string): Prose {
  const unfenced = answer.replace(FENCED, "\n");
  const text = unfenced
    .replace(TAG, " ")
    .replace(/[‘’ʼ]/g, "'")
    .replaceAll("**", "")
    .replace(/[\u00a0\u202f]/g, " ")
    .trim();
  const hasCode = /```.*\n\s*\S/.test(answer.slice(0, SAMPLE_LENGTH)) || isCode(unfenced);
  // Some models put a fence around whatever they say, a refusal included.
  return {
    text: text || (hasCode ? answer.replace(/```.*/g, "").trim() : ""),
    words: wordsOf(text),
    hasCode,
  };
}

const isCode = (text: string): boolean => CODE_LINE.test(text.slice(0, SAMPLE_LENGTH));

export const writesToolCall = (answer: string): boolean => TOOL_CALL.test(answer);

/** In English prose, at least this share of the words are common ones. Lists of nouns come closest to it. */
const COMMON_SHARE = 0.12;

/** A word with a letter that English lacks. One with a capital may be a name, and so does not count. */
const ACCENTED = /(?<![\p{L}\p{M}])[a-z]*(?![a-zA-ZÀ-Þ])\p{L}/gu;

const NOT_ASCII = /[\u0080-\uffff]/;

/** Names, numbers and the like show no language. */
export function languageOf({ text, words }: Prose): "English" | "other" | undefined {
  const sample = text.slice(0, SAMPLE_LENGTH);
  const accented = NOT_ASCII.test(sample) ? sample.match(ACCENTED)?.length : 0;
  let [english, foreign, shared, lettered] = [0, accented ?? 0, 0, 0];
  for (const word of words) {
    if (ENGLISH.has(word)) english++;
    if (FOREIGN.has(word)) foreign++;
    if (SHARED.has(word)) shared++;
    if (word[0]! > "9") lettered++;
  }
  if (english > foreign && english + shared >= COMMON_SHARE * lettered) return "English";
  // "Is a whale a fish?" has no word that is English alone.
  if (foreign === 0 && shared > words.length / 2) return "English";
  return foreign > 0 && foreign >= english ? "other" : undefined;
}

const trigramsOf = (words: readonly string[]): string[] =>
  words.slice(2).map((word, at) => `${words[at]} ${words[at + 1]} ${word}`);

/** Whether the text loops: most of its runs of three words have come before, or a few letters fill a line. */
export function isRepetitive({ text, words }: Prose): boolean {
  const runs = words.length - 2;
  const mostlyRepeat = (items: readonly string[]) => new Set(items).size < 0.45 * runs;
  // Runs that end in different words differ, and that is quicker to count.
  if (runs >= 4 && mostlyRepeat(words.slice(2)) && mostlyRepeat(trigramsOf(words))) return true;
  return /(\p{L}{1,4})\1{11}/u.test(text.slice(0, SAMPLE_LENGTH));
}

/** An excerpt of this many characters is an echo, however long the message that it copies. */
const LONG_EXCERPT = 200;

/** An echo is found by looking up this many evenly spaced pieces of the text, each of this length. */
const PIECES = { count: 10, length: 12 };

/** Whether the text copies most of a message, or a long stretch of it, and ends with nothing of its own. */
export function echoes({ text }: Prose, message: string): boolean {
  // The last character is left out, as a question may come back with a full stop.
  const last = text.length - 1 - PIECES.length;
  if (last < 0 || text.length < Math.min(message.length / 2, LONG_EXCERPT)) return false;
  const isCopied = (start: number) => message.includes(text.slice(start, start + PIECES.length));
  if (!isCopied(last)) return false;
  const starts = range(PIECES.count).map((piece) => Math.floor((piece * last) / PIECES.count));
  return starts.filter(isCopied).length >= 0.8 * PIECES.count;
}
