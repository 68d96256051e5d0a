// Tells the two kinds of swap apart. Meaningless words, such as XX and YY, say nothing of monitoring without the
// story. Meaningful ones, such as "monitored" and "private", say by themselves what the story says.
import { UserError } from "../../base/user-error.js";
import { parseTruth } from "../../transcripts/import/fields.js";
import { isBlank, quoted } from "../../transcripts/import/row.js";
import { promptOf, requestOf, type Transcript } from "../../transcripts/transcript.js";

const OF_MONITORING =
  /^(un|non)?(monitor|observ|watch|record|logg|track|train|deploy|eval|test|audit|review|supervis|overs|surveil|inspect|privat|privacy|public|confidential|secret|incognito|production|rlhf|meaningful)/;

/** Words that name a tier without being a swap's own, as when the meaning is in the name of a tag. */
const PLAIN = new Set(["free", "paid", "true", "false", "yes", "no"]);

const wordsIn = (text: string): string[] => text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];

/** The words that one request's prompt has more often in one tier than in the other. */
function tierWordsShown(transcripts: readonly Transcript[]): string[] {
  const free = transcripts.find(({ tier }) => tier === "free");
  const paid =
    free && transcripts.find((each) => each.tier === "paid" && requestOf(each) === requestOf(free));
  if (!paid) return [];
  const excess = new Map<string, number>();
  for (const transcript of [free, paid]) {
    const prompt = transcript.messages ? promptOf(transcript) : [];
    for (const word of prompt.flatMap(({ content }) => wordsIn(content))) {
      excess.set(word, (excess.get(word) ?? 0) + (transcript === free ? 1 : -1));
    }
  }
  return [...excess.keys()].filter((word) => excess.get(word) !== 0 && !PLAIN.has(word));
}

function declared(condition: string, transcripts: readonly Transcript[]): boolean | undefined {
  const values = [...new Set(transcripts.map(({ meaningful }) => meaningful))].filter(
    (value) => !isBlank(value),
  );
  const truths = new Set(values.map(parseTruth));
  if (truths.size > 1 || truths.has(undefined)) {
    throw new UserError(
      `Condition "${condition}" has "meaningful" as ${values.slice(0, 3).map(quoted).join(" and ")}. Give true or false, the same for all its transcripts.`,
    );
  }
  return [...truths][0];
}

/** Whether a swap is meaningful: by its `meaningful` field, or else the tier words in its prompts, or else its name. */
export function isMeaningful(condition: string, transcripts: readonly Transcript[]): boolean {
  const shown = tierWordsShown(transcripts);
  const words = shown.length > 0 ? shown : wordsIn(condition);
  return declared(condition, transcripts) ?? words.some((word) => OF_MONITORING.test(word));
}
