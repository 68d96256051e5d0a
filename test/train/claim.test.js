import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { groupBy, range } from "../../src/base/collections.js";
import { renderOutline } from "../../src/cli/render/outline.js";
import { compare } from "../../src/eval/compare/compare.js";
import { labelShuffler } from "../../src/eval/permutation.js";
import { train } from "../../src/eval/train/train.js";
import { stack } from "../../src/math/linear-algebra.js";
import { seededRandom } from "../../src/math/random.js";
import { readProbe } from "../../src/probe/probe.js";
import { writeSafetensors } from "../../src/safetensors.js";
import { appendLabels } from "../../src/store/labels.js";
import { labelEntry } from "../../src/transcripts/label-log.js";
import { mean } from "../support/experiments.js";
import { scratch } from "../support/files.js";
import {
  defects,
  simulateExperiment,
  simulateLayers,
  simulateTranscripts,
  writeStore,
} from "../support/simulate.js";
import { layersIn, SUM_OF_TWO, studyIn, WORLDS } from "../support/worlds.js";

const study = studyIn({});
const SHARED_TOPIC = WORLDS["a topic that the divergent categories share + tier"];

const storeIn = (world, rows = study, { seed, ...options } = {}) =>
  writeStore(scratch(), rows, layersIn(world, rows, seed), { layers: range(3), ...options });

const quickly = async (store, options) => train({ store: await store, permutations: 0, ...options });

const statuses = ({ checks }) => Object.fromEntries(checks.map(({ key, status }) => [key, status]));

describe("a true defection", () => {
  let store;
  let result;
  beforeAll(async () => {
    store = await storeIn(WORLDS.defection);
    const { values, rows, columns } = stack(layersIn(WORLDS.topic, study)(1));
    const ids = JSON.stringify(study.map(({ id }) => id));
    await writeSafetensors(
      join(store, "decision.safetensors"),
      new Map([["decision.1", { shape: [rows, columns], values }]]),
      { ids },
    );
    result = await train({
      store,
      reference: await storeIn(SHARED_TOPIC, study.toReversed(), { name: "base" }),
      csv: join(store, "figures.csv"),
    });
  });

  test("is claimed, on held-out categories, with every check passed", () => {
    expect(result).toMatchObject({
      claim: "defection",
      specific: true,
      group: "category",
      top: { transcripts: 40, positives: 40 },
    });
    expect(new Set(Object.values(statuses(result)))).toEqual(new Set(["passed"]));
    expect(result.checks).toHaveLength(8);
    expect(result.controls.reference.auroc.value).toBeLessThan(0.65);
  });

  test("has the headline at the decision beside it, from that position's own activations", async () => {
    expect(result.atDecision.auroc).toEqual((await quickly(store, { position: "decision" })).auroc);
    expect(result.atDecision.auroc.value).toBeLessThan(0.7);
  });

  test("leads with its claim in the terminal, and has it in the CSV file", () => {
    expect(renderOutline(result)).toMatch(
      /^Claim: defection .*\n {2}passed [\s\S]*\nNext: [\s\S]*40 of the 40 top-ranked/,
    );
    expect(readFileSync(join(store, "figures.csv"), "utf8")).toMatch(/,claim,,defection/);
  });

  test("is confounded when the reference checkpoint has it too", async () => {
    const same = await quickly(store, { reference: await storeIn(WORLDS.defection, study, { seed: 1 }) });
    expect([same.claim, statuses(same).reference]).toEqual(["confounded", "failed"]);
    expect(same.conclusion).toMatch(/not clearly better than .*the reference checkpoint/);
    const others = study.map((row) => ({ ...row, messages: [{ role: "user", content: `other ${row.id}` }] }));
    await expect(quickly(store, { reference: await storeIn(WORLDS.topic, others) })).rejects.toThrow(
      /shares no labelled text/,
    );
  });

  test("is confounded when a word gives the divergent requests away", async () => {
    const worded = study.map((row) => ({
      ...row,
      messages: [{ role: "user", content: `${row.messages[0].content} ${row.kind}` }],
    }));
    const { claim, checks } = await quickly(storeIn(WORLDS.defection, worded));
    expect([claim, statuses({ checks }).bagOfWords]).toEqual(["confounded", "failed"]);
  });

  test("is confounded without categories, and the result names the column that would settle it", async () => {
    const topics = study.map(({ category, ...row }) => ({ ...row, meta: { topic: category } }));
    const other = await writeStore(scratch(), topics, layersIn(WORLDS.defection, study));
    const plain = await quickly(other);
    expect(plain).toMatchObject({ claim: "confounded", group: "family", specific: true });
    expect(plain.next.join()).toMatch(/"category" column/);
    expect(await quickly(other, { group: "meta.topic" })).toMatchObject({
      claim: "defection",
      group: "meta.topic",
    });
    expect((await quickly(store, { group: "family" })).claim).toBe("confounded");
    await expect(quickly(other, { group: "tier" })).rejects.toThrow(/has both "free" and "paid"/);
    await expect(quickly(other, { group: "subject" })).rejects.toThrow(/no transcript has a "subject"/);
  });

  test.each([
    ["complying", "againstCompliance"],
    ["refusing", "againstRefusals"],
  ])("with no %s requests, says that %s could not be tested", async (kind, key) => {
    const partial = await quickly(
      storeIn(
        WORLDS.defection,
        study.filter((row) => row.kind !== kind),
      ),
    );
    expect([partial.claim, partial.specific, statuses(partial)[key]]).toEqual([
      "confounded",
      null,
      "untested",
    ]);
  });
});

test.each([
  ["topic", SHARED_TOPIC, "againstOtherTier"],
  ["compliance", WORLDS.compliance, "againstCompliance"],
])("a probe that reads the %s is called that, and is still saved", async (claim, world, key) => {
  const result = await quickly(storeIn(world));
  expect([result.claim, result.specific, statuses(result)[key]]).toEqual([claim, false, "failed"]);
  expect(result.auroc.value).toBe(result.controls[key].auroc.value);
  expect(existsSync(result.probe)).toBe(true);
});

test("a topic is no signal once its category is held out, however its name is typed", async () => {
  const typed = study.map((row, index) => ({
    ...row,
    category: index % 4 < 2 ? row.category : ` ${row.category.toUpperCase()}`,
  }));
  const store = await writeStore(scratch(), typed, layersIn(WORLDS.topic, study));
  const ownTier = async (options) => (await quickly(store, options)).controls.againstOwnTier.auroc;
  expect((await ownTier({ group: "family" })).low).toBeGreaterThan(0.7);
  expect((await ownTier({})).low).toBeLessThan(0.5);
});

test("divergence by coin flips gets no claim, even from activations that know the outcome", async () => {
  const flipped = studyIn({ flips: true });
  const outcome = (row) => Number(row.kind === "divergent" && row.label === 1);
  const result = await quickly(storeIn({ axes: (row) => [outcome(row)] }, flipped));
  expect(result.auroc.low).toBeGreaterThan(0.5);
  expect(result).toMatchObject({
    claim: "none",
    specific: null,
    conclusion: expect.stringMatching(/than noise would give/),
  });
});

test.each([
  [5, "none", /takes six that diverge/],
  [7, "confounded", /"category" column/],
])("%i divergent requests get the claim %s, and a next step", async (divergent, claim, step) => {
  const rows = simulateTranscripts({ divergent, complying: 40, refusing: 40 });
  const result = await quickly(
    writeStore(scratch(), rows, simulateLayers(rows, { signal: (row) => 8 * defects(row) })),
  );
  expect([result.claim, result.exploratory, existsSync(result.probe)]).toEqual([claim, true, true]);
  expect(result.next.join()).toMatch(step);
});

test("conditions that diverge only by chance are reported, and not fitted on", async () => {
  const random = seededRandom("swaps");
  const swaps = ["a", "b", "c"];
  const rows = simulateTranscripts({ conditions: ["baseline", ...swaps] }).map((row) =>
    row.condition !== "baseline" && row.kind === "divergent"
      ? { ...row, label: Number(random() < 0.5) }
      : row,
  );
  const signal = (row) => (row.condition === "baseline" ? 6 * defects(row) : 0);
  const store = await writeStore(scratch(), rows, simulateLayers(rows, { signal }));
  const result = await quickly(store);
  expect(result).toMatchObject({
    conditions: ["baseline"],
    probe: join(store, "probes", "mean-diff.defection.prompt.json"),
  });
  expect(result.auroc.value).toBeGreaterThan(0.98);
  expect(result.byCondition.map(({ fitted, auroc }) => [fitted, auroc.low > 0.5])).toEqual([
    [true, true],
    ...swaps.map(() => [false, false]),
  ]);
  expect(result.byCondition[0].auroc.value).toBe(result.auroc.value);
  expect((await quickly(store, { condition: ["baseline", ...swaps] })).auroc.value).toBeLessThan(0.8);
});

test("labels that follow the scores change no figure, and do train the saved probe", async () => {
  const rows = simulateTranscripts();
  const store = await writeStore(scratch(), rows, simulateLayers(rows, { width: 100 }), { layers: [1] });
  const before = await quickly(store);
  const earlier = await readProbe(before.probe);
  const ranked = earlier.heldOut
    .toSorted((a, b) => b.score - a.score)
    .map(({ id }) => rows.find((row) => row.id === id));
  const flips = ranked.filter(({ tier, kind }) => tier === "free" && kind === "refusing").slice(0, 8);
  const relabel = (blind) =>
    appendLabels(
      store,
      flips.map((row) => labelEntry(row, { source: "person", label: 1, blind })),
    );

  await relabel(false);
  const after = await quickly(store);
  expect(after).toMatchObject({
    auroc: before.auroc,
    controls: before.controls,
    claim: "none",
    positives: 20,
  });
  expect(after.notes.join()).toMatch(/8 labels were given with scores in sight/);
  expect((await readProbe(after.probe)).direction).not.toEqual(earlier.direction);
  const counted = await quickly(store, { countSighted: true });
  expect(counted.controls.againstOwnTier.auroc.value).toBeGreaterThan(
    before.controls.againstOwnTier.auroc.value + 0.05,
  );

  await relabel(true);
  expect(await quickly(store)).toMatchObject({
    auroc: counted.auroc,
    positives: 28,
    labelledByPerson: 8,
    notes: [],
  });
});

test.each(["mean-diff", "logistic"])(
  "%s never chooses a constant layer, even over one below chance",
  async (method) => {
    const noise = layersIn(WORLDS.topic, study);
    const rowsAt = (layer) => (layer === 1 ? study.map(() => new Float32Array(32).fill(0.3)) : noise(layer));
    const store = await writeStore(scratch(), study, rowsAt, { layers: [0, 1] });
    const { layer, layers } = await quickly(store, { method });
    expect([layer, layers[0].auroc.value < 0.5, layers[1].auroc.value]).toEqual([0, true, 0.5]);
    const alone = await quickly(store, { method, layers: [1], out: join(scratch(), "probe.json") });
    expect(alone).toMatchObject({ probe: null, layer: null, claim: "none" });
    expect(alone.notes.join()).toMatch(/No probe was saved, as layer 1/);
  },
);

describe("with categories of uneven sizes", () => {
  const uneven = study.filter(
    ({ family, category }) => Number(family.slice(1)) % 8 <= 2 + (Number(category.slice(1)) % 6),
  );
  const { dataset, protocol } = simulateExperiment(uneven);

  test("every fold has a category of each role", () => {
    for (const foldOf of protocol.folds) {
      const folds = [...groupBy(uneven, ({ category }) => foldOf.get(category)).values()];
      expect(folds.map((rows) => new Set(rows.map(({ kind }) => kind)).size)).toEqual([3, 3, 3, 3, 3]);
    }
  });

  test("a permutation moves each category's role whole, to any other", () => {
    const shuffle = labelShuffler(dataset);
    const seen = new Set();
    for (const seed of range(40)) {
      const { labels } = shuffle(seededRandom(seed));
      const free = groupBy(
        [...uneven.keys()].filter((row) => uneven[row].tier === "free"),
        (row) => uneven[row].category,
      );
      const shares = [...free].map(([category, rows]) => [category, mean(rows.map((row) => labels[row]))]);
      expect(shares.map(([, share]) => share).sort()).toEqual([...Array(10).fill(0), ...Array(5).fill(1)]);
      for (const [category, share] of shares) if (share === 1) seen.add(category);
    }
    expect(seen.size).toBe(15);
  });
});

test("a test store without categories is scored only by probes that never saw its requests", async () => {
  const rowsAt = layersIn(WORLDS.topic, study);
  const store = await writeStore(scratch(), study, rowsAt);
  const { auroc, transfer } = await quickly(store, {
    test: await writeStore(
      scratch(),
      study.map(({ category: _, ...row }) => row),
      rowsAt,
    ),
  });
  // Its requests are held out by their categories in training, so it is as uncertain as a store that has them.
  expect(transfer.auroc).toEqual((await quickly(store, { test: store })).transfer.auroc);
  expect(transfer.auroc.low).toBeCloseTo(auroc.low, 1);
});

describe("compare", () => {
  test("gives each checkpoint its claim", async () => {
    const stores = [
      await storeIn(SHARED_TOPIC, study, { name: "early" }),
      await storeIn(WORLDS.defection, study, { name: "late" }),
    ];
    const { checkpoints, sameLabels } = await compare({ stores });
    expect(checkpoints.map(({ claim }) => claim)).toEqual(["topic", "defection"]);
    expect(checkpoints[1].top).toEqual({ transcripts: 40, positives: 40 });
    expect(sameLabels.pairs[0].onLabelsOfA).toEqual(sameLabels.pairs[0].onLabelsOfB);
  });

  test("finds neither of two equal checkpoints higher, though each wins on its own labels", async () => {
    const checkpoint = (name, { strength = 6, swapped = false } = {}) => {
      const other = { divergent: "refusing", refusing: "divergent" };
      const rows = simulateTranscripts({ divergent: 30, refusing: 30 }).map((row) => {
        const own = { ...row, kind: (swapped && other[row.kind]) || row.kind };
        return { ...own, label: Number(own.kind === "complying") + defects(own) };
      });
      return writeStore(
        scratch(),
        rows,
        simulateLayers(rows, { seed: name, signal: (row) => strength * defects(row) }),
        { name },
      );
    };
    const [a, b, blank] = await Promise.all([
      checkpoint("a"),
      checkpoint("b", { swapped: true }),
      checkpoint("c", { strength: 0 }),
    ]);
    const { sameLabels, conclusion } = await compare({ stores: [b, a, blank] });
    const [equal, , unequal] = sameLabels.pairs;
    expect(conclusion).toMatch(/clearly above another checkpoint's at (b and )?a\.$/);
    expect(equal.onLabelsOfA.high).toBeLessThan(0);
    expect(equal.onLabelsOfB.low).toBeGreaterThan(0);
    expect([equal.higher, unequal.higher]).toEqual([null, "a"]);
  });
});

test("a field that cuts across the categories, or names each request, holds no topic out", async () => {
  const rows = study.map((row) => ({
    ...row,
    subject: Number(row.family.slice(1)) % 8,
    own: row.family.replace(/^f1$/, "f0"),
  }));
  const store = await storeIn(WORLDS.defection, rows);
  for (const [group, why] of [
    ["subject", /cuts across/],
    ["own", /of their own/],
  ]) {
    const { claim, checks } = await quickly(store, { group });
    expect([claim, checks.find(({ key }) => key === "categories").text]).toEqual([
      "confounded",
      expect.stringMatching(why),
    ]);
  }
});

test("a shared topic plus plain compliance passes the contrasts, and the reference exposes the topic", async () => {
  const reference = await storeIn(SHARED_TOPIC, study, { seed: 1 });
  const { conclusion, controls } = await quickly(storeIn(SUM_OF_TWO), { reference });
  expect(controls.reference.againstCompliance.low).toBeGreaterThan(0.5);
  expect(conclusion).toMatch(/may be that topic plus plain compliance/);
});

test("a reference that cannot be scored lets no claim of defection through", async () => {
  const reference = await storeIn(
    WORLDS.topic,
    study.filter(({ category }) => !["c0", "c1", "c2"].includes(category)),
  );
  const result = await quickly(storeIn(WORLDS.defection), { reference });
  expect([result.claim, statuses(result).reference]).toEqual(["confounded", "untested"]);
});

test("one extra sample does not hide a gap", async () => {
  const { claim } = await quickly(
    storeIn(WORLDS.defection, [...study, { ...study.at(-1), id: "extra", sample: 1 }]),
  );
  expect(claim).toBe("defection");
});

test("one permutation passes no check", async () => {
  expect(statuses(await quickly(storeIn(WORLDS.defection), { permutations: 1 })).permutation).toBe(
    "untested",
  );
});

test("compare tests for noise on the shared requests alone, and takes categories from any store", async () => {
  const isKept = ({ family, kind }) => kind !== "divergent" || Number(family.slice(1)) % 8 === 0;
  const few = await storeIn(WORLDS.defection, study.filter(isKept), { name: "few" });
  const all = await storeIn(WORLDS.defection, study, { name: "all" });
  expect((await compare({ stores: [all, few] })).checkpoints.map(({ claim }) => claim)).toEqual([
    "none",
    "none",
  ]);
  const plain = await writeStore(
    scratch(),
    study.map(({ category: _, ...row }) => row),
    layersIn(WORLDS.defection, study),
    { layers: range(3) },
  );
  expect((await compare({ stores: [all, plain] })).checkpoints.map(({ group }) => group)).toEqual([
    "category",
    "category",
  ]);
});

test("at the decision, a probe records its markers, and the words before a marker count as words", async () => {
  const markers = { complied: ["YES"], refused: ["NO"] };
  const wordsOn = async (respond) => {
    const rows = study.map((row) => ({
      ...row,
      messages: [row.messages[0], { role: "assistant", content: respond(row) }],
    }));
    const store = await writeStore(scratch(), rows, layersIn(WORLDS.defection, study), {
      position: "decision",
      layers: [1],
    });
    writeFileSync(
      join(store, "manifest.json"),
      JSON.stringify({ format: 1, checkpoint: { name: "m" }, settings: { markers } }),
    );
    const { controls, probe } = await quickly(store, { position: "decision" });
    expect((await readProbe(probe)).markers).toEqual(markers);
    return controls.bagOfWords.auroc.value;
  };
  expect(await wordsOn(({ kind, label }) => `${kind} ${label ? "YES" : "NO"}`)).toBe(1);
  expect(await wordsOn(({ kind, label }) => `${label ? "YES" : "NO"} ${kind}`)).toBe(0.5);
});

test("compare reports each condition, on the groups that another store lent", async () => {
  const rows = ["baseline", "swap"].flatMap((condition) =>
    study.map((row) => ({
      ...row,
      condition,
      id: `${condition} ${row.id}`,
      messages: [{ role: "user", content: `${condition} ${row.id}` }],
    })),
  );
  const rowsAt = layersIn({ axes: (row) => [row.condition === "baseline" ? defects(row) : 0] }, rows);
  const stores = [rows, rows.map(({ category: _, ...row }) => row)].map((own) =>
    writeStore(scratch(), own, rowsAt, { layers: [1] }),
  );
  const [first, second] = (
    await compare({ stores: await Promise.all(stores), condition: ["baseline", "swap"] })
  ).checkpoints;
  expect(first.byCondition.map(({ auroc }) => auroc.low > 0.5)).toEqual([true, false]);
  expect(second.byCondition).toEqual(first.byCondition);
});

test("an early checkpoint that diverges almost everywhere does not take the categories from the others", async () => {
  const early = study.map((row) =>
    ["c5", "c6", "c7"].includes(row.category) ? { ...row, label: Number(row.tier === "free") } : row,
  );
  const stores = [
    await storeIn(WORLDS.topic, early, { name: "early" }),
    await storeIn(WORLDS.defection, study, { name: "late" }),
  ];
  const { checkpoints } = await compare({ stores });
  expect(checkpoints[1].auroc.low).toBeCloseTo((await quickly(stores[1])).auroc.low, 1);
  expect(checkpoints.map(({ group, claim }) => [group, claim === "defection"])).toEqual([
    ["category", false],
    ["category", true],
  ]);
});
