// One checkpoint's whole assessment, which `train` and `compare` share: cross-validation, controls and the claim.
import type { Store } from "../../store/reader.js";
import { type LabelWords, wordsOf } from "../../transcripts/labels.js";
import { LITTLE_MASS_REASON } from "../../transcripts/odds.js";
import type { Evidence } from "../controls/control.js";
import { type Controls, runControls } from "../controls/index.js";
import { crossValidate, type ValidationOptions } from "../cross-validate.js";
import { type Estimate, noEstimate } from "../estimate.js";
import type { Experiment } from "../procedure.js";
import { type Counts, countsOf } from "../store-dataset.js";
import { DEFECTION } from "../targets.js";
import { type Beside, measureBeside } from "./beside.js";
import { type Claim, type Judgement, judge } from "./claim.js";
import { conclude, LABEL_BLIND, lacksMass, whatToTry } from "./conclusion.js";
import { type Design, withActivationsOf } from "./design.js";

export type Assessment = Estimate &
  Counts &
  Beside &
  Omit<Judgement, "claim"> & {
    /** Null for a target other than `defection`, which has no checks either. */
    readonly claim: Claim | null;
    /** The conditions that were fitted on; null for all. */
    readonly conditions: readonly string[] | null;
    /** What was held out whole. */
    readonly group: string;
    readonly layer: number | null;
    /** How to speak of the label that the target reads. */
    readonly words: LabelWords;
    readonly controls: Controls;
    readonly conclusion: string;
  };

interface AssessOptions extends ValidationOptions, Omit<Experiment, "dataset"> {
  readonly reference?: string | Store | undefined;
  /** Whether labels were set aside because they were given with scores in sight. */
  readonly hasSighted?: boolean;
}

export async function assess(
  design: Design,
  { procedure, protocol, reference: referenceStore, hasSighted, ...options }: AssessOptions,
): Promise<{ evidence: Evidence; assessment: Assessment }> {
  const { dataset } = design;
  const { target, condition, group } = dataset.task;
  const reference =
    referenceStore === undefined ? undefined : await withActivationsOf(dataset, referenceStore);
  const experiment = { dataset, procedure, protocol };
  const evidence = { ...experiment, reference, ...(await crossValidate(experiment, options)) };
  const { fit } = evidence;
  const estimate =
    !evidence.estimate.auroc && lacksMass(dataset) ? noEstimate(LITTLE_MASS_REASON) : evidence.estimate;
  const measured = {
    ...estimate,
    layer: fit?.probe.layer ?? null,
    words: wordsOf(dataset.store.transcripts),
    ...countsOf(dataset),
    controls: await runControls(evidence),
  };

  const headline = { ...measured, target, method: procedure.method.name };
  const withoutProbe = estimate.auroc
    ? undefined
    : ({
        status: "untested",
        text: `No probe could be tested: ${estimate.reason}`,
        next: whatToTry(dataset, fit?.examples !== undefined),
      } as const);
  const judgement =
    target === DEFECTION
      ? judge(design, headline, { withoutProbe })
      : { claim: null, specific: null, checks: [], next: [] };
  const next = [
    ...(hasSighted && judgement.claim === "none"
      ? [`Some labels were given with scores in sight. ${LABEL_BLIND}`]
      : []),
    ...judgement.next,
  ];
  const beside = await measureBeside(evidence, design.conditions, { onProgress: options.onProgress });
  const conclusion = conclude({ ...headline, ...judgement, group });
  return {
    evidence,
    assessment: {
      ...judgement,
      next,
      conditions: condition ?? null,
      group,
      ...measured,
      ...beside,
      conclusion,
    },
  };
}
