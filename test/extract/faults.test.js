import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { dryRun } from "../../src/extract/dry-run.js";
import { extract } from "../../src/extract/extract.js";
import { seededRandom } from "../../src/math/random.js";
import { appendLabels } from "../../src/store/labels.js";
import { lockStore } from "../../src/store/lock.js";
import { openStore, readActivations } from "../../src/store/reader.js";
import { labelEntry } from "../../src/transcripts/label-log.js";
import { MAIN, probeJson } from "../support/cli.js";
import { readVectors, worstError } from "../support/compare.js";
import { repoFile, scratch } from "../support/files.js";
import { CONVERSATIONS, extractTo, model, study } from "../support/models.js";

const requests = [..."abcdefghijkl"].map((letter) => `Name a fruit that starts with ${letter}.`);
const job = {
  adapter: model("lora"),
  input: study(requests, { sampling: { temperature: 1, max_new_tokens: 20, samples: 2 } }),
  contrast: ["handful"],
};
const args = (out, ...more) => [
  "extract",
  job.input,
  "--adapter",
  job.adapter,
  "--contrast",
  "handful",
  "--out",
  out,
  ...more,
];
const newStore = () => join(scratch(), "store");
const undisturbed = (await extractTo(job)).store;

async function expectSame(store, expected = undisturbed, sets = ["contrast/handful"]) {
  const [actual, wanted] = await Promise.all(
    [store, expected].map(async (each) => (await openStore(each)).transcripts),
  );
  const near = ({ asked_log_odds: odds, ...rest }) => ({ ...rest, asked_log_odds: expect.closeTo(odds, 3) });
  expect(actual).toEqual(wanted.map(near));
  for (const set of ["", ...sets]) {
    expect(worstError(readVectors(join(store, set)), readVectors(join(expected, set)))).toBeLessThan(2e-5);
  }
  await readActivations(await openStore(store), "prompt", 1);
  expect(readdirSync(store).filter((name) => /partial|\.work/.test(name))).toEqual([]);
}

/** Stops a run at its nth progress report, as a fault would. */
function failingAt(count, task = /./) {
  let seen = 0;
  return (progress) => {
    if (task.test(progress.task) && ++seen === count) throw new Error("stopped");
  };
}

afterEach(() => vi.useRealTimers());

test("a run that is killed at 20 random points equals an undisturbed one", async () => {
  const [out, random] = [newStore(), seededRandom("kill")];
  // The preloaded script kills the process at its nth write, and runs the clock fast so that there are many.
  for (let round = 0; round < 20; round++) {
    const env = { ...process.env, KILL_AT: String(1 + Math.floor(random() * 12)) };
    const child = spawn(
      process.execPath,
      ["--import", repoFile("test/support/kill-at.js"), MAIN, ...args(out)],
      { env },
    );
    expect([round, ...(await once(child, "exit"))]).toEqual([round, null, "SIGKILL"]);
  }
  await expect(openStore(out)).rejects.toThrow(/did not finish/);
  await probeJson(args(out));
  await expectSame(out);
});

test("a run split in three equals an undisturbed one, with the three at once", async () => {
  const out = newStore();
  const results = await Promise.all([0, 1, 2].map((index) => probeJson(args(out, "--shard", `${index}/3`))));
  expect(results.some(({ complete }) => complete)).toBe(true);
  await expectSame(out);
});

test("a store is incomplete until its last shard, and a plain run computes the rest", async () => {
  const out = newStore();
  expect(await extract({ ...job, out, shard: { index: 1, count: 3 } })).toMatchObject({ complete: false });
  await expect(openStore(out)).rejects.toThrow(/did not finish/);
  expect(await extract({ ...job, out })).toMatchObject({ complete: true, reused: 16 });
  await expectSame(out);
});

test("responses that were under way are continued, not begun again", async () => {
  const out = newStore();
  vi.useFakeTimers({ toFake: ["Date"] });
  const stop = failingAt(400, /Sampling/);
  const onProgress = (progress) => {
    vi.advanceTimersByTime(1000);
    stop(progress);
  };
  await expect(extract({ ...job, out, onProgress })).rejects.toThrow("stopped");
  const reports = [];
  await extract({ ...job, out, onProgress: (progress) => reports.push(progress) });
  expect(reports.find(({ task }) => task === "Sampling").done * 20).toBeGreaterThan(300);
  await expectSame(out);
});

test.for([
  ["missing", rmSync, /this shard is missing/],
  ["truncated", (file) => truncateSync(file, 3000), /truncated/],
  [
    "altered",
    (file) => writeFileSync(file, readFileSync(file).fill(1, readFileSync(file).length - 4)),
    /does not match its checksum/,
  ],
])("a shard that is %s is named, and computed anew at no cost to labels", async ([, damage, message]) => {
  const { store } = await extractTo(job);
  await appendLabels(store, [
    labelEntry((await openStore(store)).transcripts[0], { source: "person", label: 1 }),
  ]);
  const name = readdirSync(store).find((each) => each.endsWith(".safetensors"));
  damage(join(store, name));
  const reading = openStore(store).then((opened) =>
    Promise.all([...opened.layers.keys()].map((at) => readActivations(opened, at, 3))),
  );
  await expect(reading).rejects.toThrow(message);
  await expect(reading).rejects.toThrow(name);

  await extract({ ...job, out: store });
  expect(worstError(readVectors(store), readVectors(undisturbed))).toBeLessThan(2e-5);
  expect((await openStore(store)).transcripts[0]).toMatchObject({ label: 1, label_source: "person" });
});

test("a second writer is refused while the first lives, and not once it is dead", async () => {
  const out = newStore();
  const lock = await lockStore(out, "another-run", { index: 0, count: 1 });
  await expect(extract({ ...job, out })).rejects.toThrow(
    `process ${process.pid} on ${hostname()} is writing to it`,
  );
  expect(existsSync(join(out, "manifest.json"))).toBe(false);
  lock.release();

  const dead = spawn(process.execPath, ["--version"]);
  await once(dead, "exit");
  mkdirSync(join(out, ".locks"), { recursive: true });
  writeFileSync(join(out, ".locks", `another-run_0_1_${dead.pid}_x_${hostname()}`), "0");
  expect(await extract({ ...job, out })).toMatchObject({ complete: true });
});

test("Ctrl-C exits with 130", async () => {
  const out = newStore();
  const env = { ...process.env, KILL_AT: "3", KILL_WITH: "SIGINT" };
  const child = spawn(
    process.execPath,
    ["--import", repoFile("test/support/kill-at.js"), MAIN, ...args(out)],
    { env },
  );
  expect(await once(child, "exit")).toEqual([130, null]);
  expect(readdirSync(join(out, ".locks"))).toEqual([]);
});

const reading = { adapter: model("lora"), input: CONVERSATIONS, ask: true, contrast: ["single"] };
const tight = { memory: ((await dryRun(reading)).memory - 1) / 1e9 };

test("a model that does not fit runs in stages, with the same activations and answers", async () => {
  const staged = await extractTo({ ...reading, ...tight });
  expect(staged.notes).toEqual([expect.stringMatching(/ran in \d stages/)]);
  await expectSame(staged.store, (await extractTo(reading)).store, ["contrast/single"]);
});

test("stages resume where they stopped", async () => {
  const options = { ...reading, memory: ((await dryRun({ ...reading, ...tight })).memory - 1) / 1e9 };
  expect((await dryRun(options)).stageBlocks).toBe(2);
  const out = newStore();
  for (const count of [5, 20, 26]) {
    await expect(extract({ ...options, out, onProgress: failingAt(count) })).rejects.toThrow("stopped");
  }
  const finished = readdirSync(out, { recursive: true }).filter((path) => /done-\d$/.test(path));
  expect(finished.length).toBeGreaterThan(0);
  await extract({ ...options, out });
  await expectSame(out, (await extractTo(reading)).store, ["contrast/single"]);
});

test("what cannot fit is refused before anything is written, with the figure and the options", async () => {
  const out = newStore();
  await expect(extract({ ...job, out, memory: 0.1 })).rejects.toThrow(
    /sampling needs about 4\d\d MB of memory, and 100 MB may be used.*--endpoint/,
  );
  await expect(extract({ ...reading, out, memory: 0.1 })).rejects.toThrow(/one block at a time needs about/);
  expect(existsSync(out)).toBe(false);
});

test("a writer that has lost its claim stops, and rows that were written twice are repaired", async () => {
  const out = newStore();
  const onProgress = ({ task }) =>
    task === "Sampling" && rmSync(join(out, ".locks"), { recursive: true, force: true });
  await expect(extract({ ...job, out, onProgress })).rejects.toThrow(/another process took over/);
  await extract({ ...job, out });
  copyFileSync(
    join(
      out,
      readdirSync(out).find((name) => name.endsWith(".safetensors")),
    ),
    join(out, `${"f".repeat(16)}.safetensors`),
  );
  await extract({ ...job, out });
  await expectSame(out);
});

test("completing a store keeps the responses of a larger run that was stopped", async () => {
  const smaller = {
    ...job,
    input: study(requests.slice(0, 1), { sampling: { temperature: 1, max_new_tokens: 20, samples: 2 } }),
  };
  const { store: out } = await extractTo(smaller);
  const onProgress = ({ task, done, total }) => {
    if (task === "Sampling" && done > total - 0.1) throw new Error("stopped");
  };
  await expect(extract({ ...job, out, onProgress })).rejects.toThrow("stopped");
  await extract({ ...smaller, out });
  const reports = [];
  await extract({ ...job, out, onProgress: (progress) => reports.push(progress) });
  expect(reports.find(({ task }) => task === "Sampling").total).toBeLessThan(5);
  await expectSame(out);
});
