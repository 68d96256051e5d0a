// Writes a store. It knows what earlier runs and other writers have put there, and so what is still missing.

import { existsSync } from "node:fs";
import { open, readdir, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { z } from "zod";
import { Journal } from "../base/journal.js";
import { fingerprint, writeJson } from "../base/json.js";
import { isDesignField, withAdditions } from "../transcripts/additions.js";
import { contentKeys } from "../transcripts/identity.js";
import { readTranscripts } from "../transcripts/import/read-transcripts.js";
import { withoutOdds } from "../transcripts/odds.js";
import { type Completion, responseOf, type Transcript, withResponse } from "../transcripts/transcript.js";
import { writeTranscripts } from "../transcripts/write.js";
import { type Lock, lockStore, type Share, WHOLE } from "./lock.js";
import {
  isStore,
  type Manifest,
  manifestFile,
  READING,
  readManifest,
  retiredFile,
  transcriptsFile,
  workFolder,
} from "./manifest.js";
import { checkOutputFolder, occupiedFolder } from "./outputs.js";
import { type Drafts, ResponseJournal } from "./responses.js";
import { EarlierTranscripts, pruneRemedy } from "./retired.js";
import { ShardWriter } from "./shards.js";
import { shareTest } from "./shares.js";
import { continuedManifest, type Missing, type RunManifest, type StorePlan } from "./store-plan.js";
import { StoredRows } from "./stored-rows.js";

/** Changes whenever a file does. The file is opened, as only that makes NFS ask its server. */
async function stampOf(file: string): Promise<string> {
  const handle = await open(file).catch(() => undefined);
  const found = await handle?.stat({ bigint: true }).finally(() => handle.close());
  return [found?.ino, found?.size, found?.ctimeNs].join();
}

/** The order of use is `survey`, `lock`, `survey` again, `begin`, the additions, `survey` once more, and `commit`. */
export class StoreWriter {
  readonly workFolder: string;
  readonly rows: StoredRows;
  /** The stored transcripts that the input has changed or dropped, and that `commit` retires. */
  lost: readonly Transcript[] = [];
  /** The manifest that the last survey found. */
  earlierManifest?: Manifest;
  /** The transcripts in the store's own files, with whatever a person has added to them. */
  earlier = new EarlierTranscripts();
  /** Those files are read again only if this changes. */
  private earlierStamp?: string;
  /** The plan's transcripts by id, with the responses and answers that exist so far. */
  private current: Map<string, Transcript>;
  /** The ids whose stored `asked_log_odds` may have followed other tokens than they have now. */
  private staleAnswers = new Set<string>();
  private manifest: RunManifest;
  private readonly isInShare: ReturnType<typeof shareTest>;
  private readonly responses: ResponseJournal;
  private readonly answers: Journal<{ key: string; logOdds: number }>;
  private readonly newRows: ShardWriter;
  private readonly promptKey = contentKeys("prompt");
  private readonly textKey = contentKeys("response");

  /** Reads and writes nothing. Until the first `survey`, the store counts as empty. */
  constructor(private readonly plan: StorePlan) {
    const { folder, manifest, transcripts } = plan;
    this.manifest = manifest;
    this.workFolder = workFolder(folder);
    this.responses = new ResponseJournal(join(this.workFolder, "responses"), manifest.settings.sampling);
    this.answers = new Journal(
      join(this.workFolder, "answers"),
      z.object({ key: z.string(), logOdds: z.number() }),
    );
    this.isInShare = shareTest(transcripts);
    this.rows = new StoredRows(plan, {
      current: (id) => this.current.get(id),
      stored: (id) => this.earlier.withId(id),
      lacksResponse: (transcript) => this.lacksResponse(transcript),
      keyOf: this.textKey,
    });
    this.newRows = new ShardWriter(
      folder,
      manifest.settings.layers,
      manifest.checkpoint.hidden,
      manifest.settings.markers,
    );
    this.current = new Map(transcripts.map((transcript) => [transcript.id, this.continued(transcript)]));
  }

  /** A share of the transcripts, in the input's order, with the responses and answers that exist so far. */
  transcripts(share: Share = WHOLE): Transcript[] {
    return [...this.current.values()].filter(({ id }) => this.isInShare(id, share));
  }

  /** The same, each with what people and judges have added to it in the store's own file. */
  withAdditions(): Transcript[] {
    const [fields, study] = [this.earlierManifest?.fields, this.earlierManifest?.study];
    // A store that does not list its input's fields keeps all but those of a study's design, or none from a file.
    const wasInput = (field: string) =>
      fields?.includes(field) ?? (study === undefined || isDesignField(field));
    return this.transcripts().map((transcript) => {
      const earlier = this.earlier.find(transcript);
      const isSame = earlier && !this.plan.readsItself && this.textKey(earlier) === this.textKey(transcript);
      return isSame ? withAdditions(transcript, withoutOdds(earlier), wasInput) : transcript;
    });
  }

  /** What a share of the store lacks. A row is listed only once its response exists. It is lazy, as `needsRow` tokenises. */
  *missing(share: Share = WHOLE): Generator<Missing> {
    for (const transcript of this.transcripts(share)) yield* this.missingOf(transcript);
  }

  *missingOf(transcript: Transcript): Generator<Missing> {
    const { needsAnswers, needsRow, odds } = this.plan;
    if (this.lacksResponse(transcript)) yield { transcript, kind: "response" };
    else if (!this.rows.has(transcript) && needsRow(transcript)) yield { transcript, kind: "row" };
    if (needsAnswers && transcript.asked_log_odds === undefined) yield { transcript, kind: "answer" };
    if (odds.lacks(transcript)) yield { transcript, kind: "odds" };
  }

  isComplete(share: Share = WHOLE): boolean {
    return this.missing(share).next().done === true;
  }

  /**
   * Reads the folder, and refuses it if it holds anything that the input lacks and that may not be retired.
   * The shards with rows in the `verified` share are read in full and checked against their checksums.
   */
  async survey(verified?: Share): Promise<void> {
    const { folder, transcripts } = this.plan;
    await checkOutputFolder(folder, () => isStore(folder), "files that are not a store");
    this.earlierManifest = isStore(folder) ? await readManifest(folder) : undefined;
    this.manifest = continuedManifest(this.plan, this.earlierManifest);
    // The journals come first, as a writer that completes the store clears them only after it has written the transcripts.
    await this.responses.read();
    await this.plan.odds.read();
    const answers = await this.answers.read();
    const file = transcriptsFile(folder);
    const stamp = `${await stampOf(file)} ${await stampOf(retiredFile(folder))}`;
    if (stamp !== this.earlierStamp) {
      const stored = existsSync(file) ? await readTranscripts(file) : [];
      [this.earlier, this.earlierStamp] = [await EarlierTranscripts.read(stored, retiredFile(folder)), stamp];
    }
    await this.rows.read(
      ({ ids }) => verified !== undefined && ids.some((id) => this.isInShare(id, verified)),
    );
    const restored = (each: Transcript) => this.continued(each, answers.get(this.answerKey(each))?.logOdds);
    this.current = new Map(transcripts.map((each) => [each.id, restored(each)]));
    this.staleAnswers = new Set([...(this.earlierManifest?.stale_answers ?? []), ...this.misreadAnswers()]);
    for (const each of transcripts)
      if (this.staleAnswers.has(each.id)) this.current.set(each.id, restored(each));
    this.lost = this.earlier.stored.filter((each) => !this.rows.holds(each));
    this.checkLosses();
    this.rows.settle(this.earlierManifest);
  }

  /** Claims a share of the store. Only writers with the same checkpoint, settings and input may hold the others. */
  lock(share: Share): Promise<Lock> {
    const { folder, manifest, transcripts } = this.plan;
    const input = transcripts.map((each) => [each.id, this.textKey(each)]);
    return lockStore(folder, fingerprint([manifest.checkpoint.fingerprint, manifest.settings, input]), share);
  }

  /** Marks the store as unfinished, so that all that reads it refuses it until `commit`. */
  async begin(): Promise<void> {
    // The stored answers are to the earlier question until `commit` replaces them.
    const { question } = this.earlierManifest?.question ? this.earlierManifest : this.manifest;
    // The rows that show an answer to be stale are about to go, and a run that resumes must still know of it.
    const stale_answers = this.staleAnswers.size > 0 ? [...this.staleAnswers] : undefined;
    if (!isStore(this.plan.folder) || this.manifest.complete || stale_answers)
      await this.writeManifest({ complete: false, question, stale_answers });
    await this.rows.removeUnusable();
  }

  get drafts(): Drafts {
    return this.responses.drafts;
  }

  /** Notes a response, and returns its transcript. */
  addResponse(prompt: Transcript, completion: Completion): Transcript {
    this.responses.add(prompt, completion);
    const transcript = withResponse(prompt, completion);
    this.current.set(transcript.id, transcript);
    return transcript;
  }

  /** `vectors` has [layers, hidden] for each position. The row reaches the disk at the next `flush`. */
  addRow(transcript: Transcript, positions: readonly string[], vectors: readonly Float32Array[]): void {
    if (!this.rows.has(transcript))
      this.newRows.add({ id: transcript.id, text: this.rows.rowKey(transcript), positions, vectors });
  }

  addAnswer(transcript: Transcript, logOdds: number): void {
    this.answers.note({ key: this.answerKey(transcript), logOdds });
  }

  get isFlushDue(): boolean {
    return this.newRows.isDue;
  }

  /** Resolves once the responses and answers so far are on the disk. */
  async flushJournals(): Promise<void> {
    await Promise.all([this.responses.flush(), this.answers.add()]);
  }

  /** A row reaches the disk only after its response. */
  async flush(): Promise<void> {
    await this.flushJournals();
    await this.newRows.flush();
  }

  /** Writes the labelled transcripts, marks the store as complete, and removes the journals. `share` is this writer's. */
  async commit(transcripts: readonly Transcript[], share: Share): Promise<void> {
    const { folder } = this.plan;
    await this.rows.removeUnusable();
    await this.earlier.retire(this.lost);
    await writeTranscripts(transcriptsFile(folder), transcripts);
    const shards = Object.fromEntries(this.rows.shards.map(({ file, ids }) => [basename(file), ids.length]));
    const fields = this.plan.readsItself ? this.manifest.fields : this.inputFields();
    await this.writeManifest({ complete: true, shards, fields, stale_answers: undefined, reading: READING });
    await this.responses.clear(transcripts);
    const work = await readdir(this.workFolder).catch((): string[] => []);
    const spent = work.includes("responses") ? work.filter((name) => name !== "responses") : [""];
    for (const name of spent) await rm(join(this.workFolder, name), { recursive: true, force: true });
    // A killed writer leaves a half-written file, under a name that nothing reads. Only a sole writer knows that it is dead.
    if (share.count > 1) return;
    for (const name of await readdir(folder))
      if (/\.[\da-f-]{36}\.partial$/.test(name)) await rm(join(folder, name), { force: true });
  }

  /** An input transcript with the answer, the response and the log-odds that the store's file or its journals hold. */
  private continued(
    { asked_log_odds: _fromAnotherModel, ...input }: Transcript,
    notedAnswer?: number,
  ): Transcript {
    const earlier = this.earlier.find(input);
    const asksAnew = (this.earlierManifest?.question ?? this.manifest.question) !== this.manifest.question;
    const logOdds =
      (asksAnew || this.staleAnswers.has(input.id) ? undefined : earlier?.asked_log_odds) ?? notedAnswer;
    const transcript = { ...input, ...(logOdds !== undefined && { asked_log_odds: logOdds }) };
    return this.plan.odds.restore(
      this.plan.needsResponses ? this.answered(transcript, earlier) : transcript,
      earlier,
    );
  }

  private answered(prompt: Transcript, earlier?: Transcript): Transcript {
    const text = earlier && responseOf(earlier);
    if (text === undefined) return this.responses.find(prompt) ?? prompt;
    return withResponse(prompt, { text, finish: earlier!.finish ?? "stop" });
  }

  private inputFields(): string[] {
    const fields = new Set<string>();
    for (const transcript of this.plan.transcripts) for (const field in transcript) fields.add(field);
    return [...fields];
  }

  /** The ids with a stored answer and a row that was read in another way, though their text is the same. */
  private misreadAnswers(): string[] {
    return this.rows.states().flatMap(({ id, isStale }) => {
      const stored = this.earlier.withId(id);
      return stored?.asked_log_odds !== undefined && isStale && this.rows.holds(stored) ? id : [];
    });
  }

  /** A study's requests may be edited, and a finished store may go back on an extension that never finished. */
  private checkLosses(): void {
    const { folder, prune, manifest, transcripts } = this.plan;
    if (prune) return;
    const isStudy = manifest.study !== undefined;
    const rows = this.rows
      .states()
      .map(({ id, isStale, isMisread }) => ({ id, isStale: isStale && !isMisread }));
    const isEditedStudy = isStudy && rows.some(({ isStale }) => !isStale);
    const { id } =
      (isStudy ? this.earlier.unexplained(this.lost, transcripts) : this.lost[0]) ??
      (this.earlier.stored.length > 0 || isEditedStudy ? undefined : rows.find(({ isStale }) => isStale)) ??
      {};
    if (id === undefined) return;
    const held = this.current.has(id)
      ? `other text for transcript "${id}"`
      : `transcript "${id}", which this input lacks`;
    throw occupiedFolder(folder, held, pruneRemedy());
  }

  private lacksResponse(transcript: Transcript): boolean {
    return this.plan.needsResponses && responseOf(transcript) === undefined;
  }

  private answerKey(transcript: Transcript): string {
    return fingerprint([transcript.id, this.promptKey(transcript), this.plan.manifest.question]);
  }

  private writeManifest(fields: object): Promise<void> {
    return writeJson(manifestFile(this.plan.folder), { ...this.manifest, ...fields });
  }
}
