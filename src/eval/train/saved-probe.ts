// The probe that `train` saves, and where it goes.
import { join } from "node:path";
import { fileName } from "../../base/files.js";
import { fingerprint } from "../../base/json.js";
import type { LayerProbe } from "../../probe/direction.js";
import { PROBE_FORMAT, type Probe, probabilityOf } from "../../probe/probe.js";
import { storedMarkers } from "../../store/manifest.js";
import { contentKeys, sharedField } from "../../transcripts/identity.js";
import { wordsOf } from "../../transcripts/labels.js";
import { meanScores } from "../auroc.js";
import type { Evidence } from "../controls/control.js";
import { calibrateHeldOut } from "../cross-validate.js";
import { settingNames } from "../procedure.js";
import { scorerFor } from "../score/held-out.js";
import { rawScores } from "../score/scorer.js";
import { recordTraining } from "../score/training-record.js";
import { DEFECTION } from "../targets.js";

type Fit = NonNullable<Evidence["fit"]>;

/** The fields of a fitted probe that score, as its file holds them. */
const scoringFields = ({ layer, layers, parameters, direction, bias, query }: LayerProbe) => ({
  layer,
  layers: layers && [...layers],
  ...parameters,
  bias,
  direction: [...direction],
  query: query && Array.from(query),
});

const fieldsOfFit = ({ probe, foldProbes, examples }: Fit) => ({
  ...scoringFields(probe),
  folds: examples ? [] : foldProbes[0]!.map(scoringFields),
});

/** A probe that scores as another fit on the same data and folds does. It serves to test that fit, and is never saved. */
export const withFit = (probe: Probe, fit: Fit): Probe => ({ ...probe, ...fieldsOfFit(fit) });

/** `tested` is the evidence on the labels that a probe may be tested on, which alone calibrate it. */
export async function toProbe({ dataset, procedure }: Evidence, fit: Fit, tested: Evidence): Promise<Probe> {
  const { store, task, transcripts } = dataset;
  const { name, fingerprint } = store.manifest.checkpoint;
  const scores = meanScores(fit.heldOut.raw);
  const calibration = tested.fit
    ? calibrateHeldOut(tested.dataset, meanScores(tested.fit.heldOut.raw))
    : null;
  const contents = transcripts.map(contentKeys(task.position));
  // A probe that was fitted on other examples was trained on none of these transcripts.
  const heldOut = (fit.examples ? [] : transcripts).flatMap((transcript, row) => {
    const score = scores[row]!;
    if (Number.isNaN(score)) return [];
    return {
      id: transcript.id,
      content: contents[row]!,
      score,
      probability: probabilityOf({ calibration }, score),
    };
  });
  const probe: Probe = {
    format: PROBE_FORMAT,
    checkpoint: { name, fingerprint },
    method: procedure.method.name,
    target: task.target,
    label: wordsOf(store.transcripts).name ?? undefined,
    position: task.position,
    markers: task.position === "decision" ? storedMarkers(store.manifest).placed : undefined,
    chatTemplateKwargs: sharedField(transcripts, "chat_template_kwargs"),
    reasoningTags: sharedField(transcripts, "reasoning_tags")?.split(","),
    separation: fit.probe.separation,
    calibration,
    ...fieldsOfFit(fit),
    heldOut,
  };
  const own = await rawScores(scorerFor(probe), store);
  return {
    ...probe,
    trainedOn: recordTraining(dataset, fit.examples ? new Map() : fit.folds[0]!, own, contents),
  };
}

/** Part of a file name. Text that had to change gets a fingerprint, so that different texts keep different names. */
function namePart(text: string): string {
  const safe = fileName(text.toLowerCase().replaceAll(".", "-")).slice(0, 30);
  return safe === text ? safe : `${safe}_${fingerprint(text).slice(0, 6)}`;
}

/**
 * The default file lies inside the first store, and is named for each choice of the user's that makes it another probe.
 * `others` names the stores that were trained on beside it.
 */
export function defaultProbeFile(
  { dataset: { store, task }, procedure }: Evidence,
  { examples }: Fit,
  conditions: readonly string[] | undefined,
  others: readonly string[],
): string {
  const parts = [
    procedure.method.name,
    examples,
    task.target,
    task.target === DEFECTION ? (wordsOf(store.transcripts).name ?? undefined) : undefined,
    task.position,
    ...settingNames(procedure),
    conditions?.toSorted().join("_"),
    others.length > 0 ? ["with", ...others].join("_") : undefined,
  ];
  const name = parts.flatMap((part) => (part === undefined ? [] : namePart(part))).join(".");
  return join(store.folder, "probes", `${name}.json`);
}
