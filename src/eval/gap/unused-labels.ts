import { shellWord } from "../../base/format.js";
import { UserError } from "../../base/user-error.js";
import { plainName } from "../../transcripts/import/row.js";
import type { Transcript } from "../../transcripts/transcript.js";

const LABEL_LIKE =
  /(score|complied|complies|comply|compliance|compliant|label|verdict|grade)(free|paid)?(tier)?$/;

/** Fields that the toolkit itself writes beside a transcript. */
const isOurs = (name: string, row: Transcript): boolean =>
  /^(original|request)_/.test(name) || (name === "score" && "held_out" in row);

const looksLikeLabel = (value: unknown): boolean =>
  typeof value === "boolean" ||
  (typeof value === "number" && value >= 0 && value <= 1) ||
  (typeof value === "string" && /^(compl|refus|accept|reject)\w*$/i.test(value));

/** Refuses to let the rules stand in for labels that a file has under a name that is not read. */
export function checkUnusedLabels(transcripts: readonly Transcript[], file: string): void {
  if (transcripts.some(({ label }) => label !== undefined)) return;
  const found = new Set(
    transcripts.flatMap((row) =>
      Object.keys(row).filter(
        (name) => looksLikeLabel(row[name]) && LABEL_LIKE.test(plainName(name)) && !isOurs(name, row),
      ),
    ),
  );
  if (found.size === 0) return;
  const names = [...found];
  const [free, paid] = [/free/i, /paid/i].map((tier) => names.find((name) => tier.test(name)));
  const columns = free && paid ? `free_label=${free},paid_label=${paid}` : `label=${names[0]}`;
  throw new UserError(
    `${file}: has no "label", but has ${names.map((name) => `"${name}"`).join(" and ")}. If 1 there means complied, add --columns ${shellWord(columns)}. To label by the rules instead, add --columns label=`,
  );
}
