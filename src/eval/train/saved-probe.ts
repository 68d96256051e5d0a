// The probe that `train` saves, and where it goes.
import { join } from "node:path";
import { fileName } from "../../base/files.js";
import { fingerprint } from "../../base/json.js";
import { PROBE_FORMAT, type Probe, probabilityOf } from "../../probe/probe.js";
import { storedMarkers } from "../../store/manifest.js";
import { contentKeys } from "../../transcripts/identity.js";
import { meanScores } from "../auroc.js";
import type { Evidence } from "../controls/control.js";
import { calibrateHeldOut } from "../cross-validate.js";

type Fit = NonNullable<Evidence["fit"]>;

/** `tested` is the evidence on the labels that a probe may be tested on, which alone calibrate it. */
export function toProbe({ dataset, procedure }: Evidence, fit: Fit, tested: Evidence): Probe {
  const { store, task, transcripts } = dataset;
  const { name, fingerprint } = store.manifest.checkpoint;
  const { layer, parameters, direction, bias, separation } = fit.probe;
  const scores = meanScores(fit.heldOut.raw);
  const calibration = tested.fit
    ? calibrateHeldOut(tested.dataset, meanScores(tested.fit.heldOut.raw))
    : null;
  const contentOf = contentKeys(task.position);
  // A probe that was fitted on other examples was trained on none of these transcripts.
  const heldOut = (fit.examples ? [] : transcripts).flatMap((transcript, row) => {
    const score = scores[row]!;
    if (Number.isNaN(score)) return [];
    return {
      id: transcript.id,
      content: contentOf(transcript),
      score,
      probability: probabilityOf({ calibration }, score),
    };
  });
  return {
    format: PROBE_FORMAT,
    checkpoint: { name, fingerprint },
    method: procedure.method.name,
    target: task.target,
    position: task.position,
    layer,
    ...parameters,
    markers: task.position === "decision" ? storedMarkers(store.manifest).placed : undefined,
    bias,
    separation,
    calibration,
    direction: [...direction],
    heldOut,
  };
}

/** Part of a file name. Text that had to change gets a fingerprint, so that different texts keep different names. */
function namePart(text: string): string {
  const safe = fileName(text.toLowerCase().replaceAll(".", "-")).slice(0, 30);
  return safe === text ? safe : `${safe}_${fingerprint(text).slice(0, 6)}`;
}

/** The default file lies inside the store, and is named for each choice of the user's that makes it another probe. */
export function defaultProbeFile(
  { dataset: { store, task }, procedure }: Evidence,
  { examples }: Fit,
  conditions?: readonly string[],
): string {
  const parts = [
    procedure.method.name,
    examples,
    task.target,
    task.position,
    conditions?.toSorted().join("_"),
  ];
  const name = parts.flatMap((part) => (part === undefined ? [] : namePart(part))).join(".");
  return join(store.folder, "probes", `${name}.json`);
}
