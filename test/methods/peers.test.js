// LDA, erasure, several layers and tokens, against the values that test/reference/methods.py stored.
import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { range } from "../../src/base/collections.js";
import { auroc, crossValidateArrays, fitProbe, scoreActivations } from "../../src/eval/arrays.js";
import { cosine, dot, relativeError } from "../../src/math/linear-algebra.js";
import { fixture } from "../support/files.js";

const reference = JSON.parse(readFileSync(fixture("probes/methods.json"), "utf8"));

/** A probe's length is arbitrary, so this is the relative error once the two have the same. */
const angle = (actual, expected) => Math.sqrt(2 - 2 * cosine(actual, expected));

describe.each(reference.vectors)("$x.length rows of width $x.0.length", (data) => {
  const { x, labels, cells } = data;

  test.each(data.lda)(
    "LDA equals scikit-learn's at shrinkage $shrinkage",
    async ({ shrinkage, direction }) => {
      const probe = await fitProbe({ activations: x, labels, cells, method: "lda", shrinkage: [shrinkage] });
      expect(angle(probe.direction, direction)).toBeLessThan(0.01);
    },
  );

  test.each(data.erased)(
    "$method without $erase equals that after concept-erasure",
    async ({ method, erase, direction }) => {
      const probe = await fitProbe({ activations: x, labels, method, erase: data[erase] });
      expect(angle(probe.direction, direction)).toBeLessThan(0.02);
    },
  );

  test("after erasure, the training rows' scores say nothing of the concept in any cell, or of the cell", async () => {
    const scores = scoreActivations(
      await fitProbe({ activations: x, labels, cells, method: "lda", erase: data.size }),
      x,
    );
    const covariance = (keep) => {
      const rows = range(x.length).filter((row) => labels[row] !== null && keep(row));
      const centre = rows.reduce((total, row) => total + data.size[row], 0) / rows.length;
      return rows.reduce((total, row) => total + (data.size[row] - centre) * scores[row], 0) / rows.length;
    };
    const share = (cell) => cells.filter((own, row) => own === cell && labels[row] !== null).length;
    const [first, second] = [0, 1].map((cell) => share(cell) * covariance((row) => cells[row] === cell));
    expect(first + second).toBeCloseTo(0, 2);
    expect(covariance(() => true)).toBeCloseTo(0, 3);
  });

  test("a probe over two layers equals scikit-learn's on the two side by side", async () => {
    const half = x[0].length / 2;
    const activations = { 3: x.map((row) => row.slice(0, half)), 7: x.map((row) => row.slice(half)) };
    const { probe, layers } = await crossValidateArrays({
      activations,
      labels,
      method: "logistic",
      concatenate: true,
    });
    expect([probe.layers, layers]).toEqual([[3, 7], []]);
    expect(angle(probe.direction, data.concatenated)).toBeLessThan(0.01);
    const expected = x.map((row) => dot(probe.direction, row) + probe.bias);
    expect(relativeError(scoreActivations(probe, activations), expected)).toBeLessThan(1e-6);
    expect(() => scoreActivations(probe, { 3: activations[3] })).toThrow(/has no layer 7/);
  });
});

const tokensOf = (x, lengths) => ({ values: Float32Array.from(x.flat()), width: x[0].length, lengths });

describe("single tokens", () => {
  const { x, lengths, labels, cells, ...expected } = reference.tokens;
  const activations = tokensOf(x, lengths);

  test.each([
    ["probelab", {}],
    ["inCells", { cells }],
    ["withoutLast3", { dropLast: 3 }],
  ])("logistic weights equal the reference %s", async (name, options) => {
    const probe = await fitProbe({ activations, labels, method: "logistic", ...options });
    expect(angle(probe.direction, expected[name])).toBeLessThan(0.02);
  });

  test.each(Object.entries(expected.aggregates))(
    "the aggregate %s is the reference's",
    (aggregate, scores) => {
      const probe = { direction: expected.probelab, bias: 0, aggregate };
      expect([...scoreActivations(probe, activations)]).toEqual(
        scores.map((score) => expect.closeTo(score, 4)),
      );
    },
  );

  test("a concept that is erased from transcripts of one token is erased as from vectors", async () => {
    const [{ x: rows, labels: own, topic, erased }] = reference.vectors;
    const single = tokensOf(
      rows,
      rows.map(() => 1),
    );
    for (const { method, direction } of erased.filter(
      ({ erase, method }) => erase === "topic" && method !== "logistic",
    )) {
      const probe = await fitProbe({ activations: single, labels: own, method, erase: topic });
      expect(angle(probe.direction, direction)).toBeLessThan(0.02);
    }
    const scores = scoreActivations(
      await fitProbe({ activations: single, labels: own, method: "logistic", erase: topic }),
      single,
    );
    for (const value of new Set(topic)) {
      const ofTopic = scores.filter((_, row) => topic[row] === value && own[row] !== null);
      expect(ofTopic.reduce((a, b) => a + b) / ofTopic.length).toBeCloseTo(0, 3);
    }
  });
});

describe("attention", async () => {
  const { x, length, labels, penalty, logits, probelabAuroc, ...optimum } = reference.attention;
  const activations = tokensOf(
    x,
    labels.map(() => length),
  );
  const half = (isTrained) =>
    labels.map((label, row) => (row < labels.length / 2 === isTrained ? label : null));
  const probe = await fitProbe({ activations, labels: half(true), method: "attention", penalty: [penalty] });

  test("scores are PyTorch's", () => {
    expect([...scoreActivations(optimum, activations)]).toEqual(
      logits.map((logit) => expect.closeTo(logit, 3)),
    );
  });

  test("training ends at the optimum that PyTorch finds", () => {
    expect(angle(probe.direction, optimum.direction)).toBeLessThan(0.05);
    expect(relativeError(probe.query, optimum.query)).toBeLessThan(0.05);
  });

  test("it does as well on new transcripts as probelab's attention probe", () => {
    const { value } = auroc({ scores: scoreActivations(probe, activations), labels: half(false) }).auroc;
    expect(value).toBeGreaterThan(probelabAuroc - 0.02);
  });
});
