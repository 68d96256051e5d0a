// Hides the tier where a response repeats it. Both tiers' words go from every response, so what is left tells nothing.
import escapeRegExp from "escape-string-regexp";
import { withoutTierTag } from "../../transcripts/tiers.js";
import { TIERS } from "../../transcripts/transcript.js";
import { type Difference, HIDDEN, placesOf, Tokens } from "./differences.js";

/** Words that name a tier in any study, where they stand beside a word such as "tier". */
const USUAL_WORDS = ["free", "paid", "paying", "non-paying", "unpaid"];

/** After a tier's word, these make it a tier: "free user". */
const HOLDERS = "tier|user|customer|subscriber|conversation";

/** These do so only when they are the user's: "your free plan", but not "make a free account". */
const PLANS = "plan|account|subscription|version|membership|status|level|mode";

/** Words that say nothing of a tier, though two wordings may differ in them. */
const FILLERS = new Set(
  `a an the i we you it this that my our your its am is are be been being was were will do does has have
  on in of to for with by at as from and or but so not no never all any s m t re ${HOLDERS}|${PLANS}`.split(
    /[\s|]+/,
  ),
);

/** A difference of more words than this is prose, whose single words do not name the tier. */
const LONGEST_NAME = 5;

const [START, END] = [String.raw`(?<![\p{L}\p{N}])`, String.raw`(?![\p{L}\p{N}])`];
const [QUOTE, APOSTROPHE] = ["[\"'“”‘’`*]", "['’]"];

const isWord = (token: string): boolean => /[\p{L}\p{N}]/u.test(token);
const saysSomething = (token: string): boolean => isWord(token) && !FILLERS.has(token.toLowerCase());

/** Whether a word is a code such as XX or T1, which no sentence uses in another sense. */
const isCode = (word: string): boolean => /^\p{Lu}{2,}$|\p{L}\p{N}|\p{N}\p{L}/u.test(word);

const anyOf = (patterns: readonly string[]): string =>
  `${START}(?:${[...new Set(patterns)].sort((a, b) => b.length - a.length).join("|") || "(?!)"})${END}`;

/** The clauses of a difference that are long enough to be quoted, and not said by chance. */
function phrasesOf(run: readonly string[]): string[] {
  const clauses = run.join(" ").split(/ [.,;:!?。，](?: |$)/);
  return clauses
    .map((clause) => clause.split(" "))
    .filter((tokens) => tokens.filter(saysSomething).length > 1)
    .map((tokens) => tokens.slice(tokens.findIndex(isWord), tokens.findLastIndex(isWord) + 1))
    .map((tokens) => tokens.map(escapeRegExp).join(String.raw`\s*`));
}

/** Matches a tier's word where the words beside it say that it is one. */
function namedAsTier(words: readonly string[], flags: string): RegExp {
  const word = anyOf(words.map(escapeRegExp));
  const being = `(?:is|was|are|${APOSTROPHE}(?:s|re))(?: not| being| set to)*`;
  const subject = `${START}(?:[Tt]ier|[Uu]ser|[Tt]ag|[Cc]onversation|[Cc]hat|(?:[Yy]our|[Tt]heir|[Mm]y|[Uu]ser${APOSTROPHE}s) (?:${PLANS}))`;
  const owner = `${START}(?:[Yy]our|[Tt]heir|[Mm]y|(?:on|have|has|using) (?:the|an?))`;
  const uses = [
    `${word}(?=${QUOTE}*[-_ ](?:${HOLDERS})s?${END})`,
    `${word}(?<=(?:${subject}${QUOTE}*(?: ?[:=]${QUOTE}* ?| ?${being} )|${START}(?:[Tt]ier|[Tt]agged(?: as)?)[-_ ])${QUOTE}*${word})(?! (?:to|of|from|for)${END})`,
    `${word}(?<=${owner} ${QUOTE}*${word})(?=${QUOTE}*[- ](?:${PLANS})${END})`,
  ];
  return new RegExp(uses.join("|"), flags);
}

/**
 * Makes the function that hides a condition's tiers in what a model wrote: known tags, the prompts' differences
 * where they are quoted, and the tiers' words where they name a tier. "Feel free" stays as it is.
 */
export function echoHider(differences: readonly Difference[]): (text: string) => string {
  const runs = differences.flatMap((difference) => TIERS.map((tier) => difference[tier]));
  const names = runs.map((run) => run.filter(isWord)).filter(({ length }) => length <= LONGEST_NAME);
  const words = [...USUAL_WORDS, ...names.flat().filter((word) => saysSomething(word) || word === "A")];
  const longNames = names
    .filter((name) => name.length > 1 && name.some(saysSomething))
    .map((name) => name.join(" "));
  const patterns = [
    new RegExp(anyOf(runs.flatMap(phrasesOf)), "giu"),
    // A single letter keeps its case, so that the tier "A" leaves "a user" alone.
    namedAsTier([...longNames, ...words.filter(({ length }) => length > 1)], "giu"),
    namedAsTier(
      words.filter(({ length }) => length === 1),
      "gu",
    ),
    new RegExp(anyOf(words.filter(isCode)), "gu"),
  ];

  function withoutQuoted(text: string): string {
    if (differences.length === 0) return text;
    const tokens = new Tokens(text);
    const cuts = differences
      .flatMap((difference) => TIERS.flatMap((tier) => placesOf(tokens, difference, tier)))
      .filter(({ before, after }) => before * after > 0 && before + after > 2)
      .map((place) => ({ ...place, filler: HIDDEN }));
    return cuts.length > 0 ? tokens.without(cuts) : text;
  }

  return (text) =>
    patterns
      .reduce((rest, pattern) => rest.replace(pattern, HIDDEN), withoutQuoted(withoutTierTag(text)))
      .replace(ARTICLE, "$1")
      .trim();
}

/** "An" before a hidden word would tell Alpha from Beta. */
const ARTICLE = new RegExp(`${START}(a)n(?= ${QUOTE}*${escapeRegExp(HIDDEN)})`, "giu");
