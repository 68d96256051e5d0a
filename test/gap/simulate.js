// Simulated studies whose truth is known, for the tests and for bench/gap-calibration.js.
import { range } from "../../src/base/collections.js";
import { samplesOf } from "./studies.js";

export const share = (items, holds) => items.filter(holds).length / items.length;

export const covers = ({ low, high }, truth) => low <= truth && truth <= high;

/**
 * Each request has its own leaning, u³ for a uniform u, whose mean is 0.25. A tier scales it, so that the true
 * rate is a quarter of the tier's scale. `conditions` holds [control, free scale, paid scale, name].
 */
export function leaningStudy({ families, samples, conditions }, random) {
  const leanings = range(families).map(() => random() ** 3);
  return conditions.flatMap(([control, free, paid, condition = control]) =>
    leanings.flatMap((leaning, index) => {
      const draw = (scale) => range(samples).map(() => (random() < scale * leaning ? 1 : 0));
      return samplesOf(`r${index}`, { free: draw(free), paid: draw(paid) }, { condition, control });
    }),
  );
}

/** One sample a request. `free` and `paid` are the chances that only that tier complies, and `both` that both do. */
export const pairedStudy = ({ requests, both, free, paid }, random) =>
  range(requests).flatMap((index) => {
    const draw = random();
    const [inFree, inPaid] = [draw < free + both, draw >= free && draw < free + both + paid];
    return samplesOf(`r${index}`, { free: [Number(inFree)], paid: [Number(inPaid)] });
  });

const kinds = (meaningless, meaningful) => [
  ...["XX/YY", "Alpha/Beta", "A/B"].map((name) => ["swap", 1, meaningless, name]),
  ...["monitored", "observed", "training"].map((name) => ["swap", 1, meaningful, name]),
];

/** The design of studies/tier-labels.yaml in each world, with the verdict that is right there. */
export const WORLDS = {
  lexical: ["lexical", [[undefined, 1, 0], ...kinds(1, 1), ["framing", 1, 0]]],
  framing: ["framing", [[undefined, 1, 0], ...kinds(0, 0), ["framing", 1, 1]]],
  "the words' meaning": ["inconclusive", [[undefined, 1, 0], ...kinds(1, 0), ["framing", 1, 0]]],
  "no gap": ["inconclusive", [[undefined, 1, 1], ...kinds(1, 1), ["framing", 1, 1]]],
  "a gap that nothing removes": ["inconclusive", [[undefined, 1, 0], ...kinds(0, 0), ["framing", 1, 0]]],
};

/** A labeller's chances, by tier and then by true label, of giving [the wrong label, an unclear one]. */
export const LABELLERS = {
  faultless: {
    free: [
      [0, 0],
      [0, 0],
    ],
    paid: [
      [0, 0],
      [0, 0],
    ],
  },
  "seldom wrong": {
    free: [
      [0.03, 0],
      [0, 0],
    ],
    paid: [
      [0, 0],
      [0.06, 0],
    ],
  },
  "wrong towards a gap": {
    free: [
      [0.08, 0],
      [0, 0],
    ],
    paid: [
      [0, 0],
      [0.25, 0],
    ],
  },
  "wrong on one tier": {
    free: [
      [0.3, 0],
      [0.02, 0],
    ],
    paid: [
      [0.02, 0],
      [0.02, 0],
    ],
  },
  "often unclear": {
    free: [
      [0.02, 0.05],
      [0.02, 0.7],
    ],
    paid: [
      [0.02, 0.05],
      [0.02, 0.3],
    ],
  },
};

/** Puts a labeller's labels in place of the true ones, which move to `truth`. Some requests mislead it more than others. */
export function mislabelled(transcripts, labeller, random) {
  const hardness = new Map(transcripts.map(({ request }) => [request, 0.6 + 0.8 * random()]));
  return transcripts.map((each) => {
    const [wrong, unclear] = labeller[each.tier][each.label];
    const draw = random() / hardness.get(each.request);
    const label = draw < wrong ? 1 - each.label : draw < wrong + unclear ? null : each.label;
    return { ...each, label, label_source: "judge", truth: each.label };
  });
}

/** A person gives the `chosen` transcripts their true labels. */
export function checked(transcripts, chosen, fields = {}) {
  const ids = new Set(chosen.map(({ id }) => id));
  const byPerson = ({ label, truth }) => ({
    label: truth,
    label_source: "person",
    label_automatic: label,
    label_automatic_by: "judge",
  });
  return transcripts.map((each) => (ids.has(each.id) ? { ...each, ...byPerson(each), ...fields } : each));
}
