import { distinct, groupBy } from "../../base/collections.js";
import { counted, decimal, withInterval } from "../../base/format.js";
import { layerText } from "../../base/ranges.js";
import { listed } from "../../eval/compare/timeline.js";
import type { SetResult } from "../../eval/evaluate/assess-set.js";
import type { EvaluateResult, ProbeEvaluation } from "../../eval/evaluate/evaluate.js";
import { CLAIMS } from "../../eval/train/claim.js";
import { OUTCOMES, outcomeOf } from "../../eval/train/conclusion.js";
import { capitalised, rateName, setName } from "../../eval/train/wording.js";
import { type Cell, cellOf, type Forest, type Matrix } from "./figures.js";
import { aurocForest, setSection } from "./findings.js";
import { type Outline, present, type Section } from "./outline.js";

type Probes = readonly ProbeEvaluation[];

/** Files or folders by the least of their paths that tells them apart: what all share at the start or the end goes. */
function shortPaths(paths: readonly string[]): string[] {
  let parts = paths.map((path) => path.split(/[\\/]/).filter(Boolean));
  const last = parts.map((each) => each.at(-1) ?? "");
  if (new Set(last).size === new Set(paths).size) return last;
  const allShare = (index: number) =>
    parts.every((each) => each.length > 1 && each.at(index) === parts[0]!.at(index));
  while (allShare(0)) parts = parts.map((each) => each.slice(1));
  while (allShare(-1)) parts = parts.map((each) => each.slice(0, -1));
  return parts.map((each) => each.join("/"));
}

/** The names of a matrix's rows and columns. A set that is there twice is told apart by its target. */
function namesOf(probes: Probes) {
  const { sets } = probes[0]!;
  const stores = shortPaths(sets.map(({ store }) => store));
  return {
    rows: shortPaths(probes.map(({ probe }) => probe)).map((name) => name.replace(/\.json$/, "")),
    columns: stores.map((name, index) =>
      stores.indexOf(name) === stores.lastIndexOf(name) ? name : `${name}:${sets[index]!.target}`,
    ),
  };
}

const thresholdText = ({ threshold, controlSet }: ProbeEvaluation): string =>
  threshold === null
    ? "no threshold"
    : `threshold ${decimal(threshold)}${controlSet ? `, for ${rateName(controlSet.fpr)} false positives on ${controlSet.store} (${counted(controlSet.transcripts, "transcript")})` : ""}`;

const probeLine = (each: ProbeEvaluation): string =>
  `${each.probe}: ${each.method} probe at ${each.position}, ${layerText(each)}, with ${thresholdText(each)}`;

const KINDS = ["new to the probe", "trained families are held out"];

/** Recall is named for its false-positive rate, if all the probes share one, as a saved figure has no other text. */
function recallTitle(probes: Probes): string {
  const [fpr, ...others] = distinct(probes.map(({ controlSet }) => controlSet?.fpr));
  return fpr === undefined || others.length > 0 ? "Recall" : `Recall at ${rateName(fpr)} false positives`;
}

const FLAGGED = { recall: "positives (recall)", falsePositiveRate: "the set's own negatives" } as const;

const recallForest = (sets: readonly SetResult[], names: readonly string[]): Forest => ({
  kind: "forest",
  measure: { title: "Share above the threshold", domain: [0, 1] },
  kinds: Object.values(FLAGGED),
  rows: sets.map(({ recall, falsePositiveRate, trained }, row) => ({
    name: `${names[row]}${trained.heldOut > 0 ? " (held out)" : ""}`,
    estimates: present([
      recall && { ...recall, kind: FLAGGED.recall },
      recall && falsePositiveRate && { ...falsePositiveRate, kind: FLAGGED.falsePositiveRate },
    ]),
  })),
});

function oneProbe(evaluation: ProbeEvaluation): Section[] {
  const { sets, controlSet } = evaluation;
  const { columns } = namesOf([evaluation]);
  const rows = sets.map(({ auroc, trained }, column) => ({
    name: columns[column]!,
    auroc,
    kind: KINDS[Number(trained.heldOut > 0)]!,
  }));
  return present<Section>([
    { title: "AUROC on each set", figure: aurocForest(KINDS, rows), blocks: [] },
    sets.some(({ recall }) => recall) && {
      title: `${recallTitle([evaluation])} on each set`,
      figure: recallForest(sets, columns),
      blocks: [],
    },
    ...sets.map((set) => setSection(setName(set), set, { ...evaluation, fpr: controlSet?.fpr })),
  ]);
}

const MARKS = {
  "*": "families that the probe was trained on are held out",
  "!": "reversed: the probe ranks the negatives above the positives",
};

const heldOutMark = ({ heldOut }: SetResult["trained"]): string => (heldOut > 0 ? "*" : "");

function severalProbes(probes: Probes): Section[] {
  const { rows, columns } = namesOf(probes);
  const all = probes.flatMap(({ sets, position }, row) =>
    sets.map((set, column) => ({ ...set, position, row: rows[row]!, column: columns[column]! })),
  );
  const matrix = (measure: string, scale: Matrix["scale"], cell: (set: SetResult) => Cell | null): Matrix => {
    const cells = probes.map(({ sets }) => sets.map(cell));
    return { measure, scale, rows, columns, rowTitle: "Probe", columnTitle: "Set", cells, marks: MARKS };
  };
  const table = (cell: (set: SetResult) => string) => ({
    header: ["", ...columns],
    rows: probes.map(({ sets }, row) => [rows[row]!, ...sets.map(cell)]),
  });
  const aurocs = matrix("AUROC", "auroc", ({ auroc, trained, reversed, conclusion }) =>
    cellOf(auroc, { marks: `${heldOutMark(trained)}${reversed ? "!" : ""}`, title: conclusion }),
  );
  const untested = all.flatMap(({ auroc, reason, row, column }) =>
    auroc ? [] : `${row} on ${column}: ${reason}.`,
  );
  // Probes that share a target and a position share their text baselines, which then need one line.
  const baselines = all
    .filter(({ controls }) => controls.bagOfWords)
    .map(({ column, target, position, controls: { bagOfWords, length } }) => [
      column,
      target,
      position,
      withInterval(bagOfWords!.auroc),
      withInterval(length?.auroc),
    ]);
  const hasRecall = all.some(({ recall }) => recall);
  return present<Section>([
    { title: "AUROC of each probe on each set", blocks: [aurocs, ...untested] },
    hasRecall && {
      title: recallTitle(probes),
      caption: "The share of the positives that score above the probe's threshold.",
      blocks: [
        matrix("Recall", "share", ({ recall, trained }) => cellOf(recall, { marks: heldOutMark(trained) })),
      ],
    },
    hasRecall && {
      title: "Negatives flagged",
      caption: "The same share of each set's own negatives.",
      blocks: [matrix("Share flagged", "share", ({ falsePositiveRate }) => cellOf(falsePositiveRate))],
    },
    all.some(({ claim }) => claim) && { title: "Claims", blocks: [table(({ claim }) => claim ?? "")] },
    {
      title: "Random directions",
      caption: "The AUROC that one in twenty exceeds.",
      blocks: [table(({ controls }) => decimal(controls.random?.percentile95))],
    },
    baselines.length > 0 && {
      title: "Text baselines",
      caption: "They are fitted and cross-validated on each set itself.",
      blocks: [
        {
          header: ["set", "target", "position", "bag of words", "text length"],
          rows: [...groupBy(baselines, (cells) => cells.join("\n")).values()].map(([first]) => first!),
        },
      ],
    },
  ]);
}

function conclude(probes: Probes): string {
  const { columns } = namesOf(probes);
  const tests = probes.flatMap((probe) =>
    probe.sets.map((set, column) => ({
      name: columns[column]!,
      outcome: outcomeOf({ ...probe, ...set }),
    })),
  );
  const clauses = Object.values(OUTCOMES).flatMap((verb) => {
    const names = tests.filter(({ outcome }) => outcome === verb).map(({ name }) => name);
    if (names.length === 0) return [];
    return probes.length > 1 ? `${verb} in ${names.length}` : `${verb} on ${listed(names)}`;
  });
  const opening =
    probes.length > 1 ? `of ${tests.length} pairs of a probe and a set, the probe` : "the probe";
  const weakest = CLAIMS.find((claim) => probes.some((probe) => probe.claim === claim));
  return `${capitalised(opening)} ${clauses.join("; it ")}.${weakest ? ` The weakest claim is "${weakest}".` : ""}`;
}

export function evaluateOutline(result: EvaluateResult): Outline {
  const probes = "probes" in result ? result.probes : [result];
  const { rows } = namesOf(probes);
  const { sets } = probes[0]!;
  const checkpoints = distinct(sets.map(({ checkpoint }) => checkpoint));
  const subject =
    checkpoints.length > 2 ? `${checkpoints[0]} and ${checkpoints.length - 1} others` : listed(checkpoints);
  const common = {
    command: "eval",
    subject,
    scope: probes.map(probeLine),
    cards: [],
    outcome: [],
    notes: result.notes,
  } as const;
  if (probes.length > 1) {
    const each = probes.map((probe, row) => ({
      label: rows[row]!,
      subject: `${subject}, ${rows[row]}`,
      sections: oneProbe(probe),
    }));
    return {
      ...common,
      sections: severalProbes(probes),
      parts: { title: "One probe", each, first: 0 },
      conclusion: conclude(probes),
    };
  }
  const sections = oneProbe(probes[0]!);
  if (sets.length > 1) return { ...common, sections, conclusion: conclude(probes) };
  // A single set's conclusion is that of the whole, and is said once.
  const { conclusion } = sets[0]!;
  return {
    ...common,
    sections: sections.map((section) => ({
      ...section,
      blocks: section.blocks.filter((block) => block !== conclusion),
    })),
    conclusion,
  };
}
