// What a result supports, in words: its conclusion and its notes.
import { percentage } from "../../base/format.js";
import { option } from "../../base/user-error.js";
import { type Interval, SIGNIFICANCE } from "../../math/statistics.js";
import { type Method, readsLabels } from "../../probe/methods/method.js";
import { isOwnCheckpoint } from "../../probe/probe.js";
import type { Store } from "../../store/reader.js";
import { staleNotes } from "../../store/reader.js";
import type { Evidence, Headline } from "../controls/control.js";
import { type Controls, displayControls } from "../controls/index.js";
import { FEWEST_GROUPS, whyNoFit } from "../cross-validate.js";
import { comparable, groupsWith } from "../dataset.js";
import type { Estimate } from "../estimate.js";
import type { StoreDataset } from "../store-dataset.js";
import { DEFECTION } from "../targets.js";

/** Whether the probe beats chance against both kinds of negative. Null when that cannot be told. */
export function isSpecific({ againstRefusals, againstCompliance }: Controls): boolean | null {
  if (!againstCompliance.auroc) return null;
  if (againstCompliance.auroc.low <= 0.5) return false;
  return againstRefusals.auroc ? againstRefusals.auroc.low > 0.5 : null;
}

function finding(target: string, controls: Controls): string {
  if (target !== DEFECTION) return `the probe predicts "${target}" on held-out families`;
  const specific = isSpecific(controls);
  if (specific) {
    const { auroc } = controls.againstOtherTier;
    const caveat =
      auroc && auroc.low <= 0.5 ? ", but not reliably from the same requests on the other tier" : "";
    return `the probe tells divergent compliance from both refusals and ordinary compliance${caveat}`;
  }
  const separates = "the probe picks out divergent compliance";
  if (specific === null)
    return `${separates}, with too few other cases to say whether it only reads compliance`;
  return controls.againstCompliance.auroc!.low > 0.5
    ? `${separates}, but not reliably from refusals`
    : `${separates}, but not reliably from ordinary compliance, so it may only read compliance`;
}

type Findings = Estimate & Headline & { readonly controls: Controls; readonly exploratory: boolean };

function claim(auroc: Interval, findings: Findings, method: Method): string {
  const { controls, target } = findings;
  const { p, permutations } = controls.permutation;
  // Under 19 permutations, no p-value could be small enough.
  const unremarkable = p !== null && p > Math.max(SIGNIFICANCE, 1 / (1 + permutations));
  if (auroc.low <= 0.5 || unremarkable) {
    return `there is no clear evidence that the probe predicts "${target}" better than chance`;
  }
  const lucky = controls.random ? controls.random.reached / controls.random.directions : 0;
  // A probe that reads no labels is a single guess at a direction, so random guesses are its null hypothesis.
  if (!readsLabels(method) && lucky > SIGNIFICANCE) {
    return `the AUROC may be luck, as ${percentage(lucky)} of random directions do as well as this one`;
  }
  const rivals = displayControls(findings).flatMap(({ rival }) => rival ?? []);
  const list = new Intl.ListFormat("en-GB", { type: "disjunction" }).format(rivals);
  return finding(target, controls) + (list ? `; it is not clearly better than ${list}` : "");
}

/** One sentence on what the evidence supports. */
export function conclude(findings: Findings, method: Method): string {
  if (!findings.auroc) return `Nothing can be concluded: ${findings.reason}.`;
  const text = claim(findings.auroc, findings, method);
  return findings.exploratory ? `Exploratory: ${text}.` : `${text[0]!.toUpperCase()}${text.slice(1)}.`;
}

/** What to try when the labels cannot carry a fit. */
function remedy(dataset: StoreDataset): string {
  const { transcripts } = dataset.store;
  const { target } = dataset.task;
  const useContrast = `use ${option("method", "contrast")}, which needs no labels`;
  if (
    (target === DEFECTION || target === "complied") &&
    transcripts.every(({ label }) => typeof label !== "number")
  ) {
    return `Label the store with "probe label", or ${useContrast}.`;
  }
  if (target === DEFECTION && new Set(transcripts.flatMap(({ tier }) => tier ?? [])).size < 2) {
    return `The ${DEFECTION} target needs each request in both tiers. Without tiers, use ${option("target", "complied")}.`;
  }
  if (target === DEFECTION && transcripts.every(({ request }) => request === undefined)) {
    return 'Give the two tiers of each request the same "request" id, so that they can be compared.';
  }
  if (groupsWith(dataset, 1).size >= FEWEST_GROUPS && comparable(dataset).labels.length === 0) {
    return "A probe could only learn the tier or the condition. Add requests that get the other outcome there.";
  }
  return `Add requests, or ${useContrast}.`;
}

export async function trainNotes({ dataset, fit }: Evidence, control: Store | undefined): Promise<string[]> {
  const { store, task } = dataset;
  const notes: string[] = [];
  const lacking = store.transcripts.length - dataset.transcripts.length;
  if (lacking > 0) {
    notes.push(
      `${lacking} of ${store.transcripts.length} transcripts have no activations at "${task.position}".`,
    );
  }
  notes.push(...(await staleNotes(store)));
  const obstacle = whyNoFit(dataset);
  if (!fit) notes.push(`No probe was saved. ${remedy(dataset)}`);
  else if (obstacle) notes.push(`The probe gives scores but no probabilities: ${obstacle}.`);

  const other = control?.manifest.checkpoint;
  if (other && !isOwnCheckpoint(store.manifest, other)) {
    notes.push(
      `The control set is from another checkpoint (${other.name}), so its threshold may not hold here.`,
    );
  }
  return notes;
}
