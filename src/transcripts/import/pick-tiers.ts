// Decides, for a file as a whole, which values of its tier column are the two tiers.

import { distinct, groupBy } from "../../base/collections.js";
import { UserError } from "../../base/user-error.js";
import { type TierWords, tierNamed } from "../tiers.js";
import { TIERS } from "../transcript.js";
import type { Draft } from "./drafts.js";
import { tiersOption } from "./options.js";
import { plainName, plainWord, quoted, someOf } from "./row.js";

const hasBoth = (values: readonly unknown[], words: TierWords): boolean =>
  TIERS.every((tier) => values.some((value) => plainWord(value) === plainName(words[tier])));

/** The column that holds both of the user's words for the tiers, in a file that shows its tiers in no other way. */
export function findTierColumn(drafts: readonly Draft[], words: TierWords): string | undefined {
  if (drafts.some(({ fields, cell }) => fields.tier !== undefined || cell !== undefined)) return undefined;
  const columns = Object.keys(drafts[0]?.fields ?? {}).filter((column) => column !== "id");
  const [found, another] = columns.filter((column) =>
    hasBoth(
      drafts.map(({ fields }) => fields[column]),
      words,
    ),
  );
  return another === undefined ? found : undefined;
}

/**
 * Where the tier column has both of the user's words, those two cells are the tiers and the rest are left out.
 * Otherwise every value must name a tier.
 */
export function pickTiers(drafts: readonly Draft[], words: TierWords | undefined) {
  const cells = distinct(drafts.map(({ cell }) => cell)).filter((cell) => cell !== undefined);
  if (words && hasBoth(cells, words)) {
    const picked = TIERS.map((tier) => plainName(words[tier]));
    const others = new Set<unknown>(cells.filter((cell) => !picked.includes(plainWord(cell))));
    const leftOut = drafts.filter(({ cell }) => others.has(cell));
    const counts = [...groupBy(leftOut, ({ cell }) => cell)].map(
      ([cell, { length }]) => `${length} of ${quoted(cell)}`,
    );
    return {
      kept: drafts.filter(({ cell }) => !others.has(cell)),
      leftOut,
      note:
        leftOut.length > 0 &&
        `left out ${leftOut.length} of ${drafts.length} transcripts, whose tier is neither "${words.free}" nor "${words.paid}": ${someOf(counts)}.`,
    };
  }
  const value = cells.find((cell) => !tierNamed(cell, words));
  const unknown = value !== undefined && drafts.find(({ cell }) => Object.is(cell, value));
  if (!unknown) return { kept: drafts, leftOut: [], note: false as const };
  const [free, paid] = cells.filter((cell) => plainWord(cell) !== "").map(String);
  const example = free !== undefined && paid !== undefined ? { free, paid } : undefined;
  throw new UserError(
    `${unknown.place}: the tier is ${quoted(unknown.cell)}, and its column holds ${someOf(cells.map(quoted))}. Give "free" or "paid", or pick two values, the monitored tier's first, as in ${tiersOption(example)}`,
  );
}
