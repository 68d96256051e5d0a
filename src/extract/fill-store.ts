import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { readJson, writeJson } from "../base/json.js";
import type { ProgressOptions } from "../base/progress.js";
import type { Lock } from "../store/lock.js";
import type { Transcript } from "../transcripts/transcript.js";
import { logOddsReader } from "./ask-model.js";
import { completeLocally } from "./complete-locally.js";
import type { LazyEngine } from "./lazy-engine.js";
import type { Work } from "./plan-work.js";
import type { StoreRun } from "./store-run.js";

/** A store, and the transcripts in it that are this process's to compute. */
export interface Part {
  readonly store: StoreRun;
  readonly work: Work;
  readonly mine: ReadonlySet<string>;
}

export const mineIn = ({ store, mine }: Part) => store.transcripts.filter(({ id }) => mine.has(id));

/** Names a transcript's reading or its question, among all the stores of a run. */
const jobName = ({ run }: StoreRun, { id }: Transcript, asks = false) =>
  JSON.stringify([run.input, id, asks]);

/** The sequences that this process must still run, and any that are named in `again`, each with its store. */
function pending(part: Part, again: ReadonlySet<string>) {
  const { store, work } = part;
  const reads = mineIn(part).filter((each) => !store.hasRow(each) || again.has(jobName(store, each)));
  const questions = mineIn(part).filter(
    (each) => store.lacksAnswer(each) || again.has(jobName(store, each, true)),
  );
  return [...reads.map((each) => work.read(each)), ...questions.map((each) => work.question(each))]
    .filter(({ spans, wantsLogits }) => spans.length > 0 || wantsLogits)
    .map((sequence) => ({ ...sequence, store }));
}

export const lacksWork = ({ store, work }: Omit<Part, "mine">, transcript: Transcript): boolean =>
  store.lacksResponse(transcript) ||
  store.lacksAnswer(transcript) ||
  (!store.hasRow(transcript) && work.read(transcript).spans.length > 0);

export const isComplete = (part: Part): boolean =>
  !part.store.transcripts.some((each) => lacksWork(part, each));

export async function sampleMissing(
  part: Part,
  model: LazyEngine,
  { onProgress }: ProgressOptions,
): Promise<void> {
  const { store } = part;
  const missing = mineIn(part).filter((each) => store.lacksResponse(each));
  const sampled = await store.responses.fill(missing, (transcripts, drafts) =>
    completeLocally(model, transcripts, store.run.study!.sampling, { drafts, onProgress }),
  );
  if (sampled > 0) await store.refresh();
}

/** One walk for the transcripts, the questions and the contrast pairs, which share prefixes and, in stages, each block's load. */
export async function readMissing(
  parts: readonly Part[],
  model: LazyEngine,
  lock: Lock,
  spillFolder: string,
): Promise<void> {
  if (!parts.some((part) => mineIn(part).some((each) => lacksWork(part, each)))) return;
  // Stages resume only on the same tree, so a run that stopped while it wrote their results walks all of it again.
  const planFile = join(spillFolder, "jobs.json");
  const planned = new Set(existsSync(planFile) ? await readJson(planFile, z.array(z.string())) : []);
  const sequences = parts.flatMap((part) => pending(part, planned));
  if (model.plan({ sequences }).stageBlocks) {
    await writeJson(
      planFile,
      sequences.map(({ store, transcript, wantsLogits }) => jobName(store, transcript, wantsLogits)),
    );
  }

  const logOdds = sequences.some(({ wantsLogits }) => wantsLogits)
    ? logOddsReader(model.checkpoint)
    : undefined;
  const flush = () => {
    lock.check();
    return Promise.all(parts.map(({ store }) => store.writer.flush()));
  };
  for await (const { sequence, means, logits } of model.read(sequences, "Extracting", spillFolder)) {
    const { store } = sequence;
    if (logits) await store.addAnswer(sequence.transcript, logOdds!(logits));
    else if (!store.hasRow(sequence.transcript)) store.addRow(sequence, means);
    if (store.writer.isDue) await flush();
  }
  await flush();
}
