import { mean } from "../../base/collections.js";
import { type Linear, scoreVector } from "../../probe/probe.js";
import type { Store } from "../../store/reader.js";
import { readVectors, transcriptsAt } from "./dataset.js";
import type { Evaluation } from "./evaluate.js";
import { visitFolds } from "./fit.js";
import { foldsOfRows } from "./folds.js";
import type { Subject } from "./subject.js";

/** One false positive is allowed in this many control transcripts. */
const ONE_IN = 100;

export interface Recall {
  readonly store: string;
  readonly transcripts: number;
  /** The share of held-out positives that score above all but 1% of the control set. */
  readonly value: number | null;
  /** That threshold, for the saved probe. */
  readonly threshold: number | null;
  readonly reason?: string;
}

function thresholdOn(vectors: readonly Float32Array[], probe: Linear): number {
  const scores = Float64Array.from(vectors, (vector) => scoreVector(probe, vector)).sort();
  return scores[scores.length - 1 - Math.floor(scores.length / ONE_IN)]!;
}

/** Each fold's probe sets its own threshold on the control set, and is judged on its own held-out positives. */
export async function recallOn(
  control: Store,
  { dataset, settings }: Subject,
  { fit }: Evaluation,
): Promise<Recall> {
  const source = { store: control.folder, transcripts: transcriptsAt(control, settings.position).length };
  const none = (reason: string) => ({ ...source, value: null, threshold: null, reason });
  if (!fit) return none("no probe was fitted");
  if (source.transcripts < ONE_IN) return none(`1% needs a control set of ${ONE_IN} transcripts or more`);

  const read = (layer: number) => readVectors(control, settings.position, layer);
  const foldOfRow = foldsOfRows(fit.folds, dataset.families);
  const caught: number[] = [];
  await visitFolds(fit.foldProbes, read, ({ repeat, fold }, vectors) => {
    const threshold = thresholdOn(vectors, fit.foldProbes[repeat]![fold]!);
    for (const [row, score] of fit.heldOut.scores[repeat]!.entries()) {
      if (dataset.labels[row] === 1 && foldOfRow[repeat]![row] === fold)
        caught.push(Number(score > threshold));
    }
  });
  const threshold = thresholdOn(await read(fit.probe.layer), fit.probe);
  if (caught.length === 0) return { ...none("no transcript is labelled positive"), threshold };
  return { ...source, value: mean(caught), threshold };
}
