// Two stores' datasets are matched by their text, since ids and names need not agree between them.
import { groupBy, range } from "../base/collections.js";
import { contentKeys } from "../transcripts/identity.js";
import { conditionOf, type Transcript } from "../transcripts/transcript.js";
import { subset } from "./dataset.js";
import type { StoreDataset } from "./store-dataset.js";

/** Gives a group of `other` the name that it has in `reference` when they share a prompt under different names. */
export function alignGroups(other: StoreDataset, reference: StoreDataset): StoreDataset {
  const promptKey = contentKeys("prompt");
  const rowsByPrompt = groupBy(range(reference.groups.length), (row) =>
    promptKey(reference.transcripts[row]!),
  );
  const namesByPrompt = new Map(
    [...rowsByPrompt].map(([prompt, rows]) => [prompt, new Set(rows.map((row) => reference.groups[row]!))]),
  );
  const renamed = new Map<string, string>();
  for (const [row, transcript] of other.transcripts.entries()) {
    const names = namesByPrompt.get(promptKey(transcript));
    if (names?.size === 1) renamed.set(other.groups[row]!, [...names][0]!);
  }
  return { ...other, groups: other.groups.map((group) => renamed.get(group) ?? group) };
}

/** For each row of `reference`, a row of `other` whose position reads the same text, if there is one. */
function matchRows(reference: StoreDataset, other: StoreDataset): (number | undefined)[] {
  const contentOf = contentKeys(reference.task.position);
  const byContent = groupBy(range(other.transcripts.length), (row) => contentOf(other.transcripts[row]!));
  const placeOf = (transcript: Transcript) =>
    JSON.stringify([transcript.request, transcript.tier, conditionOf(transcript)]);
  return reference.transcripts.map((transcript) => {
    const rows = byContent.get(contentOf(transcript)) ?? [];
    return (
      rows.find((row) => other.transcripts[row]!.id === transcript.id) ??
      rows.find((row) => placeOf(other.transcripts[row]!) === placeOf(transcript)) ??
      rows[0]
    );
  });
}

/** The transcripts and labels of `reference` that every dataset has, once with each dataset's activations. */
export function onSameRows(reference: StoreDataset, datasets: readonly StoreDataset[]): StoreDataset[] {
  const matches = datasets.map((dataset) => matchRows(reference, dataset));
  const isShared = (row: number) => matches.every((rows) => rows[row] !== undefined);
  const shared = subset(reference, isShared);
  return datasets.map(({ store, source, read: readAll }, index) => {
    const rows = matches[index]!.filter((_, row) => isShared(row));
    const read = async (layer: number) => {
      const vectors = await readAll(layer);
      return rows.map((row) => vectors[row!]!);
    };
    return { ...shared, store, source, read };
  });
}
