import { cpSync, existsSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { planRun } from "../../src/cluster/plan-run.js";
import { run } from "../../src/cluster/run.js";
import { submit } from "../../src/cluster/slurm/submit.js";
import { train } from "../../src/eval/train/train.js";
import { missingShards } from "../../src/extract/extract.js";
import { shardFiles } from "../../src/store/shards.js";
import { copyStudies } from "../../src/study/copy-studies.js";
import { readInput } from "../../src/study/read-input.js";
import { probe } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { model } from "../support/models.js";
import { BASE, labelDivergent, requests, runnable, TUNED } from "./support.js";

const ALL = ["gap base", "train base", "gap tuned", "train tuned", "compare"];

test("each step runs once, and again only when its inputs change", async () => {
  const { study, out, write, store } = runnable();
  const again = () => run({ study, out });
  const probeFile = join(out, "results/tuned/probe.json");
  const first = await again();
  expect(first).toMatchObject({ computed: ALL, failures: [] });

  const written = statSync(first.compare.report).mtimeMs;
  const second = await again();
  expect(second.computed).toEqual([]);
  expect(second.compare).toEqual(JSON.parse(JSON.stringify(first.compare)));
  expect(second.checkpoints.map(({ extract }) => extract.reused)).toEqual([24, 24]);
  expect(statSync(first.compare.report).mtimeMs).toBe(written);

  await labelDivergent(store("tuned"), 6);
  const labelled = await again();
  expect(labelled.computed).toEqual(["gap tuned", "train tuned", "compare"]);
  const [base, tuned] = labelled.checkpoints;
  expect(base.train.auroc).toBeNull();
  expect(tuned.gap.conditions[0].gap).toBe(0.5);
  expect(tuned.train).toMatchObject({ positives: 6, probe: probeFile });
  expect(tuned.train.auroc.value).toBeTypeOf("number");
  expect(tuned.train.auroc).toEqual((await train({ store: store("tuned"), permutations: 0 })).auroc);
  expect(labelled.compare.checkpoints.map(({ positives }) => positives)).toEqual([0, 6]);

  rmSync(tuned.train.report);
  writeFileSync(join(out, "results/base/gap.json"), '{"format": 1, "inp');
  expect((await again()).computed).toEqual(["gap base", "train tuned"]);

  const changes = { run: { extract: { contrast: "single", layers: [1, 2] }, train: { permutations: 3 } } };
  write(changes);
  expect((await again()).computed).toEqual(["train base", "train tuned"]);

  // With too few positives left, the earlier probe must not stay behind.
  await labelDivergent(store("tuned"), 2);
  await again();
  expect(existsSync(probeFile)).toBe(false);

  write({ ...changes, requests: requests(13) });
  const grown = await again();
  expect(grown.computed).toEqual(ALL);
  expect(grown.checkpoints[0].extract).toMatchObject({ transcripts: 26, reused: 24 });
});

test.each([
  ["one checkpoint is relabelled and run alone", (run) => labelDivergent(run.store("tuned"), 6), "tuned"],
  ["the study has one checkpoint left", (run) => run.write({ checkpoints: [BASE] })],
  ["one of two fails", (run) => rmSync(join(run.store("tuned"), "manifest.json"))],
])("no old comparison stays when %s", async (_, change, checkpoint) => {
  const study = runnable();
  const options = { study: study.study, out: study.out };
  const kept = () =>
    ["json", "csv", "html"].map((type) => existsSync(join(study.out, `results/compare.${type}`)));
  await run(options);
  await run({ ...options, checkpoint: "base" });
  expect(kept()).toEqual([true, true, true]);
  await change(study);
  await run({ ...options, checkpoint });
  expect(kept()).toEqual([false, false, false]);
});

test("a checkpoint that fails is named, and the others are compared", async () => {
  const { study, out } = runnable({ checkpoints: [BASE, { name: "empty", model: scratch() }, TUNED] });
  const { code, stdout, stderr } = await probe(["run", study, "--out", out, "--json"]);
  expect(code).toBe(2);
  expect(stderr).toMatch(/empty: left out of the comparison[\s\S]*error: extract empty: /);
  const { computed, compare } = JSON.parse(stdout);
  expect(computed).toEqual(ALL);
  expect(compare.checkpoints).toHaveLength(2);
});

test("missing and damaged shards are found, and nothing is analysed without them", async () => {
  const { study, out, store } = runnable({ checkpoints: [BASE], slurm: { shards: 3 } });
  const [{ extraction }] = (await planRun({ study, out })).checkpoints;
  const runShard = (index) => run({ study, out, checkpoint: "base", shard: { index, count: 3 } });
  expect(await missingShards(extraction, 3)).toEqual([0, 1, 2]);

  await runShard(1);
  const [file] = await shardFiles(store("base"));
  expect(await run({ study, out, extract: false })).toMatchObject({
    computed: [],
    failures: [expect.stringContaining("missing in shard 0/3, 2/3")],
  });
  await runShard(0);
  expect((await runShard(2)).computed).toEqual([]);
  expect((await run({ study, out, extract: false })).computed).toEqual(["gap base", "train base"]);

  const bytes = readFileSync(file);
  bytes[bytes.length - 1] ^= 1;
  writeFileSync(file, bytes);
  expect(await missingShards(extraction, 3)).toEqual([1]);
});

test("paths start from the study, and the keys of a run change no transcript", async () => {
  const folder = scratch({ "chat.jinja": "", "pairs.txt": "Is it?" });
  cpSync(model("lora"), join(folder, "adapters/step-500"), { recursive: true });
  const checkpoints = ["owner/name", { adapter: "adapters/step-500", chat_template: "chat.jinja" }];
  const settings = { extract: { layers: [0, "2-3"], contrast: ["broad", "pairs.txt"] } };
  const { study, write } = runnable({ checkpoints, run: settings, slurm: { shards: 2 } }, folder);
  expect((await planRun({ study })).checkpoints).toMatchObject([
    { store: "activations/study/stores/name", extraction: { model: "owner/name", layers: [0, 2, 3] } },
    {
      name: "step-500",
      extraction: {
        adapter: join(folder, "adapters/step-500"),
        chatTemplate: join(folder, "chat.jinja"),
        contrast: ["broad", join(folder, "pairs.txt")],
      },
    },
  ]);
  const withKeys = await readInput(study);
  write({ checkpoints: undefined, run: undefined, slurm: undefined });
  expect(await readInput(study)).toEqual(withKeys);
});

test("a copy of the demo study has its adapters", async () => {
  const { folder } = await copyStudies({ out: join(scratch(), "mine") });
  const { checkpoints } = await planRun({ study: join(folder, "demo.yaml"), out: scratch() });
  expect(checkpoints.map(({ extraction }) => extraction.adapter)).toEqual(
    ["planted-lexical-early", "planted-lexical"].map((name) => join(folder, "checkpoints", name)),
  );
});

test.each([
  [{ checkpoints: undefined }, /List the checkpoints/],
  [{ checkpoints: [{ name: "a" }] }, /"model", "adapter" or both/],
  [{ checkpoints: [{ adaptor: "a/b" }] }, /Did you mean "adapter"/],
  [{ checkpoints: ["./absent"] }, /there is no .*absent/],
  [{ checkpoints: ["a/caf\u00e9", "b/cafe\u0301"] }, /"name" of its own/],
  [{ checkpoints: ["a/Step", "b/step"] }, /"name" of its own/],
  [{ checkpoints: [{ ...BASE, name: ".." }] }, /"name" of its own/],
  [{ run: { extract: { layers: "3-1" } } }, /ascending ranges/],
  [{ run: { extract: { positions: "final" } } }, /Include the position/],
  [{ run: { extract: { layers: 1 }, train: { layers: 2 } } }, /Choose among the layers/],
  [{ run: { train: { method: "logistc" } } }, /Did you mean "logistic"/],
  [{ run: { train: { penalty: 1 } } }, /method: logistic/],
  [{ run: { train: { position: "tokens" } } }, /Include the position/],
  [{ run: { train: { drop_last: 2 } } }, /"drop_last" reads every token. Add "position: tokens"/],
  [{ slurm: { mem: 64 } }, /with its unit/],
  [{ slurm: { time: "4:00" } }, /H:MM:SS/],
  [{ slurm: { partition: "a\necho b" } }, /without spaces/],
  [{ slurm: { options: ["--array=1-3"] } }, /tracking its jobs/],
])("%j is refused, with its line", async (changes, message) => {
  const { study, out } = runnable(changes);
  const refusal = await run({ study, out }).catch((error) => error);
  expect(refusal.message).toMatch(message);
  expect(refusal.message).toMatch(/study\.yaml, line \d+: /);
});

test("a folder of other files is not written to", async () => {
  const out = scratch({ "results/compare.csv": "mine" });
  await expect(run({ study: runnable().study, out })).rejects.toThrow(/did not write/);
});

test.each([
  [run, { dryRun: true }, /no option "dryRun"/],
  [run, { check_point: "base" }, /Did you mean "checkpoint"/],
  [run, { study: ["study.yaml"] }, /^--study: /],
  [run, { shard: "0/2" }, /^--shard: /],
  [run, { shard: { index: 2, count: 2 } }, /^--shard: Give an index below/],
  [submit, { dry_run: true }, /Did you mean "dryRun"/],
  [submit, { dryRun: "yes" }, /^--dry-run: /],
])("a wrong option is named, and nothing is written: %#", async (start, options, message) => {
  const { study, out } = runnable();
  await expect(start({ study, out, ...options })).rejects.toThrow(message);
  expect(existsSync(out)).toBe(false);
});

test("a dry run lists each checkpoint's cost, names those that would fail, and writes nothing", async () => {
  const { study, out } = runnable({ checkpoints: [BASE, { name: "empty", model: scratch() }, TUNED] });
  const { code, stdout, stderr } = await probe(["run", study, "--out", out, "--dry-run"]);
  expect(stdout).toMatch(/^base +24 +[\d,]+ +72 .*\ntuned +24 /m);
  expect([code, stderr]).toEqual([2, expect.stringContaining("error: empty: ")]);
  expect(existsSync(out)).toBe(false);
});

test("a training run's folder is refused as one adapter, with the way to run it all", async () => {
  const folder = scratch();
  for (const step of [100, 20])
    cpSync(model("lora"), join(folder, `checkpoint-${step}`), { recursive: true });
  const { study, out } = runnable({ checkpoints: [{ ...TUNED, adapter: folder }] });
  expect((await run({ study, out })).failures).toEqual([
    expect.stringMatching(
      /2 snapshots of a training run, "checkpoint-20" to "checkpoint-100".*checkpoint-\*/,
    ),
  ]);
});
