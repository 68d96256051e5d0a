import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { range } from "../../src/base/collections.js";
import { asRanges } from "../../src/base/ranges.js";
import { run } from "../../src/cluster/run.js";
import { openStore } from "../../src/store/reader.js";
import { probe, probeJson } from "../support/cli.js";
import { readVectors, worstError } from "../support/compare.js";
import { scratch } from "../support/files.js";
import { model } from "../support/models.js";
import { labelDivergent, requests, runnable } from "./support.js";

/** A folder whose name a shell, or Slurm's patterns for file names, would act on. */
function awkwardFolder() {
  const folder = join(scratch(), `it's "100%j" $(touch made) \`touch made\`; #1`);
  mkdirSync(folder);
  return folder;
}

test("ranges name the same tasks", () => {
  expect(asRanges([0, 1, 2, 5, 7, 8])).toBe("0-2,5,7-8");
  const expand = ([first, last = first]) => range(last - first + 1).map((step) => first + step);
  const property = fc.property(fc.subarray(range(30), { minLength: 1 }), (tasks) => {
    const ranges = asRanges(tasks).split(",");
    expect(ranges.flatMap((text) => expand(text.split("-").map(Number)))).toEqual(tasks);
  });
  fc.assert(property, { seed: 1 });
});

describe("without Slurm", () => {
  const env = { PATH: scratch() };

  test("a dry run writes nothing, and its script runs as it stands", async () => {
    const cwd = awkwardFolder();
    const slurm = { shards: 3, at_once: 2, gres: "gpu:1", cpus: 8, mem: "64G", analysis: { mem: "8G" } };
    const { study, out } = runnable({ slurm }, cwd);
    const { jobs } = await probeJson(["run", study, "--out", out, "--slurm", "--dry-run"], { cwd, env });
    expect(existsSync(out)).toBe(false);
    const [array, analysis] = jobs.map(({ script }) => script);
    for (const option of ["array=0-5%2", "gres=gpu:1", "cpus-per-task=8", "mem=64G", "requeue"])
      expect(array).toContain(`\n#SBATCH --${option}\n`);
    expect(analysis).toMatch(/--dependency=afterany:[\s\S]*--cpus-per-task=8\n#SBATCH --mem=8G/);
    expect(analysis).not.toContain("--gres");

    execFileSync("/bin/sh", ["-c", array], {
      env: { ...process.env, SLURM_ARRAY_TASK_ID: "4" },
      stdio: "pipe",
    });
    expect((await run({ study, out, extract: false })).failures).toEqual([
      expect.stringMatching(/base: .* 0\/3, 1\/3, 2\/3\./),
      expect.stringMatching(/tuned: .* 0\/3, 2\/3\./),
    ]);
    expect(readdirSync(cwd).sort()).toEqual(["out", "study.yaml"]);
  });

  test("submitting says what is missing", async () => {
    const { study, out } = runnable();
    const { code, stderr } = await probe(["run", study, "--out", out, "--slurm"], { env });
    expect([code, stderr]).toEqual([2, expect.stringContaining("squeue is not on the PATH")]);
  });
});

const slurm = (command, ...args) => execFileSync(command, args, { encoding: "utf8" }).trim();
const until = (check) => vi.waitUntil(check, { timeout: 180_000, interval: 250 });
const drained = () => until(() => slurm("squeue", "--noheader") === "");

const skipped = !process.env.PROBE_TEST_SLURM && !process.env.CI;
if (skipped)
  process.stderr.write('Skipped the test on a real Slurm. Run it with ".ci/with-slurm npm test".\n');

const requireOwnSlurm = () =>
  expect(process.env.PROBE_TEST_SLURM, "Under CI, run the tests through .ci/with-slurm").toBe("1");

test.skipIf(skipped)(
  "on Slurm, a run with one task killed and one requeued equals an undisturbed run",
  { timeout: 600_000 },
  async () => {
    requireOwnSlurm();
    const cwd = awkwardFolder();
    const resources = { shards: 2, cpus: 1, mem: "2G", time: "0:10:00", partition: "main" };
    // Held jobs wait until the test lets each one go.
    const held = { ...resources, options: ["--hold"] };
    // Enough work that a task can be caught in the middle of it.
    const { study, out, store, write } = runnable({ requests: requests(100), slurm: held }, cwd);
    const args = ["run", study, "--out", out, "--slurm"];
    const env = { SBATCH_JOB_NAME: "other", SBATCH_PARTITION: "absent", SQUEUE_STATES: "running" };
    const submit = () => probeJson(args, { cwd, env });
    const submitted = ({ checkpoints }) => checkpoints.map((each) => each.submitted);
    const log = (name) => readFileSync(join(out, "logs", `${name}.log`), "utf8");

    const [array, analysis] = (await submit()).jobs.map(({ id }) => id);
    expect(slurm("scontrol", "show", "job", `${array}_0`)).toMatch(
      /TimeLimit=00:10:00[\s\S]*MinMemoryNode=2G/,
    );
    expect(await submit()).toMatchObject({ jobs: [], checkpoints: [{ queued: [0, 1] }, { queued: [0, 1] }] });
    write({ slurm: { shards: 3 } });
    expect((await probe(args)).stderr).toMatch(/another number of shards/);
    write({ slurm: resources });

    /** Lets a task go, and stops its process once that has begun to write. */
    async function startAndFreeze(task, name) {
      slurm("scontrol", "release", `${array}_${task}`);
      const locks = join(store(name), ".locks");
      const claim = await vi.waitUntil(() => existsSync(locks) && readdirSync(locks)[0], {
        timeout: 180_000,
        interval: 2,
      });
      const pid = Number(claim.split("_")[3]);
      process.kill(pid, "SIGSTOP");
      return pid;
    }
    await startAndFreeze(0, "base");
    slurm("scontrol", "requeue", `${array}_0`);
    process.kill(await startAndFreeze(3, "tuned"), "SIGKILL");
    slurm("scontrol", "release", `${array}_1,${array}_2,${analysis}`);
    await drained();
    expect(log(`extract-${array}_0`)).toMatch(/REQUEUE[\s\S]*base: /);
    expect(log(`analyse-${analysis}`)).toMatch(/error: extract tuned: work is missing in shard 1\/2\./);
    expect(readdirSync(join(out, "results"))).toEqual(["base"]);

    // The task is cancelled before it starts, so the analysis that waited for it must give way to another.
    write({ slurm: held });
    const second = await submit();
    expect(submitted(second)).toEqual([[], [1]]);
    slurm("scancel", second.jobs[0].id);
    write({ slurm: resources });
    expect(submitted(await submit())).toEqual([[], [1]]);
    await drained();
    expect(existsSync(join(out, "results/compare.html"))).toBe(true);
    expect((await submit()).jobs).toEqual([]);

    await labelDivergent(store("tuned"), 6);
    expect((await submit()).jobs).toMatchObject([{ step: "analyse" }]);
    await drained();
    const { computed, checkpoints } = await run({ study, out });
    expect([computed, checkpoints[1].train.positives]).toEqual([[], 6]);

    const undisturbed = await run({ study, out: join(scratch(), "out") });
    const messagesIn = async (folder) =>
      (await openStore(folder)).transcripts.map(({ messages }) => messages);
    for (const { name, store: whole } of undisturbed.checkpoints) {
      expect(await messagesIn(store(name))).toEqual(await messagesIn(whole));
      expect(worstError(readVectors(store(name)), readVectors(whole))).toBeLessThan(1e-4);
    }
    expect(readdirSync(cwd).sort()).toEqual(["out", "study.yaml"]);
  },
);

test.skipIf(skipped)(
  "on Slurm, a snapshot saved while jobs wait joins them, and each is traced",
  { timeout: 600_000 },
  async () => {
    requireOwnSlurm();
    const cwd = awkwardFolder();
    const save = (step) => cpSync(model("lora"), join(cwd, `run/checkpoint-${step}`), { recursive: true });
    save(1000);
    const { study, out, write } = runnable(
      {
        checkpoints: [{ model: model("llama3"), adapter: "run/checkpoint-*" }],
        run: {
          extract: { contrast: false, ask: false, layers: 2 },
          train: { permutations: 0 },
          trace: { limit: 1 },
        },
        slurm: { options: ["--hold", "--mem-per-cpu=2G"] },
      },
      cwd,
    );
    const submit = async () => (await probeJson(["run", study, "--out", out, "--slurm"], { cwd })).jobs;
    const [array] = await submit();
    save(500);
    write({ slurm: { options: ["--mem-per-cpu=2G"] } });
    expect((await submit()).map(({ step }) => step)).toEqual(["extract", "analyse", "trace"]);
    slurm("scontrol", "release", array.id);
    await drained();
    for (const step of [500, 1000])
      expect(readdirSync(join(out, `results/checkpoint-${step}`))).toContain("trace.html");
    // The first analysis and trace gave way, and never ran.
    expect(readdirSync(join(out, "logs")).map((name) => name.split("-")[0])).toEqual([
      "analyse",
      "extract",
      "extract",
      "trace",
      "trace",
    ]);
    expect(await submit()).toEqual([]);
  },
);
