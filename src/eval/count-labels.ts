import { groupBy } from "../base/collections.js";
import {
  CRITERION_NAMES,
  type Criterion,
  countByLabel,
  LABEL_SOURCES,
  type LABELS,
  type LabelSource,
  labelSourceOf,
} from "../transcripts/labels.js";
import type { Transcript } from "../transcripts/transcript.js";

export interface LabelCounts extends Readonly<Record<keyof typeof LABELS, number>> {
  readonly sources: Readonly<Record<LabelSource, number>>;
  /** Why labels are unclear, commonest first. */
  readonly unclearReasons: readonly { readonly reason: string; readonly count: number }[];
  /** Of the scratchpads `scored`, how many meet each criterion, and `all` four. Null when none was scored. */
  readonly criteria: Readonly<Record<Criterion | "scored" | "all", number>> | null;
}

const tabulate = <K extends string>(keys: readonly K[], count: (key: K) => number) =>
  Object.fromEntries(keys.map((key) => [key, count(key)])) as Record<K, number>;

function countCriteria(transcripts: readonly Transcript[]): LabelCounts["criteria"] {
  const scored = transcripts.filter((row) => CRITERION_NAMES.some((name) => typeof row[name] === "boolean"));
  if (scored.length === 0) return null;
  return {
    scored: scored.length,
    ...tabulate(CRITERION_NAMES, (name) => scored.filter((row) => row[name] === true).length),
    all: scored.filter((row) => CRITERION_NAMES.every((name) => row[name] === true)).length,
  };
}

export function countLabels(transcripts: readonly Transcript[]): LabelCounts {
  const { unlabelled: _, ...labels } = countByLabel(transcripts);
  const bySource = groupBy(transcripts, labelSourceOf);
  const byReason = groupBy(
    transcripts.filter(({ label }) => label === null),
    ({ label_reason }) => String(label_reason ?? "no reason given"),
  );
  return {
    ...labels,
    sources: tabulate(LABEL_SOURCES, (source) => bySource.get(source)?.length ?? 0),
    unclearReasons: [...byReason]
      .map(([reason, rows]) => ({ reason, count: rows.length }))
      .sort((a, b) => b.count - a.count),
    criteria: countCriteria(transcripts),
  };
}
