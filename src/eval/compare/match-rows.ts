import { groupBy, range } from "../../base/collections.js";
import { contentKeys } from "../../transcripts/identity.js";
import { conditionOf, type Transcript } from "../../transcripts/transcript.js";
import { type Dataset, subset } from "../train/dataset.js";

/** For each row of `reference`, a row of `other` whose position reads the same text, if there is one. */
function matchRows(reference: Dataset, other: Dataset, position: string): (number | undefined)[] {
  const contentOf = contentKeys(position);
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
export function onSameRows(reference: Dataset, datasets: readonly Dataset[], position: string): Dataset[] {
  const matches = datasets.map((dataset) => matchRows(reference, dataset, position));
  const isShared = (row: number) => matches.every((rows) => rows[row] !== undefined);
  const shared = subset(reference, isShared);
  return datasets.map((dataset, index) => {
    const rows = matches[index]!.filter((_, row) => isShared(row));
    const read = async (layer: number) => {
      const vectors = await dataset.read(layer);
      return rows.map((row) => vectors[row!]!);
    };
    return { ...shared, read };
  });
}
