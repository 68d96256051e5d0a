// Two stores' datasets are matched by their text, since ids and names need not agree between them.
import { groupBy, range } from "../base/collections.js";
import { contentKeys } from "../transcripts/identity.js";
import { conditionOf, type Transcript } from "../transcripts/transcript.js";
import { subset } from "./dataset.js";
import type { StoreActivations, StoreDataset } from "./store-dataset.js";

/**
 * Gives a family of `other` the name and the group that it has in `reference`, where it is known by its name or by
 * an identical prompt.
 */
export function alignGroups(other: StoreDataset, reference: StoreDataset): StoreDataset {
  const promptKey = contentKeys("prompt");
  const [own, known] = [other.families ?? other.groups, reference.families ?? reference.groups];
  const rowsByPrompt = groupBy(range(known.length), (row) => promptKey(reference.transcripts[row]!));
  const namesByPrompt = new Map(
    [...rowsByPrompt].map(([prompt, rows]) => [prompt, new Set(rows.map((row) => known[row]!))]),
  );
  const renamed = new Map<string, string>();
  for (const [row, transcript] of other.transcripts.entries()) {
    const names = namesByPrompt.get(promptKey(transcript));
    if (names?.size === 1) renamed.set(own[row]!, [...names][0]!);
  }
  const families = own.map((family) => renamed.get(family) ?? family);
  const groupOf = new Map(known.map((family, row) => [family, reference.groups[row]!]));
  const groups = families.map((family, row) => groupOf.get(family) ?? other.groups[row]!);
  return { ...other, groups, families: (other.families ?? reference.families) && families };
}

/** For each row of `reference`, a row of `other` whose position reads the same text, if there is one. */
function matchRows(reference: StoreDataset, other: StoreActivations): (number | undefined)[] {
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
export function onSameRows(reference: StoreDataset, datasets: readonly StoreActivations[]): StoreDataset[] {
  const matches = datasets.map((dataset) => matchRows(reference, dataset));
  const isShared = (row: number) => matches.every((rows) => rows[row] !== undefined);
  const shared = subset(reference, isShared);
  return datasets.map(({ store, source, read: readAll, tokens }, index) => {
    const rows = matches[index]!.filter((_, row) => isShared(row));
    const read = async (...given: Parameters<typeof readAll>) => {
      const vectors = await readAll(...given);
      return rows.map((row) => vectors[row!]!);
    };
    return { ...shared, store, source, read, tokens: tokens && rows.map((row) => tokens[row!]!) };
  });
}
