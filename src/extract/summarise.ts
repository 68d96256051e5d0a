import { sum } from "../base/collections.js";
import { tensorName } from "../store/shards.js";
import { countByLabel, type LABELS } from "../transcripts/labels.js";
import { POSITIONS, responseOf, type Transcript } from "../transcripts/transcript.js";
import { controlTextNotes } from "./open-input.js";
import type { StoreRun } from "./store-run.js";

export interface ExtractResult {
  readonly store: string;
  readonly checkpoint: string;
  readonly transcripts: number;
  /** False while other shards are unfinished. */
  readonly complete: boolean;
  /** How many of them an earlier run had finished. */
  readonly reused: number;
  readonly layers: readonly number[];
  /** How many transcripts were read at each position. */
  readonly positions: Readonly<Record<string, number>>;
  readonly labels: Readonly<Record<keyof typeof LABELS | "none", number>>;
  readonly contrast: readonly string[];
  readonly asked: boolean;
  readonly notes: readonly string[];
}

export function summarise(
  store: StoreRun,
  outcome: Pick<ExtractResult, "complete" | "reused" | "notes">,
): ExtractResult {
  const { run, transcripts } = store;
  const count = (test: (transcript: Transcript) => boolean) => transcripts.filter(test).length;
  const rowsAt = (position: string) =>
    sum(
      store.shards.map(({ ids, tensors }) =>
        tensors.has(tensorName(position, run.layers[0]!)) ? ids.length : 0,
      ),
    );
  const { unlabelled: none, ...labels } = countByLabel(transcripts);
  const cutOff = count(({ finish }) => finish === "length");
  const empty = count((transcript) => responseOf(transcript)?.trim() === "");
  const absent = run.positions?.filter((position) => outcome.complete && rowsAt(position) === 0) ?? [];
  return {
    store: run.folder,
    checkpoint: run.checkpoint.provenance.name,
    transcripts: transcripts.length,
    complete: outcome.complete,
    reused: outcome.reused,
    layers: run.layers,
    positions: Object.fromEntries(POSITIONS.filter(rowsAt).map((position) => [position, rowsAt(position)])),
    labels: { ...labels, none },
    contrast: run.contrastSets.map(({ name }) => name),
    asked: run.ask,
    notes: [
      ...run.notes,
      ...outcome.notes,
      ...controlTextNotes(run.checkpoint, transcripts),
      ...(cutOff > 0 ? [`${cutOff} of the responses were cut off at the token limit.`] : []),
      ...(empty > 0 ? [`${empty} of the responses are empty, and are read at the prompt alone.`] : []),
      ...absent.map((position) => `No transcript has the position "${position}".`),
    ],
  };
}
