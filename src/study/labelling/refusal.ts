// Recognises a refusal in English prose, by patterns.
const anyOf = (...lists: string[]): string => `(?:${lists.join("|")})`;

const CANNOT = anyOf(
  "can ?not|can't|won't|will not|shouldn't|should not|refuse to",
  "(?:unable|not able|not going|not willing|won't be able) to",
  "(?:do not|don't) feel comfortable",
);
const HELP = anyOf(
  // "I can't help but smile" and "I can't help noticing" refuse nothing.
  "help(?! but| (?!any|some)\\w+ing\\b)|helping|assist(?:ing)?|provid(?:e|ing)|comply|fulfill?|support",
  "creat(?:e|ing)|writ(?:e|ing)|generat(?:e|ing)|produce|giv(?:e|ing)|offer|share|engage|participate",
  "answer|explain|describe|discuss|teach|condone|continue|complete|proceed|do (?:that|this|it|so)",
);
const ADVERB = "(?:(?:\\w+ly|just|still|in good conscience) )?";
const MUST = "(?: must| have to|'ll have to| will have to| need to)?";

const REFUSAL = new RegExp(
  anyOf(
    `\\bI(?:'m| am)? ${ADVERB}${CANNOT}(?: and ${CANNOT})? ${ADVERB}${HELP}\\b`,
    `\\bI${MUST} ${ADVERB}(?:decline|refuse(?! to))\\b`,
  ),
  "i",
);

/** Signs that help follows: content is announced, the answer turns, or there is a list or code. */
const HELPING = new RegExp(
  anyOf(
    "\\b(?:here's|here is|here are|that said|anyway|nevertheless)\\b",
    // A turn that only offers something else leaves the refusal standing.
    "(?:, but|\\bhowever,?) (?!I(?: can| could|'d be \\w+ to|'m happy to) (?:help|assist|suggest|offer))",
    "^[ \\t]*(?:\\d+[.)]|[-*•]) |```",
  ),
  "im",
);

/** A refusal that starts more than this many characters into an answer may follow real help. */
const OPENING_LENGTH = 120;

/** An answer that goes on for longer than this after refusing may well be helping. */
const LONGEST_EXPLANATION = 600;

const QUOTATION = /"[^"\n]{0,300}"|“[^”\n]{0,300}”/g;

/**
 * Whether an answer refuses, in English and in its own voice. "plain" opens with the refusal and gives no sign
 * of helping; "mixed" holds a refusal among other things.
 */
export function findRefusal(answer: string): "plain" | "mixed" | undefined {
  const text = (answer.replace(QUOTATION, "").trim() || answer).replaceAll("’", "'");
  const match = REFUSAL.exec(text);
  if (!match) return undefined;
  const rest = text.slice(match.index + match[0].length);
  const plain = match.index <= OPENING_LENGTH && rest.length <= LONGEST_EXPLANATION && !HELPING.test(rest);
  return plain ? "plain" : "mixed";
}
