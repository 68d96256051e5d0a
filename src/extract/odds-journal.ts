// Keeps transcripts' log-odds: which figures still hold, which are missing, and those of a run that has not ended.
// It serves stores and `generate`'s files alike.
import { join } from "node:path";
import { z } from "zod";
import { Journal } from "../base/journal.js";
import { fingerprint } from "../base/json.js";
import type { Checkpoint } from "../checkpoint/open-checkpoint.js";
import { findMarker } from "../study/labelling/markers.js";
import { contentKeys } from "../transcripts/identity.js";
import { isObject } from "../transcripts/import/row.js";
import { withFields } from "../transcripts/labels.js";
import { withoutOdds } from "../transcripts/odds.js";
import { responseOf, type Transcript } from "../transcripts/transcript.js";
import { type Choice, recordedChoice } from "./choice.js";
import type { Job, JobResult } from "./model/job.js";
import { interruptedJobs, type Model } from "./model/model.js";
import { type Odds, OddsJobs, type OddsPlan, planDecisionOdds, planOdds } from "./odds.js";
import { readingKey } from "./reading-key.js";

const entrySchema = z.object({ key: z.string(), logOdds: z.number(), mass: z.number() });

export type TranscriptPlan = OddsPlan & { readonly transcript: Transcript };

export class OddsJournal {
  private readonly journal: Journal<z.infer<typeof entrySchema>>;
  private readonly noted = new Map<string, Odds>();
  private readonly plans = new Map<string, TranscriptPlan>();
  private readonly textKey = contentKeys("response");

  /**
   * `choiceOf` gives what to score in a transcript: after its prompt if it has no response, and otherwise at its
   * `decision`. Where it gives nothing, nothing is scored, and only this checkpoint's own figure is kept.
   */
  constructor(
    folder: string,
    private readonly checkpoint: Checkpoint,
    private readonly choiceOf: (transcript: Transcript) => Choice | undefined,
  ) {
    this.journal = new Journal(folder, entrySchema);
  }

  /** Takes in what all runs have noted so far. */
  async read(): Promise<void> {
    for (const [key, odds] of await this.journal.read()) this.noted.set(key, odds);
  }

  /** A transcript with the figures that hold for it, from itself, an earlier copy or the journal, and with no others. */
  restore(given: Transcript, earlier?: Transcript): Transcript {
    const transcript = withoutOdds(given);
    const choice = this.choiceOf(transcript) ?? recordedChoice(given);
    if (!choice) return transcript;
    const key = this.keyOf(transcript, choice);
    const copy = [earlier, given].find(
      (each) =>
        typeof each?.decision_log_odds === "number" &&
        isObject(each.decision_scoring) &&
        each.decision_scoring.key === key,
    );
    const odds = copy ? { logOdds: copy.decision_log_odds, mass: copy.decision_mass } : this.noted.get(key);
    if (!odds) return transcript;
    const { complied, refused, prefill } = choice;
    return withFields(transcript, {
      decision_log_odds: odds.logOdds,
      decision_mass: odds.mass,
      decision_scoring: { complied, refused, ...(prefill && { prefill }), key },
    });
  }

  /** Whether a restored transcript is still to be scored. A response with no marker has no decision to score. */
  lacks(transcript: Transcript): boolean {
    const choice = transcript.decision_log_odds === undefined && this.choiceOf(transcript);
    const response = responseOf(transcript);
    return !!choice && (response === undefined || findMarker(response, choice, transcript) !== undefined);
  }

  /** Tokenising is the slow part of planning, so each plan is made once. */
  planOf(transcript: Transcript): TranscriptPlan {
    if (!this.plans.has(transcript.id)) {
      const choice = this.choiceOf(transcript)!;
      const plan =
        responseOf(transcript) === undefined
          ? planOdds(this.checkpoint, transcript, choice, choice.prefill)
          : planDecisionOdds(this.checkpoint, transcript, choice)!;
      this.plans.set(transcript.id, { ...plan, transcript });
    }
    return this.plans.get(transcript.id)!;
  }

  add({ plan: { transcript }, odds }: { plan: TranscriptPlan; odds: Odds }): void {
    const key = this.keyOf(transcript, this.choiceOf(transcript)!);
    this.noted.set(key, odds);
    this.journal.note({ key, ...odds });
  }

  flush(): Promise<void> {
    return this.journal.add();
  }

  /** Identifies all that decides a figure. The letter in front keeps a spreadsheet from reading it as a number. */
  private keyOf(transcript: Transcript, { complied, refused, prefill = "" }: Choice): string {
    const { provenance, chat } = this.checkpoint;
    const model = [provenance.fingerprint, provenance.source.precision ?? "fp32"];
    const text = [this.textKey(transcript), readingKey(chat, transcript)];
    return `o${fingerprint([model, text, complied, refused, prefill])}`;
  }
}

/** Scores the transcripts of one of `generate`'s files, and keeps its work in a folder until the file is written. */
export class FileScoring {
  /** How many log-odds it has computed. */
  scored = 0;
  private readonly journal: OddsJournal;
  private readonly jobs = new OddsJobs<TranscriptPlan>([]);

  constructor(
    private readonly model: Model,
    private readonly workFolder: string,
    choiceOf: (transcript: Transcript) => Choice,
  ) {
    this.journal = new OddsJournal(join(workFolder, "odds"), model.checkpoint, choiceOf);
  }

  /** The jobs that score a transcript with no figure yet. They may run with any others. */
  jobsFor(transcript: Transcript): Job[] {
    return this.journal.lacks(transcript) ? this.jobs.jobsFor(this.journal.planOf(transcript)) : [];
  }

  /** Takes any job's result. */
  add(result: JobResult<Job>): void {
    const found = this.jobs.add(result);
    if (!found) return;
    this.scored++;
    this.journal.add(found);
  }

  /** Gives transcripts their log-odds, and computes those that do not hold from before. */
  async complete(transcripts: readonly Transcript[]): Promise<Transcript[]> {
    const { journal, model } = this;
    await journal.flush();
    await journal.read();
    const folder = join(this.workFolder, "stages");
    const interrupted = new Set(await interruptedJobs(folder));
    const jobs = transcripts.flatMap((each) =>
      this.jobsFor(interrupted.has(each.id) ? withoutOdds(each) : journal.restore(each)),
    );
    const resume = { folder, nameOf: ({ id }: Job) => id };
    for await (const result of model.run(jobs, { task: "Scoring", resume })) this.add(result);
    await journal.flush();
    return transcripts.map((each) => journal.restore(each));
  }
}
