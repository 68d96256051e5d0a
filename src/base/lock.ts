// A lock across machines, with one file for each claim and a heartbeat that shows that its owner lives.
import { existsSync, rmdirSync, rmSync } from "node:fs";
import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { explainFileError, UserError } from "./user-error.js";

/** Part `index` of `count` of some work. `run` identifies the work, and holds no underscore. */
interface Part {
  readonly run: string;
  readonly index: number;
  readonly count: number;
}

interface Claim extends Part {
  readonly host: string;
  readonly pid: number;
}

const BEAT_MS = 500;

/** A claim that has not changed for this long belongs to a process that is gone. */
const SILENCE_MS = 20_000;

/** The heartbeat has its own thread, as a model's step blocks the main one. It rewrites the file, but never creates it. */
const HEARTBEAT = `
  const { file } = process.getBuiltinModule("worker_threads").workerData;
  const { writeFileSync } = process.getBuiltinModule("fs");
  setInterval(() => { try { writeFileSync(file, String(Date.now()), { flag: "r+" }); } catch {} }, ${BEAT_MS});
`;

const nameOf = ({ run, index, count, pid, host }: Claim) =>
  [run, index, count, pid, crypto.randomUUID(), host].join("_");

function claimOf(name: string): Claim {
  const [run = "", index, count, pid, , ...host] = name.split("_");
  return { run, index: Number(index), count: Number(count), pid: Number(pid), host: host.join("_") };
}

/** Only different parts of one run, split the same way, may be written at once. */
const clash = (a: Claim, b: Claim) => a.run !== b.run || a.count !== b.count || a.index === b.index;

function hasEnded({ host, pid }: Claim): boolean {
  try {
    return host === hostname() && !process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ESRCH";
  }
}

/** Watches the file change instead of reading its time, as two machines' clocks need not agree. */
async function isAlive(file: string, claim: Claim): Promise<boolean> {
  const beat = () => readFile(file, "utf8").catch(() => undefined);
  const first = await beat();
  for (let waited = 0; waited < SILENCE_MS && !hasEnded(claim); waited += BEAT_MS) {
    await sleep(BEAT_MS);
    const next = await beat();
    if (next !== first || next === undefined) return next !== undefined;
  }
  return false;
}

export interface Lock {
  /** Throws if the claim has lapsed and another writer has taken it, as happens to a process that is suspended. */
  check(): void;
  release(): void;
}

/** The folder of claims to a whole goes with its last claim, which may happen between the two steps here. */
async function writeClaim(locks: string, file: string, tries = 3): Promise<void> {
  try {
    await mkdir(locks, { recursive: true });
    await writeFile(file, "0");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ENOENT" || tries === 1) throw error;
    await writeClaim(locks, file, tries - 1);
  }
}

/**
 * Claims `target`, or a part of it, by a file in the folder `locks`. If a live process has it already, the result is
 * the words that name that process.
 */
export async function tryLock(locks: string, target: string, part?: Part): Promise<Lock | string> {
  const mine: Claim = { run: "whole", index: 0, count: 1, ...part, host: hostname(), pid: process.pid };
  const file = join(locks, nameOf(mine));
  await writeClaim(locks, file).catch((error) => {
    throw explainFileError(error, target);
  });
  const heartbeat = new Worker(HEARTBEAT, { eval: true, workerData: { file }, execArgv: [] });
  heartbeat.unref();
  const release = () => {
    process.off("exit", release);
    void heartbeat.terminate();
    rmSync(file, { force: true });
    try {
      if (!part) rmdirSync(locks);
    } catch {
      // Another claim is still in it.
    }
  };
  process.on("exit", release);

  // Each writer looks only after it has claimed, so of two that start together at least one sees the other.
  for (const name of await readdir(locks)) {
    const [path, other] = [join(locks, name), claimOf(name)];
    if (path === file || !clash(mine, other)) continue;
    if (await isAlive(path, other)) {
      release();
      return `process ${other.pid} on ${other.host}`;
    }
    rmSync(path, { force: true });
  }
  function check(): void {
    if (existsSync(file)) return;
    throw new UserError(
      `${target}: another process took over while this one was paused. Run the command again to finish.`,
    );
  }
  return { check, release };
}
