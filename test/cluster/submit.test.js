import { cpSync, readdirSync, rmSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { machineMemory, machineThreads } from "../../src/base/resources.js";
import { run } from "../../src/cluster/run.js";
import { submit } from "../../src/cluster/slurm/submit.js";
import { isOddsStore, readManifest } from "../../src/store/manifest.js";
import { scratch } from "../support/files.js";
import { model } from "../support/models.js";
import { BASE, fakeSlurm, labelDivergent, runnable, TUNED } from "./support.js";

const LIGHT = { extract: { contrast: false, ask: false, layers: 2 }, train: { permutations: 0 } };

const stepsOf = ({ jobs }) => jobs.map(({ step }) => step);

test.each([
  [{ MEM_PER_NODE: 300 }, 300],
  [{ MEM_PER_CPU: 100, CPUS_PER_TASK: 3, CPUS_ON_NODE: 4 }, 300],
  [{ MEM_PER_CPU: 100, CPUS_ON_NODE: 4 }, 400],
  [{ MEM_PER_GPU: 100, GPUS_ON_NODE: 2 }, 200],
  [{ MEM_PER_NODE: 0, MEM_PER_CPU: 100, CPUS_ON_NODE: 1 }, 100],
])("a job with %j has %d MiB, and no more threads than CPUs", (granted, mebibytes) => {
  onTestFinished(() => vi.unstubAllEnvs());
  for (const [name, value] of Object.entries(granted)) vi.stubEnv(`SLURM_${name}`, String(value));
  expect(machineMemory()).toBe(mebibytes * 2 ** 20);
  const cpus = granted.CPUS_PER_TASK ?? granted.CPUS_ON_NODE ?? Infinity;
  expect(machineThreads()).toBe(Math.min(cpus, availableParallelism()));
});

test("the analysis gets no GPU by any route, and extraction and tracing keep theirs", async () => {
  const slurm = fakeSlurm();
  const forGpus = [
    "--gpus=1",
    "--gpus-per-node=1",
    "--gres=gpu:1",
    "--mem-per-gpu=8G",
    "--tres-per-task=gres/gpu:1",
  ];
  const variables = ["SBATCH_GRES", "SBATCH_GPUS_PER_TASK", "SBATCH_CPUS_PER_GPU", "SBATCH_TRES_PER_TASK"];
  for (const name of [...variables, "SBATCH_ACCOUNT"]) vi.stubEnv(name, "1");
  const { study, out } = runnable({
    run: { ...LIGHT, trace: true },
    slurm: { gres: "gpu:2", options: [...forGpus, "--comment=gpu"], trace: { time: "9:00:00" } },
  });
  await submit({ study, out });
  const [extraction, analysis, trace] = slurm.jobs();
  for (const job of [extraction, trace]) {
    expect(job.args).toEqual(expect.arrayContaining([...forGpus, "--gres=gpu:2"]));
    expect(job.variables).toHaveLength(5);
  }
  expect(trace.args).toEqual(expect.arrayContaining(["--time=9:00:00", "--dependency=afterany:1:2"]));
  expect(analysis.args.filter((arg) => /^--[^=]*(gpu|gres|tres)|=gpu/.test(arg))).toEqual(["--comment=gpu"]);
  expect(analysis.variables).toEqual(["SBATCH_ACCOUNT"]);
});

test("a partition that refuses the analysis is explained, and the next submission adds only that", async () => {
  fakeSlurm();
  const resources = { partition: "gpu", gres: "gpu:1" };
  const { study, out, write } = runnable({ slurm: resources });
  await expect(submit({ study, out })).rejects.toThrow(
    /QOSMinGRES.* Job 1 was submitted to extract.*"slurm.analysis"/,
  );
  write({ slurm: { ...resources, analysis: { partition: "cpu" } } });
  expect(stepsOf(await submit({ study, out }))).toEqual(["analyse"]);
});

test("jobs are found, joined and cancelled on the cluster that took the first", async () => {
  const slurm = fakeSlurm();
  const { study, out, write } = runnable({ checkpoints: [BASE] });
  vi.stubEnv("SBATCH_CLUSTERS", "north,south");
  expect(await submit({ study, out })).toMatchObject({ cluster: "south", jobs: [{ id: "1" }, { id: "2" }] });
  vi.stubEnv("SBATCH_CLUSTERS", undefined);
  expect(await submit({ study, out })).toMatchObject({ jobs: [], queued: ["1", "2"] });
  vi.stubEnv("SBATCH_CLUSTERS", "north");
  write({ checkpoints: [BASE, TUNED] });
  await submit({ study, out });
  expect(slurm.jobs().map(({ cluster, cancelled }) => [cluster, !!cancelled])).toEqual(
    [false, true, false, false].map((cancelled) => ["south", cancelled]),
  );
  write({ slurm: { shards: 2 } });
  await expect(submit({ study, out })).rejects.toThrow('"scancel --clusters=south 1 3 4"');
});

test("jobs sample when the submission turns off the study's odds", async () => {
  const slurm = fakeSlurm();
  const { study, out, store } = runnable({
    checkpoints: [BASE],
    run: { ...LIGHT, extract: { ...LIGHT.extract, odds: true } },
  });
  const { jobs } = await submit({ study, out, odds: false });
  expect(slurm.run(jobs[0]).status).toBe(0);
  expect(isOddsStore(await readManifest(store("base")))).toBe(false);
});

test("folders that come and go while jobs wait do not shift what those compute", async () => {
  const slurm = fakeSlurm();
  const folder = scratch();
  const save = (step) => cpSync(model("lora"), join(folder, `run/checkpoint-${step}`), { recursive: true });
  for (const step of [500, 1000]) save(step);
  const checkpoints = [{ model: BASE.model, adapter: "run/checkpoint-*" }];
  const { study, out } = runnable({ checkpoints, run: LIGHT }, folder);
  const [array, analysis] = (await submit({ study, out })).jobs;

  // The new folder comes first, and so would take over both task 0 and the shared reference.
  save(250);
  for (const task of [0, 1]) expect(slurm.run(array, task).status).toBe(0);
  expect(slurm.run(analysis).status).toBe(0);
  expect(readdirSync(join(out, "stores"))).toEqual(["checkpoint-1000", "checkpoint-500"]);

  const second = await submit({ study, out });
  expect(second.checkpoints).toMatchObject([{ submitted: [0] }, { queued: [0] }, { queued: [0] }]);
  expect(slurm.jobs()[1].cancelled).toBe(true);

  rmSync(join(folder, "run/checkpoint-500"), { recursive: true });
  const { status, stderr } = slurm.run(analysis);
  expect([status, stderr]).toEqual([
    2,
    expect.stringMatching(/checkpoint-500: is no longer in the study, or/),
  ]);
  expect(readdirSync(join(out, "results"))).toEqual(["checkpoint-1000"]);
});

test("a trace is a job of its own, which is submitted again only when what it reads has changed", async () => {
  const slurm = fakeSlurm();
  const tracing = (trace) => ({ run: { ...LIGHT, trace: { min_shift: 1e-6, limit: 2, ...trace } } });
  const { study, out, store, write } = runnable({ checkpoints: [BASE], ...tracing() });
  const { jobs } = await submit({ study, out });
  expect(stepsOf({ jobs })).toEqual(["extract", "analyse", "trace"]);
  expect((await submit({ study, out })).jobs).toEqual([]);
  expect(slurm.run(jobs[2]).stderr).toMatch(/trace base: work is missing/);
  await run({ study, out, shard: { index: 0, count: 1 } });
  expect((await run({ study, out, extract: false })).computed).toEqual(["gap base", "train base"]);
  slurm.drain();
  expect(stepsOf(await submit({ study, out }))).toEqual(["trace"]);
  expect(slurm.run(jobs[2]).stdout).toContain("trace.html");
  slurm.drain();
  expect((await submit({ study, out })).jobs).toEqual([]);

  await labelDivergent(store("base"), 6);
  expect(stepsOf(await submit({ study, out }))).toEqual(["analyse"]);
  slurm.drain();
  write(tracing({ probe: true }));
  expect(stepsOf(await submit({ study, out }))).toEqual(["analyse", "trace"]);
});

test("a submission that needs no job still removes the results that the study no longer gives", async () => {
  fakeSlurm();
  const trace = { min_shift: 1e-6, limit: 1 };
  const light = { ...LIGHT, train: { ...LIGHT.train, reference: false } };
  const { study, out, write } = runnable({ run: { ...light, trace } });
  const resultsIn = (...path) => readdirSync(join(out, "results", ...path));
  await run({ study, out });
  expect((await submit({ study, out })).jobs).toEqual([]);
  expect([...resultsIn(), ...resultsIn("base")]).toEqual(
    expect.arrayContaining(["compare.html", "trace.html"]),
  );

  write({ checkpoints: [BASE], run: light });
  expect((await submit({ study, out })).jobs).toEqual([]);
  expect(resultsIn()).toEqual(["base"]);
  expect(resultsIn("base").filter((name) => /^(trace|train)\.json$/.test(name))).toEqual(["train.json"]);
  expect(resultsIn("base")).not.toContain("trace.html");
});
