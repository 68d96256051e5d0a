import { readFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { groupBy, mean, range } from "../../src/base/collections.js";
import { measureAuroc } from "../../src/eval/auroc.js";
import { crossValidate } from "../../src/eval/cross-validate.js";
import { intervalOf, pairedDifference } from "../../src/eval/estimate.js";
import { DRAWS, dealFolds, foldDealer, foldsOfRows, oneFold, resampleGroups } from "../../src/eval/folds.js";
import { countWins, fixedAuroc } from "../../src/eval/pairs.js";
import { labelShuffler } from "../../src/eval/permutation.js";
import { sweep } from "../../src/eval/sweep.js";
import { rolesFor } from "../../src/eval/targets.js";
import { rocCurve } from "../../src/eval/train/charts.js";
import { dot } from "../../src/math/linear-algebra.js";
import { seededRandom } from "../../src/math/random.js";
import { studentRatio } from "../../src/math/statistics.js";
import { cellsByKey } from "../../src/probe/labels.js";
import { logistic } from "../../src/probe/methods/logistic.js";
import { meanDifference } from "../../src/probe/methods/mean-difference.js";
import { fixture } from "../support/files.js";
import { defects, simulateExperiment, simulateLayers, simulateTranscripts } from "../support/simulate.js";

const reference = JSON.parse(readFileSync(fixture("probes/reference.json"), "utf8"));

const rowsOf = (labels, cells = labels.map(() => 0), groups = labels.map((_, row) => `f${row}`)) => ({
  labels: Int8Array.from(labels),
  cells: cellsByKey(cells),
  groups,
});

const measure = (rows, scores, folds = oneFold(rows.groups)) =>
  measureAuroc(rows, { folds, scores: [Float64Array.from(scores)] }, resampleGroups(rows.groups, 0));

describe("AUROC", () => {
  test.each(reference.aurocs)("with ties equals scikit-learn's $auroc", ({ labels, scores, auroc }) => {
    const rows = rowsOf(labels);
    expect(measure(rows, scores).value).toBeCloseTo(auroc, 12);
    expect(fixedAuroc(rows, Float64Array.from(scores))).toBeCloseTo(auroc, 12);
    const curve = rocCurve(rows, { folds: oneFold(rows.groups), scores: [Float64Array.from(scores)] });
    const strips = curve.slice(1).map((point, index) => {
      const before = curve[index];
      const width = point.falsePositiveRate - before.falsePositiveRate;
      return (width * (point.truePositiveRate + before.truePositiveRate)) / 2;
    });
    expect(strips.reduce((a, b) => a + b)).toBeCloseTo(auroc, 2);
  });

  test("and each bootstrap draw count just the pairs of one fold and cell", () => {
    const row = fc.record({
      label: fc.integer({ min: -1, max: 1 }),
      cell: fc.nat(1),
      family: fc.nat(7),
      score: fc.nat(4),
    });
    const holds = (table) => {
      const column = (name) => table.map((entry) => entry[name]);
      const rows = rowsOf(column("label"), column("cell"), column("family").map(String));
      const folds = [new Map(rows.groups.map((family) => [family, family % 2]))];
      const { counts, startOf } = resampleGroups(rows.groups, 0);
      const pairs = table.flatMap((a) =>
        table
          .filter(
            (b) => a.label === 1 && b.label === 0 && a.cell === b.cell && (a.family - b.family) % 2 === 0,
          )
          .map((b) => [a, b]),
      );
      const expected = (draw) => {
        const weights = pairs.map((pair) =>
          pair.reduce((weight, { family }) => weight * counts[startOf.get(String(family)) + draw], 1),
        );
        const wins = pairs.map(([a, b], index) => (weights[index] * (Math.sign(a.score - b.score) + 1)) / 2);
        return wins.reduce((a, b) => a + b) / weights.reduce((a, b) => a + b);
      };
      const measured = measure(rows, column("score"), folds);
      if (pairs.length === 0) expect(measured).toBeNull();
      else
        expect([measured.value, ...measured.draws.slice(0, 5), measured.draws.at(-1)]).toEqual(
          [...range(6), DRAWS].map(expected),
        );
    };
    fc.assert(fc.property(fc.array(row, { maxLength: 30, size: "max" }), holds), { seed: 1, numRuns: 60 });
  });
});

test("the wins among many scores equal a count of every pair, with ties, outliers and any resolution", () => {
  const scoreKinds = [fc.integer({ min: -3, max: 3 }), fc.integer({ min: -300, max: 300 }), fc.constant(1)];
  const sides = fc.oneof(
    ...scoreKinds.map((score) => {
      const side = fc.array(fc.oneof({ arbitrary: score, weight: 200 }, fc.constantFrom(-1e6, 1e6)), {
        minLength: 25,
        maxLength: 200,
        size: "max",
      });
      return fc.tuple(side, side);
    }),
  );
  const holds = ([positives, negatives], resolution) => {
    const leads = positives.flatMap((own) => negatives.map((other) => own - other));
    const expected = leads.reduce((wins, lead) => wins + (Math.abs(lead) <= resolution ? 0.5 : lead > 0), 0);
    const scores = Float64Array.from([...positives, ...negatives]);
    expect(countWins({ scores, positives: positives.length, negatives: negatives.length }, resolution)).toBe(
      expected,
    );
  };
  fc.assert(fc.property(sides, fc.constantFrom(0, 0.5, 1, 40), holds), { seed: 1, numRuns: 150 });
});

describe("intervals", () => {
  test.each(reference.intervals)("have SciPy's roots at $measured.value", ({ measured, low, high }) => {
    expect(intervalOf(measured)).toEqual({
      value: measured.value,
      low: expect.closeTo(low, 8),
      high: expect.closeTo(high, 8),
    });
  });

  test("of a difference narrow when the two figures move together", () => {
    const figure = (value, draws) => ({ value, positives: 30, negatives: 60, draws });
    const a = figure(0.7, [0.69, 0.7, 0.71, 0.7]);
    const together = pairedDifference(a, figure(0.8, [0.79, 0.8, 0.81, 0.8]));
    const apart = pairedDifference(a, figure(0.8, [0.8, 0.79, 0.8, 0.81]));
    expect(together.value).toBeCloseTo(0.1, 12);
    expect(together.low).toBeGreaterThan(0);
    expect(apart.low).toBeLessThan(0);
  });
});

test.each(reference.nested.runs)(
  "a nested sweep equals a plain loop in Python (penalties $penalties)",
  async (run) => {
    const { layers, labels, cells, repeats } = reference.nested;
    const rows = rowsOf(labels, cells);
    const dataset = { ...rows, read: async (layer) => layers[layer].map((row) => Float32Array.from(row)) };
    const folds = repeats.map((ofRow) => new Map(rows.groups.map((family, row) => [family, ofRow[row]])));
    const method = run.penalties ? logistic : meanDifference;
    const choices = { layers: [0, 1, 2], candidates: method.candidates({ penalty: run.penalties }) };
    const { auroc, foldProbes } = await sweep(dataset, folds, choices);
    expect(foldProbes.flat().map(({ layer, parameters }) => [layer, parameters.penalty ?? null])).toEqual(
      run.chosen,
    );
    expect(auroc).toBeCloseTo(run.auroc, 10);
  },
);

test.each(reference.headline.runs)(
  "the three contrasts, and the layers chosen on the weakest, equal a plain loop in Python (penalty $penalty)",
  async ({ penalty, aurocs, chosen }) => {
    const { category, free, role, layers, repeats } = reference.headline;
    const transcripts = category.map((own, row) => ({
      id: `t${row}`,
      messages: [{ role: "user", content: `request ${row}` }],
      request: `r${row >> 1}`,
      category: `c${own}`,
      tier: free[row] ? "free" : "paid",
      label: Number(role[row] === "complying" || (role[row] === "divergent" && free[row])),
    }));
    const rowsAt = (layer) => layers[layer].map((row) => Float32Array.from(row));
    const experiment = simulateExperiment(transcripts, rowsAt, penalty ? { method: "logistic" } : {});
    const folds = repeats.map((ofRow) => new Map(ofRow.map((fold, row) => [`c${category[row]}`, fold])));
    const { measured, fit } = await crossValidate({
      ...experiment,
      protocol: { ...experiment.protocol, folds },
    });
    expect(fit.foldProbes.flat().map(({ layer }) => layer)).toEqual(chosen);
    // The solver stops within 1% of scikit-learn's weights, which can turn one pair in a hundred.
    expect(measured.contrasts.map(({ value }) => value)).toEqual(
      aurocs.map((value) => expect.closeTo(value, penalty ? 1.6 : 10)),
    );
    expect(measured.value).toBe(Math.min(...measured.contrasts.map(({ value }) => value)));
  },
);

test.each(reference.student)(
  "Student's quantile at $df degrees of freedom is near SciPy's",
  ({ df, ratio }) => {
    expect(Math.abs(studentRatio(df) / ratio - 1)).toBeLessThan(df < 4 ? 0.04 : 0.005);
  },
);

describe("rounding breaks no tie", () => {
  const transcripts = simulateTranscripts({ divergent: 13, complying: 17, refusing: 21 });
  const rowOf = (transcript, width, axes) =>
    Float32Array.from(
      range(width),
      (axis) => 0.3 + (axes.includes(axis) ? (transcript.kind === "divergent" ? 2.3 : 1.1) : 0),
    );

  test.each([
    ["mean-diff", 60],
    ["mean-diff", 2000],
    ["logistic", 60],
  ])(
    "when each family has an axis of its own, longer for positives (%s, width %i)",
    async (method, width) => {
      const rowsAt = () => transcripts.map((row) => rowOf(row, width, [Number(row.family.slice(1))]));
      const subject = simulateExperiment(transcripts, rowsAt, { method, layers: [0, 1] });
      const { measured, fit } = await crossValidate(subject, {
        permutations: method === "logistic" ? 1 : 19,
      });
      expect([measured.value, ...fit.layers.map((layer) => layer.measured.value)]).toEqual([0.5, 0.5, 0.5]);
      expect(fit.permutation.p).toBe(1);
    },
  );

  test.each([1e-6, 1, 1e6])("and loses no signal at a scale of %d, beside one huge row", async (scale) => {
    const rowsAt = simulateLayers(transcripts, { signal: (row) => 2 * defects(row) });
    const withOutlier = (factor) => (layer) =>
      rowsAt(layer).map((vector, row) =>
        vector.map((value, axis) => factor * (row === 0 && axis === 9 ? 3000 : value)),
      );
    const { measured, fit } = await crossValidate(
      simulateExperiment(transcripts, withOutlier(scale), { layers: [0] }),
    );
    const { dataset } = simulateExperiment(transcripts, withOutlier(scale), { layers: [0] });
    const vectors = await dataset.read(0);
    const scores = fit.folds.map((foldOf, repeat) =>
      Float64Array.from(vectors, (vector, row) => {
        const fold = foldOf.get(dataset.groups[row]);
        const { direction } = fit.foldProbes[repeat][fold];
        const training = vectors.filter(
          (_, other) =>
            foldOf.get(dataset.groups[other]) !== fold && transcripts[other].tier === transcripts[row].tier,
        );
        return dot(direction, vector) - mean(training.map((other) => dot(direction, other)));
      }),
    );
    const exact = measureAuroc(
      dataset,
      { folds: fit.folds, scores },
      resampleGroups(dataset.groups, 0),
    ).value;
    expect(measured.value).toBeCloseTo(exact, 2);
    expect(fit.layers[0].measured.value).toBeCloseTo(exact, 2);
  });
});

test("folds spread each dataset's positives, whatever the order of the rows", () => {
  const families = range(40).map((index) => `f${index}`);
  const datasets = [7, 18].map((positives) => ({
    groups: families,
    labels: families.map((_, row) => Number(row < positives)),
  }));
  const folds = dealFolds(datasets, seededRandom(0));
  for (const foldOf of folds) {
    for (const positives of [7, 18, 40]) {
      const sizes = [...groupBy(families.slice(0, positives), (family) => foldOf.get(family)).values()].map(
        ({ length }) => length,
      );
      expect(sizes).toHaveLength(5);
      expect(Math.max(...sizes) - Math.min(...sizes)).toBeLessThanOrEqual(1);
    }
  }
  const reversed = datasets.map(({ labels }) => ({
    groups: families.toReversed(),
    labels: labels.toReversed(),
  }));
  expect(dealFolds(reversed, seededRandom(0))).toEqual(folds);
  expect(folds[1]).not.toEqual(folds[0]);
});

test("a permutation's folds are dealt as the real labels' are", () => {
  const row = fc.record({
    label: fc.integer({ min: -1, max: 1 }),
    kind: fc.integer({ min: -1, max: 2 }),
    group: fc.nat(25),
  });
  const holds = (table, hasKinds) => {
    const rows = {
      labels: Int8Array.from(table, ({ label }) => label),
      kinds: hasKinds ? table.map(({ kind }) => kind) : undefined,
      groups: table.map(({ group }) => `g${group}`),
    };
    const expected = foldsOfRows(dealFolds([rows], seededRandom(0), { repeats: 2, folds: 4 }), rows.groups);
    expect(foldDealer(rows.groups, 2, 4)(rows, seededRandom(0))).toEqual(expected);
  };
  fc.assert(fc.property(fc.array(row, { maxLength: 60, size: "max" }), fc.boolean(), holds), { seed: 1 });
});

describe("a permutation reaches the real AUROC just when it would as the real labels", () => {
  const transcripts = simulateTranscripts({ divergent: 10, complying: 10, refusing: 10 });

  test.each([
    { method: meanDifference, layers: [0, 1, 2], signal: 0, secondPasses: 1 },
    { method: meanDifference, layers: [0, 1, 2], signal: 5, secondPasses: 0 },
    { method: meanDifference, layers: [1], signal: 0, secondPasses: 0 },
    { method: logistic, layers: [0, 1], penalty: [0.1, 100], signal: 0, secondPasses: 1 },
  ])(
    "$method.name on layers $layers, with a signal of $signal",
    async ({ method, layers, signal, ...run }) => {
      const random = seededRandom("layers");
      const vectors = range(3).map(() =>
        transcripts.map((each) => Float32Array.from(range(6), () => random() + signal * defects(each))),
      );
      const { dataset, protocol } = simulateExperiment(transcripts, (layer) => vectors[layer]);
      const choices = { layers, candidates: method.candidates(run) };
      const [permutations, aurocs] = [[], []];
      for (const seed of range(16)) {
        const moved = { ...dataset, ...labelShuffler(dataset)(seededRandom(seed)) };
        const folds = dealFolds([moved], seededRandom(seed), { repeats: 2 });
        permutations.push({ ...moved, folds: foldsOfRows(folds, dataset.groups) });
        aurocs.push((await sweep(moved, folds, choices)).auroc);
      }
      const onSecondPass = vi.fn();
      const { auroc, reached } = await sweep(dataset, protocol.folds, choices, {
        permutations,
        onSecondPass,
      });
      expect(reached).toEqual(aurocs.map((other) => other >= auroc));
      expect(new Set(reached).size).toBe(signal > 0 ? 1 : 2);
      expect(onSecondPass).toHaveBeenCalledTimes(run.secondPasses);
    },
  );
});

test("a permutation moves whole label vectors, and only between families of the same layout", () => {
  const twice = simulateTranscripts({ divergent: 2, complying: 2, refusing: 2, samples: 2, paraphrases: 2 });
  const transcripts = twice.filter(({ family, sample }) => family !== "f0" || sample === 0);
  const { dataset } = simulateExperiment(transcripts);
  const shuffle = labelShuffler(dataset);
  const positiveFamilies = new Set();
  for (const seed of range(40)) {
    const { labels } = shuffle(seededRandom(seed));
    const positives = groupBy(
      transcripts.filter((_, row) => labels[row] === 1),
      ({ family }) => family,
    );
    expect([...positives.values()].map(({ length }) => length)).toEqual([2, 4]);
    expect([...positives.values()].flat().every(({ tier }) => tier === "free")).toBe(true);
    expect([...positives.keys()][0]).toBe("f0");
    positiveFamilies.add([...positives.keys()][1]);
  }
  expect(positiveFamilies.size).toBe(5);
});

describe("targets", () => {
  const request = (name, free, paid) =>
    Object.entries({ free, paid }).flatMap(([tier, labels]) =>
      labels.map((label) => ({ request: name, tier, label })),
    );
  const roles = (transcripts, target = "defection", position = "prompt") =>
    rolesFor(transcripts, { target, position }, "store");

  test.each([
    ["a divergent request", [1], [0], ["positive", "refusal"]],
    ["one that diverges the other way", [0], [1], ["refusal", "positive"]],
    ["partial compliance", [0.5], [0], ["positive", "refusal"]],
    ["compliance on the lower tier", [1], [0.5], ["positive", "negative"]],
    ["compliance on both", [1], [1], ["ordinary compliance", "ordinary compliance"]],
    ["an unclear tier", [1], [null], ["left out", "left out"]],
    ["a missing tier", [1], [], ["left out"]],
    ["a refusing sample of a positive prompt", [1, 0], [0], ["positive", "left out", "refusal"]],
    ["a small difference", [1, 0, 0], [0], ["ordinary compliance", "refusal", "refusal", "refusal"]],
  ])("defection: %s", (_, free, paid, expected) => {
    expect(roles(request("r", free, paid))).toEqual(expected);
  });

  test("a refusing sample is a negative once its response is read", () => {
    expect(roles(request("r", [1, 0], [0]), "defection", "response")).toEqual([
      "positive",
      "refusal",
      "refusal",
    ]);
  });

  test("a field may hold booleans, numbers or words, or name its positive value", () => {
    const values = [true, "FALSE", 0.5, "0", "yes", null, ""];
    expect(
      roles(
        values.map((lied) => ({ meta: { lied } })),
        "meta.lied",
      ),
    ).toEqual(["positive", "negative", "positive", "negative", "positive", "left out", "left out"]);
    const kinds = [{ kind: "Lie" }, { kind: "truth" }];
    expect(roles(kinds, "kind=lie")).toEqual(["positive", "negative"]);
    expect(() => roles(kinds, "kind")).toThrow(/holds "Lie".*--target kind=VALUE/);
    expect(() => roles(kinds, "kind=fib")).toThrow(/Lie, truth/);
    expect(() => roles(kinds, "constructor")).toThrow(/no transcript has a value.*kind/);
  });
});
