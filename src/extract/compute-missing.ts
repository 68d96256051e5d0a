// Computes all that an extraction's stores lack in one run of the model, as all of it shares prefixes.
import { join } from "node:path";
import type { Lock } from "../store/lock.js";
import type { Missing } from "../store/store-plan.js";
import { withoutOdds } from "../transcripts/odds.js";
import type { Transcript } from "../transcripts/transcript.js";
import type { Job } from "./model/job.js";
import { interruptedJobs } from "./model/model.js";
import { OddsJobs } from "./odds.js";
import type { TranscriptPlan } from "./odds-journal.js";
import type { Extraction } from "./plan-extraction.js";
import type { PlannedStore } from "./plan-store.js";
import type { ReadJob } from "./positions.js";
import { logOddsReader } from "./question.js";
import { completionIn, continued, type SamplingJob, savingTo } from "./sample-responses.js";

interface Due extends Missing {
  readonly store: PlannedStore;
}

/** A stopped run may have left these names, so they never change. */
const nameOf = ({ store, transcript, kind }: Due): string =>
  JSON.stringify([store.name, transcript.id, kind === "odds" ? kind : kind === "answer"]);

/** Whether a store still has a use for something, which a stopped run with other settings may have begun. */
const canCompute = ({ store: { ask, odds }, transcript, kind }: Due): boolean =>
  kind === "odds" ? odds.lacks(withoutOdds(transcript)) : kind === "row" || ask;

/** What a share of the stores lacks, and what else a run in stages had begun, as that resumes only with all of its jobs. */
function dueIn({ stores, share }: Extraction, interrupted: readonly string[]): Due[] {
  const missing = stores.flatMap((store) =>
    Array.from(store.writer.missing(share), (each) => ({ ...each, store })),
  );
  if (missing.length === 0 || missing.some(({ kind }) => kind === "response")) return missing;
  const wanted = new Set([...interrupted, ...missing.map(nameOf)]);
  return stores.flatMap((store) =>
    (["row", "answer", "odds"] as const)
      .flatMap((kind) => store.writer.transcripts(share).map((transcript) => ({ store, transcript, kind })))
      .filter((each) => wanted.has(nameOf(each)) && canCompute(each)),
  );
}

/**
 * Samples the missing responses, reads each as it ends, and computes the other rows, answers and log-odds on the way.
 * A transcript that `waits` is not read. Afterwards the stores know what is on disk, other writers' work included.
 */
export async function computeMissing(
  extraction: Extraction,
  lock: Lock,
  waits: (transcript: Transcript) => boolean = () => false,
): Promise<void> {
  const { model, stores, share } = extraction;
  const [main] = stores;
  const { odds } = main;
  const folder = join(main.writer.workFolder, `stages-${share.index}-of-${share.count}`);
  const scoring = new OddsJobs<TranscriptPlan>([]);
  const purposes = new Map<Job, Due>();

  function jobsFor(due: Due): Job[] {
    const { store, transcript, kind } = due;
    if (kind !== "answer" && store === main && waits(transcript)) return [];
    const jobs =
      kind === "odds"
        ? scoring.jobsFor(odds.planOf(transcript))
        : [
            kind === "response"
              ? continued(store.jobFor(due) as SamplingJob, store.writer.drafts)
              : store.jobFor(due),
          ];
    for (const job of jobs) purposes.set(job, due);
    return jobs;
  }

  const due = dueIn(extraction, await interruptedJobs(folder));
  // The order of the jobs is a part of what a run in stages resumes by.
  const jobs = [
    ...due.filter(({ kind }) => kind !== "odds"),
    ...due.filter(({ kind }) => kind === "odds"),
  ].flatMap(jobsFor);
  const logOdds = jobs.some(({ wantsLogits }) => wantsLogits) ? logOddsReader(model.checkpoint) : undefined;
  const flush = () => {
    lock.check();
    return Promise.all([odds.flush(), ...stores.map(({ writer }) => writer.flush())]);
  };
  const answered = new Map<Job, Transcript>();
  const results = model.run(jobs, {
    task: jobs.some(({ sampling }) => sampling) ? "Sampling" : "Extracting",
    resume: { folder, nameOf: (job) => nameOf(purposes.get(job)!) },
    onDrafts: savingTo(main.writer.drafts),
    followUps: (job) =>
      [...main.writer.missingOf(answered.get(job)!)].flatMap((each) =>
        each.kind === "answer" ? [] : jobsFor({ ...each, store: main }),
      ),
  });
  try {
    for await (const result of results) {
      const { sequence: job, means, logits } = result;
      const {
        store: { writer },
        transcript,
        kind,
      } = purposes.get(job)!;
      const [sampled, scored] = [completionIn(model.checkpoint, result), scoring.add(result)];
      if (sampled) answered.set(job, writer.addResponse(transcript, sampled.completion));
      if (scored) odds.add(scored);
      if (kind === "answer") writer.addAnswer(transcript, logOdds!(logits!));
      if (kind === "row") writer.addRow(transcript, (job as ReadJob).positions, means);
      if (writer.isFlushDue) await flush();
    }
  } finally {
    // A run that fails keeps what it has noted.
    await Promise.all([odds.flush(), main.writer.flushJournals()]);
  }
  await flush();
  // A row from an unfinished run can be checked only now that its transcript has a response.
  if (answered.size > 0) await main.writer.rows.dropStale();
  for (const { writer } of stores) await writer.survey();
}
