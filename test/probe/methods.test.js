import { readFileSync } from "node:fs";
import LogisticRegression from "ml-logistic-regression";
import { Matrix } from "ml-matrix";
import { describe, expect, test } from "vitest";
import { range } from "../../src/base/collections.js";
import { cosine, dot, norm, rowOf, sigmoid } from "../../src/math/linear-algebra.js";
import { normal, seededRandom } from "../../src/math/random.js";
import { calibrate } from "../../src/probe/calibrate.js";
import { centreLayer } from "../../src/probe/centred-layer.js";
import { cellsByKey } from "../../src/probe/labels.js";
import { fitLogistic } from "../../src/probe/methods/logistic.js";
import { fitMeanDifference } from "../../src/probe/methods/mean-difference.js";
import { principalComponents } from "../../src/probe/principal-components.js";
import { sparseOf } from "../../src/probe/sparse.js";
import { fixture } from "../support/files.js";

const reference = JSON.parse(readFileSync(fixture("probes/reference.json"), "utf8"));

const vectorsOf = (x) => x.map((row) => Float32Array.from(row));

async function fitOne({ x, labels, cells = labels.map(() => 0) }, penalty) {
  const trainings = [{ labels: Int8Array.from(labels) }];
  const layer = centreLayer(vectorsOf(x), cellsByKey(cells));
  const fits = await (penalty ? fitLogistic(penalty) : fitMeanDifference)(trainings)(layer);
  const [direction] = await fits.directions([0]);
  return { direction, scores: Array.from(layer.slots, (slot) => rowOf(fits.scores, 0)[slot]) };
}

const relativeError = (actual, expected) =>
  norm(expected.map((value, index) => actual[index] - value)) / norm(expected);

describe.each(reference.fits)("$x.length rows of width $x.0.length", (data) => {
  test("the mean difference points where NumPy's does", async () => {
    expect(cosine((await fitOne(data)).direction, data.fits[0].direction)).toBeGreaterThan(1 - 1e-9);
  });

  test.each(data.fits.slice(1))("logistic weights equal scikit-learn's at penalty $penalty", async (fit) => {
    expect(relativeError((await fitOne(data, fit.penalty)).direction, fit.direction)).toBeLessThan(0.01);
  });

  test.each([undefined, 10])(
    "scores differ within a cell as the direction says (penalty %s)",
    async (penalty) => {
      const { direction, scores } = await fitOne(data, penalty);
      const fromFirst = (values) => values.map((value, row) => value - values[data.cells[row]]);
      const expected = fromFirst(data.x.map((row) => dot(direction, row)));
      expect(relativeError(fromFirst(scores), expected)).toBeLessThan(1e-4);
    },
  );
});

test("sparse rows that are not centred give the logistic fits that dense ones do", async () => {
  const random = seededRandom("bags");
  const x = range(80).map(() => range(12).map((column) => Number(column === 0 || random() < 0.3)));
  const cells = cellsByKey(x.map((_, row) => row % 2));
  const trainings = range(6).map((fold) => ({
    labels: Int8Array.from(x, (bag, row) => (row % 7 === fold ? -1 : Number(bag[1] + random() > 0.8))),
  }));
  const bags = x.map((bag) => Int32Array.from(range(12).filter((column) => bag[column])));
  const fit = fitLogistic(1)(trainings);
  const sparse = await fit({ distinct: sparseOf(bags, 12), slots: Int32Array.from(range(80)), cells });
  const expected = await (await fit(centreLayer(vectorsOf(x), cells))).directions(range(6));
  for (const [training, direction] of (await sparse.directions(range(6))).entries()) {
    expect(relativeError(direction, [...expected[training]])).toBeLessThan(1e-3);
    expect(
      relativeError(
        rowOf(sparse.scores, training),
        x.map((bag) => dot(direction, bag)),
      ),
    ).toBeLessThan(1e-5);
  }
});

test("with next to no penalty, the solver agrees with ml-logistic-regression", async () => {
  const random = seededRandom("cross-check");
  const x = range(60).map(() => [normal(random), normal(random)]);
  const labels = x.map(([a, b]) => Number(random() < sigmoid(a - 0.5 * b)));
  const model = new LogisticRegression({ numSteps: 400, learningRate: 0.05 });
  model.train(new Matrix(x.map((row) => [...row, 1])), Matrix.columnVector(labels));
  const expected = model.classifiers[0].weights.getRow(0).slice(0, 2);
  expect(relativeError((await fitOne({ x, labels }, 1e-4)).direction, expected)).toBeLessThan(0.01);
});

test.each([undefined, 10])(
  "equal training rows give no direction, not a noisy one (penalty %s)",
  async (penalty) => {
    const x = [...Array(7).fill([0.1, 1234.567, -3.3]), [5, 1, 2], [-2, 0.3, 9]];
    const { direction, scores } = await fitOne({ x, labels: [1, 0, 0, 1, 0, 1, 0, -1, -1] }, penalty);
    expect(norm(direction)).toBe(0);
    expect(new Set(scores).size).toBe(1);
  },
);

describe("calibration", () => {
  test.each(reference.platt)("gives scikit-learn's Platt probabilities at $positives positives", (platt) => {
    const { slope, intercept } = calibrate(
      platt.scores.map((score, row) => ({ score, positive: row < platt.positives })),
    );
    const errors = platt.scores.map(
      (score) => sigmoid(slope * score + intercept) - sigmoid(platt.slope * score + platt.intercept),
    );
    expect(Math.max(...errors.map(Math.abs))).toBeLessThan(0.01);
  });

  test.each([
    ["constant", () => 0.1],
    ["reversed", (row) => row],
  ])("gives %s scores the base rate", (_, scoreOf) => {
    const { slope, intercept } = calibrate(
      range(100).map((row) => ({ score: scoreOf(row), positive: row < 20 })),
    );
    expect(slope).toBe(0);
    expect(sigmoid(intercept)).toBeCloseTo(0.2, 2);
  });
});

describe("principal components", () => {
  test("equal scikit-learn's, up to sign", async () => {
    const { points, explained } = await principalComponents(vectorsOf(reference.pca.x));
    for (const axis of [0, 1]) {
      const [actual, expected] = [points, reference.pca.points].map((rows) => rows.map((row) => row[axis]));
      const sign = Math.sign(dot(actual, expected));
      expect(
        relativeError(
          actual.map((value) => sign * value),
          expected,
        ),
      ).toBeLessThan(1e-3);
      expect(explained[axis]).toBeCloseTo(reference.pca.explained[axis], 4);
    }
  });

  test("of equal rows are all at the origin", async () => {
    expect(
      await principalComponents(
        vectorsOf([
          [1, 2],
          [1, 2],
        ]),
      ),
    ).toEqual({
      points: [
        [0, 0],
        [0, 0],
      ],
      explained: [0, 0],
    });
  });
});
