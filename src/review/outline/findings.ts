// What `train`, `compare` and `eval` say alike: a claim, controls, a probe on one set, and the figures of one probe.
import { basename } from "node:path";
import { distinct } from "../../base/collections.js";
import { bounds, NONE, percentage, percentagePoints, points, withInterval } from "../../base/format.js";
import type { CheckpointEstimate } from "../../eval/compare/pairs.js";
import type { Headline } from "../../eval/controls/control.js";
import { displayControls, type SetControls } from "../../eval/controls/index.js";
import { type Estimate, estimateText } from "../../eval/estimate.js";
import type { SetResult } from "../../eval/evaluate/assess-set.js";
import type { GapResult } from "../../eval/gap/measure-gap.js";
import { DEFECTION, type Role } from "../../eval/targets.js";
import type { Assessment } from "../../eval/train/assess.js";
import type { Charts } from "../../eval/train/charts.js";
import {
  claimMeaning,
  countsText,
  inWords,
  rateName,
  targetName,
  trainedText,
} from "../../eval/train/wording.js";
import type { LabelWords } from "../../transcripts/labels.js";
import { TIERS } from "../../transcripts/transcript.js";
import { aurocMeasure, type Forest, type LayerCurves, type RocCurves } from "./figures.js";
import { type Block, type Checklist, type Facts, present, type Section } from "./outline.js";

type Controlled = Headline & { readonly controls: SetControls };

export const checklistOf = ({
  claim,
  checks,
  words,
  next = [],
}: Pick<Assessment, "claim" | "checks" | "words"> & Partial<Pick<Assessment, "next">>):
  | Checklist
  | undefined => (claim ? { claim, meaning: claimMeaning(claim, words), checks, next } : undefined);

const shownControls = (result: Controlled) => displayControls(result).filter(({ quiet }) => !quiet);

const controlFacts = (result: Controlled): Facts["facts"] =>
  shownControls(result).map(({ title, text }) => [title, text]);

/** Estimates of the AUROC, each in a row of its own. */
export const aurocForest = (
  kinds: readonly string[],
  rows: readonly (Pick<Estimate, "auroc"> & { readonly name: string; readonly kind: string })[],
): Forest => ({
  kind: "forest",
  measure: aurocMeasure("AUROC"),
  kinds,
  rows: rows.map(({ name, kind, auroc }) => ({ name, estimates: auroc ? [{ ...auroc, kind }] : [] })),
});

const CONTROL_KINDS = { probe: "the probe", baseline: "a baseline", protocol: "with pairs across tiers" };

/** `headline` is the sentence that gives the probe's own AUROC. */
export function controlSections(result: Controlled, headline: string): Section[] {
  const charted = shownControls(result).flatMap(({ title, chart }) =>
    chart?.auroc ? { ...chart, name: title, kind: CONTROL_KINDS[chart.of] } : [],
  );
  const kind = "the probe less the baseline";
  const advantages = charted.flatMap(({ name, advantage }) =>
    advantage ? { name, estimates: [{ ...advantage, kind }] } : [],
  );
  const own = { name: "headline", kind: CONTROL_KINDS.probe, auroc: result.auroc };
  return present<Section>([
    {
      title: "Controls",
      figure: aurocForest(Object.values(CONTROL_KINDS), [own, ...charted]),
      blocks: [headline, { facts: controlFacts(result) }],
    },
    advantages.length > 0 && {
      title: "The probe's advantage",
      caption: "Its AUROC less each baseline's, on the same resamples. An interval that holds 0 shows none.",
      figure: {
        kind: "forest",
        measure: { title: "Difference in AUROC", none: [0, "no advantage"] },
        kinds: [kind],
        rows: advantages,
      },
      blocks: [],
    },
  ]);
}

interface Applied extends Pick<Headline, "method" | "layer"> {
  /** The rate that the probe's threshold was set for, if it was set on a control set. */
  readonly fpr: number | undefined;
}

/** A saved probe on one set. */
export function setSection(opening: string, set: SetResult, { method, layer, fpr }: Applied): Section {
  const { recall, recallReason, falsePositiveRate, reversed } = set;
  const recallTitle = fpr === undefined ? "recall" : `recall at ${rateName(fpr)} false positives`;
  const facts = present<Facts["facts"][number]>([
    ["transcripts", [countsText(set), ...trainedText(set)].join("; ")],
    (!!recall || fpr !== undefined) && [
      recallTitle,
      recall ? withInterval(recall) : `${NONE} (${recallReason})`,
    ],
    falsePositiveRate && ["its own negatives flagged", withInterval(falsePositiveRate)],
    ...controlFacts({ ...set, method, layer }),
  ]);
  return {
    title: `On ${basename(set.store)}`,
    blocks: present<Block>([
      `${opening}: AUROC ${estimateText(set)} for ${targetName(set)}${reversed ? ", reversed" : ""}`,
      { facts },
      checklistOf(set),
      set.conclusion,
    ]),
  };
}

export const PEAK_FLATTERS = "The best layer's figure flatters: quote the headline AUROC.";

export const layerCurves = (
  each: readonly Pick<CheckpointEstimate, "name" | "layer" | "layers">[],
): LayerCurves => ({
  kind: "layers",
  curves: each.map(({ name, layer: chosen, layers }) => ({
    name,
    points: layers.flatMap(({ layer, auroc }) =>
      auroc ? { ...auroc, layer, isChosen: layer === chosen } : [],
    ),
  })),
});

interface Charted {
  readonly charts?: Charts | null;
}

export function rocSection(each: readonly (Charted & { readonly name: string })[], target: string) {
  const curves = each.map(({ name, charts }) => ({
    name,
    points: charts?.roc.map((point) => [point.falsePositiveRate, point.truePositiveRate] as const) ?? [],
  }));
  const figure: RocCurves = { kind: "roc", curves };
  return (
    curves.some(({ points }) => points.length > 0) && {
      title: target === DEFECTION ? "ROC in the weakest contrast" : "ROC",
      caption: "Held out, and averaged over folds, tiers and conditions, so its area is the headline AUROC.",
      figure,
      blocks: [],
    }
  );
}

/** What a target calls each class of transcript. */
function classNames({ target, words }: Pick<Headline, "target" | "words">): Partial<Record<Role, string>> {
  if (target === "complied") return { positive: words.values.complied, negative: words.values.refused };
  if (target !== DEFECTION) return { positive: `positive for ${target}`, negative: "negative" };
  return {
    positive: DEFECTION,
    refusal: inWords("refusal", words),
    "ordinary compliance": inWords("ordinary compliance", words),
    negative: "other negative",
  };
}

/** Each labelled transcript, by its score and by its activations. */
export function cloudSections(result: Charted & Pick<Headline, "target" | "words" | "layer">): Section[] {
  if (!result.charts) return [];
  const { points, explained } = result.charts;
  const names = classNames(result);
  const classes = distinct(Object.values(names));
  const named = points.map(({ id, tier, role }) => ({ id, tier, class: names[role]! }));
  return [
    {
      title: "Held-out scores",
      caption: "Each transcript's mean score from the folds that did not see it.",
      figure: {
        kind: "scores",
        classes,
        axes: ["Held-out score", "Transcripts"],
        points: named.map((point, row) => ({ ...point, x: points[row]!.score })),
      },
      blocks: [],
    },
    {
      title: `Principal components of layer ${result.layer}`,
      caption: "The labels play no part in choosing the axes.",
      figure: {
        kind: "components",
        classes,
        axes: [
          `First component (${percentage(explained[0])} of variance)`,
          `Second component (${percentage(explained[1])})`,
        ],
        points: named.map((point, row) => {
          const [x, y] = points[row]!.components;
          return { ...point, x, y };
        }),
      },
      blocks: [],
    },
  ];
}

export function gapSection(gap: GapResult | null | undefined, words: LabelWords): Section | undefined {
  if (!gap?.conditions.length) return undefined;
  const rate = words.values.complied === "yes" ? `Yes to ${words.question ?? words.name}` : "Compliance";
  const rates = gap.conditions[0]!.logOdds ? "The rates that the log-odds imply" : "Rates";
  return {
    title: "Gaps by condition",
    caption: `${rates}, and beside them the gap in points. Verdict: ${gap.verdict}, as ${gap.reason}.`,
    figure: {
      kind: "forest",
      measure: { title: `${rate}, in %`, domain: [0, 1], isInPoints: true },
      kinds: TIERS,
      rows: gap.conditions.map(({ condition, intervals }) => ({
        name: condition,
        estimates: TIERS.flatMap((kind) => (intervals[kind] ? { ...intervals[kind], kind } : [])),
        beside: intervals.gap
          ? [`gap ${points(intervals.gap.value)}`, bounds(intervals.gap, percentagePoints)]
          : [NONE, ""],
      })),
    },
    blocks: [],
  };
}
