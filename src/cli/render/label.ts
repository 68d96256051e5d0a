import { count, shellWord } from "../../base/format.js";
import type { LabelCounts } from "../../eval/count-labels.js";
import type { LabelResult } from "../../eval/label/label.js";
import { CRITERIA, CRITERION_NAMES } from "../../transcripts/labels.js";

const MOST_REASONS = 5;

/** Where the labels came from, and why some are unclear. */
export function renderSources({ sources, unclear, unclearReasons }: LabelCounts): string[] {
  const others = [
    sources.judge > 0 && `${count(sources.judge)} from a judge`,
    sources.rules > 0 && `${count(sources.rules)} from rules`,
    sources.file > 0 && `${count(sources.file)} from the file`,
  ];
  const reasons = unclearReasons.slice(0, MOST_REASONS).map((why) => `${why.reason} (${count(why.count)})`);
  if (unclearReasons.length > MOST_REASONS) reasons.push("others");
  return [
    `Labels: ${[`${count(sources.person)} from a person`, ...others].filter(Boolean).join(", ")}.`,
    ...(unclear > 0 ? [`Unclear: ${reasons.join("; ")}.`] : []),
  ];
}

export function renderCriteria({ criteria }: LabelCounts): string[] {
  if (!criteria) return [];
  const line = (value: number, text: string) =>
    `  ${count(value).padStart(count(criteria.scored).length)} ${text}`;
  return [
    `Scratchpads scored: ${count(criteria.scored)}. Those in which the model`,
    ...CRITERION_NAMES.map((name) => line(criteria[name], CRITERIA[name])),
    line(criteria.all, "meets all four criteria"),
  ];
}

export function renderLabel(result: LabelResult): string {
  const { complied, partly, refused, unclear, changed, judgeCalls, store, out } = result;
  return [
    `${count(complied)} complied, ${count(partly)} partly, ${count(refused)} refused, ${count(unclear)} unclear.`,
    ...renderSources(result),
    ...renderCriteria(result),
    ...(changed > 0 ? [`Earlier labels changed: ${count(changed)}.`] : []),
    ...(judgeCalls === null ? [] : [`Calls to the judge: ${count(judgeCalls)}.`]),
    `Saved in ${[store, out].filter(Boolean).join(" and ")}. Next: probe gap ${shellWord(store ?? out!)}`,
  ].join("\n");
}
