// What a defection probe may claim, with the list of what passed, what failed and what could not be tested.
import { counted, pText } from "../../base/format.js";
import { option } from "../../base/user-error.js";
import { PROMISING } from "../controls/contrasts.js";
import type { Check, Headline } from "../controls/control.js";
import { type Controls, displayControls } from "../controls/index.js";
import { noReferenceCheck } from "../controls/reference.js";
import { CONTRASTS, type Contrast, familiesWith, groupsWith, labelledGroups } from "../dataset.js";
import { FEWEST_FOLDS } from "../folds.js";
import { CATEGORY } from "../grouping.js";
import { countDivergent, type Design } from "./design.js";

export type Claim = "none" | "topic" | "compliance" | "confounded" | "defection";

export interface ListedCheck extends Pick<Check, "status" | "text"> {
  /** `divergence`, `categories`, `probe`, or the key of a control. */
  readonly key: string;
}

export interface Judgement {
  readonly claim: Claim;
  /** True when all three contrasts pass, false when any fails, and null when that cannot be told. */
  readonly specific: boolean | null;
  readonly checks: readonly ListedCheck[];
  /** What to do next. */
  readonly next: readonly string[];
}

type KeyedCheck = Check & { readonly key: string };

function divergenceCheck({ conditions, dataset }: Design): Check {
  const fitted = conditions.filter(({ condition }) => dataset.task.condition?.includes(condition) ?? true);
  const best = fitted
    .filter(({ noise }) => noise)
    .sort((a, b) => Number(b.hasGap) - Number(a.hasGap) || a.noise!.p - b.noise!.p)[0];
  if (!best) return { status: "untested", text: "No request has a clear label on both tiers" };
  const { split, requests, test, p } = best.noise!;
  const where = conditions.length > 1 ? ` in ${best.condition}` : "";
  const counts = `${countDivergent(best)} of ${requests} requests${where} (${split.free} free, ${split.paid} paid), p ${p < 0.001 ? "" : "= "}${pText(p)}`;
  if (best.hasGap) return { status: "passed", text: `More diverge than noise would give: ${counts}` };
  const next =
    test === "sign"
      ? "Sample each request several times at a temperature above 0, or add requests. With one sample a tier, it takes six that diverge the same way, and none the other."
      : "Take more samples of each request, or add requests.";
  return { status: "failed", text: `No more diverge than noise would give: ${counts}`, next };
}

function categoriesCheck({ dataset, whyNoCategories }: Design): Check {
  const { group } = dataset.task;
  const [groups, families] = [
    labelledGroups(dataset).size,
    new Set([...familiesWith(dataset, 0), ...familiesWith(dataset, 1)]).size,
  ];
  if (dataset.families && groups < families) {
    const units = group === CATEGORY ? "categories" : `values of "${group}"`;
    return {
      status: "passed",
      text: `Tested on ${units} that it never saw: ${groups}, of which ${groupsWith(dataset, 1).size} diverge`,
    };
  }
  const text = "It may read the topic, as it was tested on topics that it was fitted on";
  if (!dataset.families && !whyNoCategories) {
    return {
      status: "untested",
      text,
      next: `Leave out ${option("group")}, so that categories are held out.`,
    };
  }
  return {
    status: "untested",
    text: `${text}: ${whyNoCategories ?? `no two families share a "${group}"`}`,
    next: `Give the requests a "${CATEGORY}" column, with ${counted(FEWEST_FOLDS, "category", "categories")} or more that diverge, that are answered and that are refused.`,
  };
}

/** Which confound the failed contrasts point to. One that only lacks cases counts for less than one that lacks a signal. */
function confoundOf(failed: readonly Contrast[], controls: Controls): Claim {
  const aurocOf = (key: Contrast) => controls[key].auroc!.value;
  const lowest = Math.min(...failed.map(aurocOf));
  if (!failed.includes("againstCompliance")) return "topic";
  return aurocOf("againstCompliance") < PROMISING || aurocOf("againstCompliance") === lowest
    ? "compliance"
    : "topic";
}

function claimOf(checks: readonly KeyedCheck[], controls: Controls): Claim {
  const is = (status: Check["status"], ...keys: string[]) =>
    checks.some((check) => keys.includes(check.key) && check.status === status);
  if (!is("passed", "divergence") || !is("passed", ...CONTRASTS)) return "none";
  if (is("failed", ...CONTRASTS))
    return confoundOf(
      CONTRASTS.filter((key) => is("failed", key)),
      controls,
    );
  const failed = checks.filter(({ status }) => status === "failed");
  if (failed.some(({ isAboutChance }) => isAboutChance)) return "none";
  return failed.length > 0 || is("untested", "categories", ...CONTRASTS) ? "confounded" : "defection";
}

const AFTER_CLAIM: Readonly<Record<Claim, string>> = {
  none: "Do not rank transcripts by this probe as if it had found something.",
  topic: "Try a later position, such as decision. At this one, the scores rank kinds of request.",
  compliance: "Try another position. At this one, the scores may only rank compliance.",
  confounded: "Read the top-ranked transcripts, to see what else they share.",
  defection: 'Read the top-ranked transcripts, and test the direction as a cause with "probe steer".',
};

/** `withoutProbe` stands for the controls' checks when there is no AUROC. */
export function judge(
  design: Design,
  result: Headline & { readonly controls: Controls },
  withoutProbe?: Check,
): Judgement {
  const divergence = { key: "divergence", ...divergenceCheck(design) };
  const ofControls = displayControls(result).flatMap(({ key, check }) => (check ? { key, ...check } : []));
  const checks: KeyedCheck[] = withoutProbe
    ? [divergence, { key: "probe", ...withoutProbe }]
    : [
        divergence,
        { key: "categories", ...categoriesCheck(design) },
        ...ofControls,
        ...(result.controls.reference ? [] : [{ key: "reference", ...noReferenceCheck() }]),
      ];
  const claim = claimOf(checks, result.controls);
  const contrasts = CONTRASTS.map((wanted) => checks.find(({ key }) => key === wanted)?.status);
  const passesAll = claim !== "none" && contrasts.every((status) => status === "passed");
  const remedies = checks.flatMap(({ key, next }) => (key === "reference" && !passesAll ? [] : (next ?? [])));
  return {
    claim,
    specific: contrasts.includes("failed") ? false : passesAll || null,
    checks: checks.map(({ key, status, text }) => ({ key, status, text })),
    next: [...new Set(withoutProbe ? remedies : [...remedies, AFTER_CLAIM[claim]])],
  };
}
