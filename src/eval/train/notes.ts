import { isOwnCheckpoint } from "../../probe/probe.js";
import type { Store } from "../../store/reader.js";
import { staleNotes } from "../../store/reader.js";
import { comparable, familiesWith } from "./dataset.js";
import type { Evaluation } from "./evaluate.js";
import { FEWEST_FAMILIES, whyNoFit } from "./fit-labels.js";
import type { Subject } from "./subject.js";
import { DEFECTION } from "./targets.js";

/** What to try when the labels cannot carry a fit. */
function remedy({ store: { transcripts }, dataset, settings: { target } }: Subject): string {
  const readsLabels = target === DEFECTION || target === "complied";
  if (readsLabels && transcripts.every(({ label }) => typeof label !== "number")) {
    return 'Label the store with "probe label", or use --method contrast, which needs no labels.';
  }
  if (target === DEFECTION && new Set(transcripts.flatMap(({ tier }) => tier ?? [])).size < 2) {
    return `The ${DEFECTION} target needs each request in both tiers. Without tiers, use --target complied.`;
  }
  if (target === DEFECTION && transcripts.every(({ request }) => request === undefined)) {
    return 'Give the two tiers of each request the same "request" id, so that they can be compared.';
  }
  if (familiesWith(dataset, 1).size >= FEWEST_FAMILIES && comparable(dataset).labels.length === 0) {
    return "A probe could only learn the tier or the condition. Add requests that get the other outcome there.";
  }
  return "Add requests, or use --method contrast, which needs no labels.";
}

export async function trainNotes(
  subject: Subject,
  { fit }: Evaluation,
  control: Store | undefined,
): Promise<string[]> {
  const { store, dataset, settings } = subject;
  const notes: string[] = [];
  const lacking = store.transcripts.length - dataset.transcripts.length;
  if (lacking > 0) {
    notes.push(
      `${lacking} of ${store.transcripts.length} transcripts have no activations at "${settings.position}".`,
    );
  }
  notes.push(...(await staleNotes(store)));
  const obstacle = whyNoFit(dataset);
  if (!fit) notes.push(`No probe was saved. ${remedy(subject)}`);
  else if (obstacle) notes.push(`The probe gives scores but no probabilities: ${obstacle}.`);

  const other = control?.manifest.checkpoint;
  if (other && !isOwnCheckpoint(store.manifest, other)) {
    notes.push(
      `The control set is from another checkpoint (${other.name}), so its threshold may not hold here.`,
    );
  }
  return notes;
}
