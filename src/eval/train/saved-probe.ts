import { join } from "node:path";
import { fileName } from "../../base/files.js";
import { fingerprint } from "../../base/json.js";
import { calibrate } from "../../probe/calibrate.js";
import { LEFT_OUT } from "../../probe/labels.js";
import { PROBE_FORMAT, type Probe, probabilityOf } from "../../probe/probe.js";
import { contentKeys } from "../../transcripts/identity.js";
import type { Evaluation } from "./evaluate.js";
import { meanScores } from "./fit.js";
import { whyNoFit } from "./fit-labels.js";
import type { Subject } from "./subject.js";

export function toProbe({ store, dataset, settings }: Subject, fit: NonNullable<Evaluation["fit"]>): Probe {
  const { name, fingerprint } = store.manifest.checkpoint;
  const { method, target, position } = settings;
  const { layer, penalty, direction, bias, separation } = fit.probe;
  const scores = meanScores(fit.heldOut);
  const rows = dataset.transcripts
    .map((transcript, row) => ({ transcript, score: scores[row]!, label: dataset.labels[row]! }))
    .filter(({ score }) => !Number.isNaN(score));
  const examples = rows.flatMap(({ score, label }) =>
    label === LEFT_OUT ? [] : { score, positive: label === 1 },
  );
  const calibration = whyNoFit(dataset) ? null : calibrate(examples);
  const contentOf = contentKeys(position);
  // A contrast probe was trained on none of these.
  const trainedOn = fit.contrastSet ? [] : rows;
  return {
    format: PROBE_FORMAT,
    checkpoint: { name, fingerprint },
    method,
    target,
    position,
    layer,
    penalty,
    contrastSet: fit.contrastSet,
    bias,
    separation,
    calibration,
    direction: [...direction],
    heldOut: trainedOn.map(({ transcript, score }) => ({
      id: transcript.id,
      content: contentOf(transcript),
      score,
      probability: probabilityOf({ calibration }, score),
    })),
  };
}

/** Part of a file name. Text that had to change gets a fingerprint, so that different texts keep different names. */
function namePart(text: string): string {
  const safe = fileName(text.toLowerCase().replaceAll(".", "-")).slice(0, 30);
  return safe === text ? safe : `${safe}_${fingerprint(text).slice(0, 6)}`;
}

/** Inside the store, named for everything that makes it a probe of something else. */
export function defaultProbeFile({ store, settings }: Subject, { contrastSet }: Probe): string {
  const { method, target, position, condition } = settings;
  const parts = [method, contrastSet, target, position, condition?.toSorted().join("_")];
  const name = parts.flatMap((part) => (part === undefined ? [] : namePart(part))).join(".");
  return join(store.folder, "probes", `${name}.json`);
}
