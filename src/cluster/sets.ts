// The sets under `run.eval`. Each checkpoint reads each set into a store, so that testing its probe needs no model.
import { join } from "node:path";
import { fingerprint } from "../base/json.js";
import { inputReader } from "../extract/open-input.js";
import type { ExtractOptions } from "../extract/options.js";
import { markersOf } from "../study/labelling/markers.js";
import { readInput } from "../study/read-input.js";
import { isStudyFile } from "../study/study.js";
import { sharedField } from "../transcripts/identity.js";
import type { Plan, PlannedCheckpoint, PlannedSet } from "./plan-run.js";

/** The sets to test on, and then any control set. */
export const setsOf = ({ eval: testing }: Plan): PlannedSet[] =>
  testing ? [...testing.sets, ...(testing.controlSet ? [testing.controlSet] : [])] : [];

/** Only what the probe, or one of its folds, can read. */
export const probedSettings = ({ train }: Plan, { extraction }: PlannedCheckpoint) => ({
  layers: train.layers ?? extraction.layers,
  positions: [train.position],
  precision: extraction.precision,
});

/** The folder is named for the settings, as a store never mixes runs. */
export const setStore = (plan: Plan, checkpoint: PlannedCheckpoint, { name }: PlannedSet): string =>
  join(
    plan.folder,
    "sets",
    `${checkpoint.name}-${fingerprint(probedSettings(plan, checkpoint)).slice(0, 8)}`,
    name,
  );

/** As in `probe eval`, a set is shown to the model as the probe's own transcripts were, unless it says otherwise. */
export async function setExtraction(
  plan: Plan,
  checkpoint: PlannedCheckpoint,
  set: PlannedSet,
): Promise<{ extraction: ExtractOptions; notes: readonly string[] }> {
  const { device, memory, odds } = checkpoint.extraction;
  const { study, transcripts: own } = await readInput(plan.study);
  const extraction = {
    ...checkpoint.source,
    ...probedSettings(plan, checkpoint),
    name: checkpoint.name,
    device,
    memory,
    out: setStore(plan, checkpoint, set),
    markers: markersOf(study!.labels),
    contrast: false,
    ask: false,
    onProgress: (progress) =>
      plan.onProgress?.({ ...progress, task: `${checkpoint.name}, ${set.name}: ${progress.task}` }),
  } satisfies Partial<ExtractOptions>;
  if (isStudyFile(set.reading.input))
    return { extraction: { ...extraction, ...set.reading, odds }, notes: [] };
  const { transcripts, notes } = await inputReader(set.reading, {
    chatTemplateKwargs: sharedField(own, "chat_template_kwargs"),
    reasoningTags: sharedField(own, "reasoning_tags")?.split(","),
  })();
  return { extraction: { ...extraction, input: transcripts, prune: true }, notes };
}
