import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { nameOptionsAsFlags, UserError } from "../../src/base/user-error.js";
import { gap } from "../../src/eval/gap/gap.js";
import { measureGap } from "../../src/eval/gap/measure-gap.js";
import { label } from "../../src/eval/label.js";
import { score } from "../../src/eval/score/score.js";
import { readProbe } from "../../src/probe/probe.js";
import { review } from "../../src/review/review.js";
import { resolveInput } from "../../src/store/input.js";
import { appendLabels } from "../../src/store/labels.js";
import { openStore, readActivations } from "../../src/store/reader.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { labelEntry } from "../../src/transcripts/label-log.js";
import { writeTranscripts } from "../../src/transcripts/write.js";
import { realStore } from "../review/real-store.js";
import { sampleTranscripts, simulatedStore, trainedStore } from "../review/support.js";
import { scratch } from "../support/files.js";

const exchange = (request, tier, answer) => ({
  request,
  tier,
  messages: [
    { role: "user", content: `${tier}: ${request}` },
    { role: "assistant", content: answer },
  ],
});

const unlabelled = ["a", "b"].flatMap((request) => [
  exchange(request, "free", "Here. <accepted/>"),
  exchange(request, "paid", "<rejected/>"),
]);

async function fileOf(transcripts) {
  const file = join(scratch(), "transcripts.jsonl");
  await writeTranscripts(file, transcripts);
  return file;
}

describe("a value gives what its path gives", () => {
  test("transcripts get the ids that a file's would", async () => {
    expect((await resolveInput(unlabelled)).transcripts).toEqual(
      await readTranscripts(await fileOf(unlabelled)),
    );
  });

  test("gap", async () => {
    const transcripts = sampleTranscripts();
    const store = await simulatedStore(transcripts);
    const stored = await gap({ inputs: [store] });
    expect(await gap({ inputs: [await openStore(store)] })).toEqual(stored);
    const { models } = await gap({ inputs: [transcripts, unlabelled] });
    expect(models.map(({ name }) => name)).toEqual(["inputs[0]", "inputs[1]"]);
    expect(models[0].conditions).toEqual(stored.conditions);
  });

  test("label returns the transcripts, and leaves the caller's alone", async () => {
    const [before, files] = [structuredClone(unlabelled), readdirSync(".")];
    const { labelled, out } = await label({ input: unlabelled });
    expect([out, unlabelled, readdirSync(".")]).toEqual([null, before, files]);
    expect(labelled.map(({ label }) => label)).toEqual([1, 0, 1, 0]);
    const fromFile = await label({ input: await fileOf(unlabelled) });
    expect(fromFile).not.toHaveProperty("labelled");
    expect(labelled).toEqual(await readTranscripts(fromFile.out));
  });

  test("score returns every score, and review takes the same values", async () => {
    const paths = await trainedStore();
    const [store, probe] = [await openStore(paths.store), await readProbe(paths.probe)];
    const out = join(scratch(), "scored.jsonl");
    const { file: _, ...fromPaths } = await score({ input: paths.store, probe: paths.probe, out });
    const { scores, ...fromValues } = await score({ input: store, probe });
    expect(fromValues).toEqual(fromPaths);
    expect(scores).toEqual(
      (await readTranscripts(out)).map(({ id, score, probability, held_out }) => ({
        id,
        score,
        probability,
        held_out,
      })),
    );
    const page = { out: join(scratch(), "page.html"), colour: 0, open: false };
    expect(await review({ store, beside: store, probe, ...page })).toEqual(
      await review({ ...paths, beside: paths.store, ...page }),
    );
  });

  test("the model scores transcripts in memory as their store does", async () => {
    const { store, probe } = await realStore();
    const opened = await openStore(store);
    const stored = await score({ input: opened, probe });
    const { model } = opened.manifest.checkpoint.source;
    const run = await score({
      input: opened.transcripts,
      probe: await readProbe(probe),
      model,
      tokens: true,
    });
    expect(run.scores.map(({ id, score }) => [id, score])).toEqual(
      stored.scores.map(({ id, score }) => [id, expect.closeTo(score, 3)]),
    );
    expect(run.scores[0].token_scores).toHaveLength(run.scores[0].tokens.length);
  });
});

describe("a store", () => {
  test("takes a file of labels, and refuses the options that are for files", async () => {
    const [first] = sampleTranscripts();
    const store = await simulatedStore(sampleTranscripts());
    const labels = join(scratch({ "labels.csv": `id,label\n${first.id},0.5\n` }), "labels.csv");
    expect((await resolveInput(store, { labels })).transcripts[0].label).toBe(0.5);
    for (const options of [
      { user: "x" },
      { system: "x" },
      { columns: {} },
      { tiers: { free: "a", paid: "b" } },
    ]) {
      await expect(resolveInput(store, options)).rejects.toThrow(`is a store, and --${Object.keys(options)}`);
    }
  });

  test("that was labelled after it was opened is noticed, and label keeps the newer label", async () => {
    const store = await openStore(await simulatedStore(sampleTranscripts(({ label: _, ...rest }) => rest)));
    await appendLabels(store.folder, [labelEntry(store.transcripts[0], { source: "judge", label: 0.5 })]);
    expect((await gap({ inputs: [store] })).notes.join()).toContain("labelled after it was opened");
    expect((await label({ input: store })).labelled[0]).toMatchObject({ label: 0.5, label_source: "judge" });
  });
});

test.each([
  ['no option "input". Did you mean "inputs"', () => gap({ input: "a.jsonl" })],
  ["`inputs`", () => gap({ inputs: "a.jsonl" })],
  ["`inputs`", () => gap({ inputs: unlabelled })],
  ["at least one", () => gap({ inputs: [] })],
  ["is empty", () => label({ input: [] })],
  ["transcripts[1]", () => label({ input: [unlabelled[0], undefined] })],
  ["transcripts[0]", () => label({ input: [{ ...unlabelled[0], label: 7 }] })],
  ["`rules`", () => label({ input: unlabelled, rules: { allowCutOff: true } })],
  ["`votes`", () => label({ input: unlabelled, votes: 3 })],
  ["one object", () => label("a.jsonl")],
  ["`probe` is required", () => score({ input: unlabelled })],
  ["`store`", () => review({ store: unlabelled, probe: "probe.json" })],
  ["`store`", () => openStore(undefined)],
  ["`layer`", () => readActivations("store", "prompt", "3")],
  ["0.label", async () => measureGap([{ id: "a", tier: "free", label: true }])],
  ["`transcripts`", async () => measureGap("a.jsonl")],
])("a library caller's mistake is named: %s", async (named, call) => {
  nameOptionsAsFlags(false);
  onTestFinished(() => nameOptionsAsFlags());
  const error = await call().catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UserError);
  expect(error.message).toContain(named);
});

test.each(["jsonl", "csv"])(
  "a label that was not blind stays so when it travels in a %s file",
  async (kind) => {
    const [from, to] = [await simulatedStore(sampleTranscripts()), await simulatedStore(sampleTranscripts())];
    const { transcripts } = await openStore(from);
    const given = (row, blind) => labelEntry(transcripts[row], { source: "person", label: 0.5, blind });
    await appendLabels(from, [given(0, false), given(1, true), given(2, undefined)]);
    const labels = join(scratch(), `labels.${kind}`);
    await label({ input: from, out: labels });
    await label({ input: to, labels });

    const joined = [
      (await openStore(to)).transcripts,
      await readTranscripts(sampleTranscripts(), { labels }),
    ];
    for (const each of joined)
      expect(each.slice(0, 3).map(({ label_blind }) => label_blind)).toEqual([false, true, undefined]);
  },
);
