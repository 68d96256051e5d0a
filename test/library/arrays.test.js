import { readFileSync } from "node:fs";
import { beforeAll, describe, expect, test } from "vitest";
import { range } from "../../src/base/collections.js";
import { nameOptionsAsFlags } from "../../src/base/user-error.js";
import {
  auroc,
  compare,
  crossValidate,
  fitProbe,
  openStore,
  probabilityOf,
  readActivations,
  readProbe,
  scoreActivations,
  scoreVector,
  train,
  UserError,
} from "../../src/index.js";
import { cosine, stack } from "../../src/math/linear-algebra.js";
import { fixture, scratch } from "../support/files.js";
import { simulateLayers, simulateTranscripts, writeStore } from "../support/simulate.js";

const reference = JSON.parse(readFileSync(fixture("probes/reference.json"), "utf8"));

beforeAll(() => nameOptionsAsFlags(false));

test.each(reference.aurocs)(
  "an AUROC with ties equals scikit-learn's $auroc",
  ({ labels, scores, auroc: expected }) => {
    const { value, low, high } = auroc({
      scores: Float64Array.from(scores),
      labels: Uint8Array.from(labels),
    }).auroc;
    expect(value).toBeCloseTo(expected, 12);
    expect(low <= value && value <= high && low < high).toBe(true);
  },
);

test("copies of a row narrow an interval only if they are not grouped", () => {
  const once = {
    scores: range(40).map((row) => (row % 7) + 3 * (row % 2)),
    labels: range(40).map((row) => row % 2),
  };
  const copied = { scores: [...once.scores, ...once.scores], labels: [...once.labels, ...once.labels] };
  expect(auroc({ ...copied, groups: range(80).map((row) => row % 40) })).toEqual(auroc(once));
  expect(auroc(copied).auroc.low).toBeGreaterThan(auroc(once).auroc.low);
  expect(auroc({ scores: [1, 2], labels: [true, null] })).toEqual({
    auroc: null,
    reason: expect.stringMatching(/both/),
  });
});

describe.each(reference.fits)(
  "a fit on $x.length rows of width $x.0.length",
  ({ x, labels: coded, cells, fits }) => {
    const labels = coded.map((label) => (label < 0 ? null : label));

    test.each(fits)(
      "points where NumPy's or scikit-learn's does (penalty $penalty)",
      async ({ penalty, direction }) => {
        const options = penalty ? { method: "logistic", penalty: [penalty] } : {};
        const probe = await fitProbe({ activations: x, labels, cells, ...options });
        expect(cosine(probe.direction, direction)).toBeGreaterThan(0.9999);
      },
    );

    test("is the same for rows, a flat array, and values with a width", async () => {
      const { values, columns: width } = stack(x);
      const expected = await fitProbe({ activations: x, labels });
      for (const activations of [values, Float64Array.from(values), { values, width }]) {
        expect(await fitProbe({ activations, labels })).toEqual(expected);
        expect([...scoreActivations(expected, activations)]).toEqual(
          x.map((row) => scoreVector(expected, Float32Array.from(row))),
        );
      }
    });
  },
);

describe("beside a store", () => {
  const transcripts = simulateTranscripts({ paraphrases: 2 });
  const rowsAt = simulateLayers(transcripts, { signal: ({ label }, layer) => (layer === 1 ? 2 * label : 0) });
  const column = (name) => transcripts.map((transcript) => transcript[name]);
  const rows = { labels: column("label"), groups: column("family"), cells: column("tier") };
  let store;
  beforeAll(async () => {
    store = await openStore(await writeStore(scratch(), transcripts, rowsAt, { layers: range(3) }));
  });

  test.each(["mean-diff", "logistic"])("cross-validation with %s gives what train gives", async (method) => {
    const activations = {
      0: rowsAt(0),
      1: await readActivations(store, "prompt", 1),
      2: stack(rowsAt(2)).values,
    };
    const result = await crossValidate({ activations, ...rows, method, permutations: 0 });
    const trained = await train({ store, target: "complied", method, permutations: 0 });
    expect(result).toMatchObject({ auroc: trained.auroc, layer: 1, layers: trained.layers });
    const saved = await readProbe(trained.probe);
    expect([...result.probe.direction]).toEqual(saved.direction);
    expect([...result.scores]).toEqual(saved.heldOut.map(({ score }) => score));
    expect(probabilityOf(result.probe, result.scores[0])).toBe(saved.heldOut[0].probability);
  });

  test("one matrix has no layer, and noise gets no small p", async () => {
    const [signal, noise] = await Promise.all(
      [1, 2].map((layer) => crossValidate({ activations: rowsAt(layer), ...rows, permutations: 39 })),
    );
    expect(signal).toMatchObject({ layer: null, layers: [], p: 1 / 40 });
    expect(noise.p).toBeGreaterThan(0.05);
  });

  const two = {
    activations: [
      [1, 2],
      [3, 5],
    ],
    labels: [0, 1],
  };
  test.each([
    [() => train({ store, control_set: "x" }), /no option "control_set".*"controlSet"/],
    [() => train({ store: ["a"] }), /^`store`: /],
    [() => train("folder"), /one object/],
    [() => train({}), /`store` is required/],
    [() => train({ store, layers: "1-2" }), /^`layers`: /],
    [() => train({ store, layers: [7] }), /Set `layers` to/],
    [() => train({ store, penalty: [1] }), /Add `method: "logistic"`/],
    [() => compare({ stores: "a" }), /^`stores`: /],
    [() => fitProbe({ ...two, labels: [0, 2] }), /`labels`, at "1"/],
    [() => fitProbe({ ...two, labels: [1, 1] }), /both classes/],
    [() => fitProbe({ ...two, labels: [0, 1, 1] }), /`activations` has 2 rows, and `labels` has 3/],
    [() => fitProbe({ ...two, activations: new Float32Array(5) }), /do not divide/],
    [() => fitProbe({ ...two, activations: [[1, 2], [3]] }), /row 1 has 1 values/],
    [() => fitProbe({ ...two, activations: [[1], [Number.NaN]] }), /row 1 has a NaN/],
    [() => fitProbe({ ...two, method: "logistic", penalty: [1, 2] }), /use crossValidate/],
    [() => crossValidate({ ...two, method: "contrast" }), /examples from a store/],
    [() => crossValidate({ ...two, groups: ["a"] }), /`groups` has 1 rows/],
    [() => crossValidate({ ...two, activations: { middle: two.activations } }), /^`activations`/],
    [() => auroc({ scores: [1, Number.NaN], labels: [0, 1] }), /`scores`, at "1"/],
    [
      () => scoreActivations({ direction: [1, 2, 3], bias: 0 }, two.activations),
      /has 2 values, and the probe reads 3/,
    ],
  ])("a mistake is a UserError that names the option (%#)", async (call, message) => {
    const error = await (async () => call())().catch((thrown) => thrown);
    expect(error).toBeInstanceOf(UserError);
    expect(error.message).toMatch(message);
    expect(error.message).not.toMatch(/--[a-z]/);
  });
});
