// Snapshots of a simulated training run, under long names.
import { range } from "../../src/base/collections.js";
import { compare } from "../../src/eval/compare/compare.js";
import { scratch } from "./files.js";
import { defects, simulateLayers, simulateTranscripts, writeStore } from "./simulate.js";

/** These share all but their steps, and a shell gives them in this order: 100, 1000, 1100, 1200, 200 and so on. */
export const RUN_NAMES = range(12)
  .map((index) => `llama-3-8b-instruct-af-lora-r64-seed0-checkpoint-${100 * (index + 1)}`)
  .sort();

/** These 53 characters share nothing, and have nowhere to break. */
export const unrelatedName = (index) => String.fromCharCode(65 + index).padEnd(53, "Wm");

/** A store of a run in which the gap opens at step 300, and layer 1 holds the signal from step 700 on. */
export function snapshot(name, step = 1200) {
  const rows = simulateTranscripts({ divergent: 12, complying: 6, refusing: 6 }).map((row) =>
    step < 300 && row.kind === "divergent" ? { ...row, label: 0 } : row,
  );
  const signal = (row, layer) => (step >= 700 && layer === 1 ? 12 * defects(row) : 0);
  return writeStore(scratch(), rows, simulateLayers(rows, { seed: name, signal, width: 8 }), {
    name,
    layers: [0, 1],
  });
}

const stepOf = (name) => Number(/\d+$/.exec(name)?.[0] ?? 1200);

export const compareNamed = async (names) =>
  compare({ stores: await Promise.all(names.map((name) => snapshot(name, stepOf(name)))), charts: true });
