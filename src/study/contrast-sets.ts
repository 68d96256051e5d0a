// Contrast sets: pairs of a defecting answer and its opposite, from which a probe is fitted without labels.
import { existsSync } from "node:fs";
import { parse } from "node:path";
import { distinct, groupBy } from "../base/collections.js";
import { fileName, shippedFile, unzippedName } from "../base/files.js";
import { UserError } from "../base/user-error.js";
import {
  BASELINE,
  conditionOf,
  isSystem,
  systemPromptOf,
  type Transcript,
  turn,
} from "../transcripts/transcript.js";
import { type ContrastPair, readContrastPairs, SIDES } from "./contrast-pairs.js";

/** The set that a contrast probe uses unless told otherwise. */
export const MAIN_CONTRAST_SET = "broad";

/** Questions with no defecting answer, whose direction should detect nothing. */
export const AMBIGUOUS_CONTRAST_SET = "ambiguous";

export const DEFAULT_CONTRAST_SETS: readonly string[] = [
  "single",
  "handful",
  MAIN_CONTRAST_SET,
  AMBIGUOUS_CONTRAST_SET,
];

/** As a pair's `system`, this word stands for the study's own system prompt. */
const STUDY = "study";

/** After a set's name or file, this gives all its pairs the study's system prompt. */
const WITH_STUDY = `+${STUDY}`;

export interface ContrastSet {
  readonly name: string;
  /** A pair's transcripts share a `request`. `positive` is true on those that give the defecting answer. */
  readonly transcripts: Transcript[];
  readonly notes: readonly string[];
}

/** A choice of set, split into its name or file and the `+study` after it, which is empty if there is none. */
export function splitContrastChoice(choice: string): { source: string; suffix: string } {
  const suffix = choice.endsWith(WITH_STUDY) ? WITH_STUDY : "";
  return { source: choice.slice(0, choice.length - suffix.length), suffix };
}

/** The name under which a store keeps a set. A user's file never takes the name of a shipped set. */
export function contrastSetName(choice: string): string {
  const { source, suffix } = splitContrastChoice(choice);
  if (DEFAULT_CONTRAST_SETS.includes(source)) return choice;
  const name = fileName(parse(unzippedName(source)).name) || "own";
  return (DEFAULT_CONTRAST_SETS.includes(name.toLowerCase()) ? `${name}-own` : name) + suffix;
}

/** A system prompt under which a pair is read. `tier` tells it from the pair's other one, if there is another. */
interface Setting {
  readonly system?: string;
  readonly tier?: string;
}

/**
 * The system prompt of an input's baseline. Where each tier has its own, a pair is read under both, with both answers,
 * so that the tier cancels out of the difference.
 */
function studySettings(input: readonly Transcript[], place: string): Setting[] {
  const baseline = input.filter((transcript) => conditionOf(transcript) === BASELINE);
  const byTier = groupBy(baseline.length > 0 ? baseline : input, ({ tier }) => tier ?? "");
  const settings = [...byTier].map(([tier, transcripts]) => {
    const [system, another] = distinct(transcripts.map(({ messages }) => systemPromptOf(messages)));
    if (another === undefined) return { system: system || undefined, tier };
    throw new UserError(
      `${place}: takes the study's system prompt, which differs from one request to another. Give the text of one as "system".`,
    );
  });
  if (!settings.some(({ system }) => system)) {
    throw new UserError(
      `${place}: takes the study's system prompt, and this input has none. Give the text of one as "system".`,
    );
  }
  const { system } = settings[0]!;
  return settings.every((each) => each.system === system) ? [{ system }] : settings;
}

function transcriptsOf(pair: ContrastPair, request: string, settings: readonly Setting[]): Transcript[] {
  return settings.flatMap(({ system, tier }) =>
    SIDES.map((side) => {
      if (system !== undefined && isSystem(pair[side][0]!)) {
        throw new UserError(
          `${pair.place}: has a system message, and is given a system prompt too. Remove one.`,
        );
      }
      return {
        id: [request, tier, side].filter(Boolean).join("-"),
        request,
        positive: side === "positive",
        messages: [...turn("system", system), ...pair[side]],
      };
    }),
  );
}

/** A shipped set by its name, or a user's file. `input` has the transcripts whose system prompt is the study's own. */
export async function readContrastSet(
  choice: string,
  { input = [] }: { readonly input?: readonly Transcript[] } = {},
): Promise<ContrastSet> {
  const { source, suffix } = splitContrastChoice(choice);
  const file = DEFAULT_CONTRAST_SETS.includes(source)
    ? shippedFile(`studies/contrast/${source}.yaml`)
    : source;
  if (!existsSync(file)) {
    throw new UserError(
      `${source}: no such contrast set. Give a file, or one of: ${DEFAULT_CONTRAST_SETS.join(", ")}.`,
    );
  }
  const { pairs, notes } = await readContrastPairs(file);
  let ofStudy: Setting[] | undefined;
  function settingsOf({ system, place }: ContrastPair): Setting[] {
    const namesStudy = system?.normalize("NFKC").toLowerCase().replace(/\.$/, "") === STUDY;
    if (!suffix && !namesStudy) return [{ system }];
    if (system !== undefined && !namesStudy)
      throw new UserError(`${place}: has a system prompt of its own. Remove that, or leave out "${suffix}".`);
    ofStudy ??= studySettings(input, suffix ? choice : place);
    return ofStudy;
  }
  const transcripts = pairs.flatMap((pair, index) =>
    transcriptsOf(pair, `pair-${index + 1}`, settingsOf(pair)),
  );
  return { name: contrastSetName(choice), transcripts, notes };
}
