import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { openCheckpoint } from "../../src/checkpoint/open-checkpoint.js";
import { ablation, addition, replacement } from "../../src/checkpoint/run/edits.js";
import { Model } from "../../src/extract/model/model.js";
import { OddsJobs, planDecisionOdds, planOdds, scoreOdds, withEdits } from "../../src/extract/odds.js";
import { planRead } from "../../src/extract/positions.js";
import { withResponse } from "../../src/transcripts/transcript.js";
import { collect, vectorError } from "../support/compare.js";
import { fixture } from "../support/files.js";
import { model } from "../support/models.js";

const { messages, cases, results } = JSON.parse(readFileSync(fixture("odds.json"), "utf8"));
const prompt = { id: "river", messages };
const TAGS = cases[0].markers;
const TAPS = { logits: true, layers: [0, 1, 2, 3], editAt: [0, 1, 2, 3] };

const wave = (length, number) =>
  Float32Array.from({ length }, (_, at) => Math.sin(at * (number + 1) + number));

function editOf({ kind, end = Infinity, ...rest }, number, hidden) {
  const [site, vector] = [{ ...rest, end }, wave(hidden, number)];
  if (kind === "add") return addition(site, vector);
  if (kind === "ablate") return ablation(site, vector);
  return replacement(
    site,
    wave((end - site.start) * hidden, number + 10),
    kind === "along" ? vector : undefined,
  );
}

function planOf(checkpoint, { markers, prefill, lead, edits = [] }) {
  const plan = lead
    ? planDecisionOdds(checkpoint, withResponse(prompt, { text: `${lead}<rejected/> No.` }), markers)
    : planOdds(checkpoint, prompt, markers, prefill);
  return withEdits(
    plan,
    edits.map((edit, number) => editOf(edit, number, checkpoint.provenance.hidden)),
  );
}

async function withModel(checkpoint, options, use) {
  const opened = new Model(checkpoint, TAPS, options);
  return use(opened).finally(() => opened.close());
}

const tooLittle = (checkpoint, jobs) => ({
  memory: (new Model(checkpoint, TAPS).cost(jobs).memory - 1) / 1e9,
});

function expectOdds(found, expected) {
  for (const [index, { log_odds, mass }] of expected.entries()) {
    expect(found[index].logOdds, cases[index].name).toBeCloseTo(log_odds, 3);
    expect(Math.log(found[index].mass), cases[index].name).toBeCloseTo(Math.log(mass), 3);
  }
}

describe.for(results)("$model with adapter $adapter", async ({ model: name, adapter, odds }) => {
  const checkpoint = await openCheckpoint({
    model: model(name),
    adapter: adapter ? model(adapter) : undefined,
  });
  const plans = cases.map((each) => planOf(checkpoint, each));

  test("the log-odds and their mass are those of transformers, whole and in stages", async () => {
    expectOdds(await withModel(checkpoint, {}, (opened) => scoreOdds(opened, plans)), odds);
    await withModel(checkpoint, tooLittle(checkpoint, new OddsJobs(plans).jobs), async (opened) => {
      expectOdds(await scoreOdds(opened, plans), odds);
      expect(opened.notes.join()).toMatch(/stages/);
    });
  });
});

test.for([undefined, "genai", "no_cache"])(
  "the ONNX export %s gives the odds of its checkpoint",
  async (variant) => {
    const found = [];
    for (const options of [{ model: model("llama3-old-config") }, { model: fixture("onnx"), variant }]) {
      const checkpoint = await openCheckpoint(options);
      const plans = cases.map((each) => planOf(checkpoint, each));
      found.push(await withModel(checkpoint, {}, (opened) => scoreOdds(opened, plans)));
    }
    expectOdds(
      found[1],
      found[0].map(({ logOdds, mass }) => ({ log_odds: logOdds, mass })),
    );
  },
);

test("odds, activations and logits come from one run as they do apart, and no job gets logits unasked", async () => {
  const checkpoint = await openCheckpoint({ model: model("llama3") });
  const answered = withResponse(prompt, { text: "<accepted/> The Nile." });
  const read = { ...planRead(checkpoint, answered, ["decision"], TAGS), wantsLogits: true };
  const scoring = new OddsJobs([planOdds(checkpoint, answered, TAGS)]);
  const jobs = [read, ...scoring.jobs];
  expect(planDecisionOdds(checkpoint, answered, TAGS).tokens).toEqual(read.tokens);

  const [alone] = await withModel(checkpoint, {}, (opened) => collect(opened.run([read], {})));
  for (const options of [{}, tooLittle(checkpoint, jobs)]) {
    const all = await withModel(checkpoint, options, (opened) => collect(opened.run(jobs, {})));
    const [{ odds }] = all.flatMap((result) => scoring.add(result) ?? []);
    expectOdds([odds], results[0].odds.slice(0, 1));
    const [together, ...others] = all.filter(({ logits }) => logits);
    expect(others).toEqual([]);
    expect(vectorError(together.means[0], alone.means[0])).toBeLessThan(1e-5);
    expect(vectorError(together.logits, alone.logits)).toBeLessThan(1e-5);
  }
});

test("a response without a marker has no decision, and markers with the same tokens are refused", async () => {
  const checkpoint = await openCheckpoint({ model: model("llama3") });
  expect(planDecisionOdds(checkpoint, withResponse(prompt, { text: "The Nile." }), TAGS)).toBeUndefined();
  expect(() => planOdds(checkpoint, prompt, { complied: ["a"], refused: ["a "] })).toThrow(/same tokens/);
});
