// Writes a store. It knows what earlier runs and other writers have put there, and so what is still missing.
import { existsSync } from "node:fs";
import { readdir, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { Journal } from "../base/journal.js";
import { fingerprint, writeJson } from "../base/json.js";
import { option } from "../base/user-error.js";
import { type Markers, markersOf } from "../study/labelling/markers.js";
import { isDesignField, withAdditions } from "../transcripts/additions.js";
import { contentKeys } from "../transcripts/identity.js";
import { readTranscripts } from "../transcripts/import/read-transcripts.js";
import { withoutOdds } from "../transcripts/odds.js";
import { promptOf, responseOf, type Transcript, withResponse } from "../transcripts/transcript.js";
import { writeTranscripts } from "../transcripts/write.js";
import { dropRows, type RowTest } from "./drop-rows.js";
import { type Lock, lockStore, type Share, WHOLE } from "./lock.js";
import {
  isOddsStore,
  isStore,
  type Manifest,
  manifestFile,
  READING,
  readManifest,
  retiredFile,
  storedMarkers,
  transcriptsFile,
  workFolder,
} from "./manifest.js";
import { checkOutputFolder, occupiedFolder } from "./outputs.js";
import { type Completer, ResponseJournal } from "./responses.js";
import { EarlierTranscripts, pruneRemedy } from "./retired.js";
import { readShard, type Shard, ShardWriter, surveyShards } from "./shards.js";

type RunManifest = Manifest & {
  readonly checkpoint: { readonly hidden: number };
  /** All but `markers` and `odds` must match, as must the checkpoint's fingerprint, for two runs to share a store. */
  readonly settings: {
    readonly layers: readonly number[];
    /** Present when the store holds the `decision` position, which these place. */
    readonly markers?: Markers;
    /** Present when the transcripts are scored prompts. */
    readonly odds?: { readonly prefill: string };
    readonly [setting: string]: unknown;
  };
};

/** What a store will hold once it is complete. */
export interface StorePlan {
  readonly folder: string;
  readonly manifest: RunManifest;
  readonly transcripts: readonly Transcript[];
  /** Whether the transcripts are prompts that get sampled responses. */
  readonly needsResponses: boolean;
  /** Whether the store may lose whatever has left the input, and not only a study's edited requests. */
  readonly prune: boolean;
  /** Whether the input is the store's own file of transcripts. */
  readonly readsItself: boolean;
  /** Whether each gets `asked_log_odds`, the model's answer to the direct question. */
  readonly needsAnswers: boolean;
  /** Keeps the decisions' log-odds. */
  readonly odds: {
    read(): Promise<void>;
    /** A transcript with the figures that hold for it, and with no others. */
    restore(transcript: Transcript, earlier?: Transcript): Transcript;
    lacks(transcript: Transcript): boolean;
  };
  /** Whether a transcript has any of the store's positions, and so gets a row of activations. */
  readonly needsRow: (transcript: Transcript) => boolean;
  /** What decides a transcript's tokens and spans besides its text. A row that was read in another way is stale. */
  readonly readingOf?: (transcript: Transcript) => string;
  /** The token at which markers put a transcript's `decision`, if they give it one. */
  readonly decisionOf: (transcript: Transcript, markers: Markers) => number | undefined;
}

/** One thing that a store lacks. */
export interface Missing {
  readonly transcript: Transcript;
  readonly kind: "response" | "row" | "answer" | "odds";
}

/** The manifest to write in a folder that is new or holds the same run. Any other content is refused. */
function continuedManifest({ folder, manifest, readsItself }: StorePlan, earlier?: Manifest): RunManifest {
  if (!earlier) return manifest;
  if (earlier.checkpoint.fingerprint !== manifest.checkpoint.fingerprint) {
    throw occupiedFolder(
      folder,
      `activations of another checkpoint or chat template ("${earlier.checkpoint.name}")`,
    );
  }
  if (isOddsStore(earlier) !== isOddsStore(manifest))
    throw occupiedFolder(folder, `a run ${isOddsStore(earlier) ? "with" : "without"} ${option("odds")}`);
  const stored: Record<string, unknown> = { ...(earlier.settings as object) };
  for (const [key, value] of Object.entries(manifest.settings)) {
    if (key !== "markers" && key !== "odds" && !isDeepStrictEqual(stored[key], value)) {
      throw occupiedFolder(folder, `a run with other ${key} (${JSON.stringify(stored[key] ?? "none")})`);
    }
  }
  // A store that is extended from its own transcripts keeps the record of how they were made.
  const input = readsItself ? earlier.input : manifest.input;
  return { ...earlier, ...manifest, input, settings: { ...stored, ...manifest.settings } };
}

function byPrompt(a: Transcript, b: Transcript): number {
  const [first, second] = [promptOf(a), promptOf(b)];
  for (const [index, { content }] of first.entries()) {
    const other = second[index]?.content;
    if (content !== other) return other !== undefined && content < other ? -1 : 1;
  }
  return first.length - second.length;
}

/**
 * For each id, the place of its prompt in dictionary order, where equal prompts all have the first one's place.
 * A share is a range of these places, which keeps shared prefixes and equal prompts with one writer.
 */
function promptRanks(transcripts: readonly Transcript[]): Map<string, number> {
  const sorted = transcripts.toSorted(byPrompt);
  let first = 0;
  return new Map(
    sorted.map((transcript, place) => {
      if (byPrompt(sorted[first]!, transcript) !== 0) first = place;
      return [transcript.id, first];
    }),
  );
}

/** The order of use is `survey`, `lock`, `survey` again, `begin`, the additions, `survey` once more, and `commit`. */
export class StoreWriter {
  readonly workFolder: string;
  /** The shards that the last survey could read, and the files of ours that it could not. */
  shards: readonly Shard[] = [];
  damaged: readonly string[] = [];
  /** The files that other markers wrote, with a `decision` that is not where the plan's markers put it. */
  outdated: readonly string[] = [];
  /** The stored transcripts that the input has changed or dropped, and that `commit` retires. */
  lost: readonly Transcript[] = [];
  /** The manifest that the last survey found. */
  earlierManifest?: Manifest;
  /** The transcripts in the store's own files, with whatever a person has added to them. */
  earlier = new EarlierTranscripts();
  /** The plan's transcripts by id, with the responses and answers that exist so far. */
  private current: Map<string, Transcript>;
  /** The ids whose stored `asked_log_odds` may have followed other tokens than they have now. */
  private staleAnswers = new Set<string>();
  private withRows = new Set<string>();
  private manifest: RunManifest;
  private ranks?: Map<string, number>;
  private readonly responses: ResponseJournal;
  private readonly answers: Journal<{ key: string; logOdds: number }>;
  private readonly rows: ShardWriter;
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
    this.rows = new ShardWriter(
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

  /** Whether any shard has a row of a text that the input no longer has. */
  get hasStaleRows(): boolean {
    return this.staleShards().length > 0;
  }

  /** Whether any shard has a row whose text is the same, but is now read in another way. */
  get hasMisreadRows(): boolean {
    return this.shards.some(({ ids, texts }) => ids.some((id, row) => this.isMisread(id, texts?.[row])));
  }

  hasRow({ id }: Transcript): boolean {
    return this.withRows.has(id);
  }

  /** What a share of the store lacks. A row is listed only once its response exists. It is lazy, as `needsRow` tokenises. */
  *missing(share: Share = WHOLE): Generator<Missing> {
    const { needsAnswers, needsRow, odds } = this.plan;
    for (const transcript of this.transcripts(share)) {
      if (this.lacksResponse(transcript)) yield { transcript, kind: "response" };
      else if (!this.hasRow(transcript) && needsRow(transcript)) yield { transcript, kind: "row" };
      if (needsAnswers && transcript.asked_log_odds === undefined) yield { transcript, kind: "answer" };
      if (odds.lacks(transcript)) yield { transcript, kind: "odds" };
    }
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
    this.earlier = await EarlierTranscripts.read(
      existsSync(file) ? await readTranscripts(file) : [],
      retiredFile(folder),
    );
    ({ shards: this.shards, damaged: this.damaged } = await surveyShards(
      folder,
      ({ ids }) => verified !== undefined && ids.some((id) => this.isInShare(id, verified)),
    ));
    const restored = (each: Transcript) => this.continued(each, answers.get(this.answerKey(each))?.logOdds);
    this.current = new Map(transcripts.map((each) => [each.id, restored(each)]));
    this.staleAnswers = new Set([...(this.earlierManifest?.stale_answers ?? []), ...this.misreadAnswers()]);
    for (const each of transcripts)
      if (this.staleAnswers.has(each.id)) this.current.set(each.id, restored(each));
    this.lost = this.earlier.stored.filter((each) => !this.holds(each));
    this.checkLosses();
    this.setOutdatedAside();
    this.countRows();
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
    await this.removeUnusable();
  }

  /** Samples the responses that a share lacks, and notes each on disk as it ends. */
  async addResponses(share: Share, complete: Completer): Promise<void> {
    const prompts = this.transcripts(share).filter((transcript) => this.lacksResponse(transcript));
    for (const sampled of await this.responses.sample(prompts, complete))
      this.current.set(sampled.id, sampled);
    // A row from an unfinished run can be checked only now that its transcript has a response.
    await this.dropStaleRows();
    this.countRows();
  }

  /** `vectors` has [layers, hidden] for each position. The row reaches the disk at the next `flush`. */
  addRow(transcript: Transcript, positions: readonly string[], vectors: readonly Float32Array[]): void {
    if (!this.hasRow(transcript))
      this.rows.add({ id: transcript.id, text: this.rowKey(transcript), positions, vectors });
  }

  addAnswer(transcript: Transcript, logOdds: number): Promise<void> {
    return this.answers.add({ key: this.answerKey(transcript), logOdds });
  }

  get isFlushDue(): boolean {
    return this.rows.isDue;
  }

  flush(): Promise<void> {
    return this.rows.flush();
  }

  /** Writes the labelled transcripts, marks the store as complete, and removes the journals. `share` is this writer's. */
  async commit(transcripts: readonly Transcript[], share: Share): Promise<void> {
    const { folder } = this.plan;
    await this.removeUnusable();
    await this.earlier.retire(this.lost);
    await writeTranscripts(transcriptsFile(folder), transcripts);
    const shards = Object.fromEntries(this.shards.map(({ file, ids }) => [basename(file), ids.length]));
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

  /** Whether the input still has a stored transcript's text. */
  private holds(stored: Transcript): boolean {
    const transcript = this.current.get(stored.id);
    return transcript !== undefined && this.textKey(transcript) === this.textKey(stored);
  }

  private readonly isStaleRow: RowTest = (id, text) => {
    const [transcript, stored] = [this.current.get(id), this.earlier.withId(id)];
    if (!transcript) return true;
    if (text && !this.lacksResponse(transcript)) return text !== this.rowKey(transcript);
    // Another writer may have just sampled this response, so the row is stale only if it is the stored transcript's.
    return stored !== undefined && !this.holds(stored) && (!text || text.startsWith(this.textKey(stored)));
  };

  private isMisread(id: string, text?: string): boolean {
    const transcript = this.current.get(id);
    return !!transcript && !!text?.startsWith(this.textKey(transcript)) && text !== this.rowKey(transcript);
  }

  /** The ids with a stored answer and a row that was read in another way, though their text is the same. */
  private misreadAnswers(): string[] {
    return this.shards.flatMap(({ ids, texts }) =>
      ids.filter((id, row) => {
        const stored = this.earlier.withId(id);
        return (
          stored?.asked_log_odds !== undefined && this.isStaleRow(id, texts?.[row]) && this.holds(stored)
        );
      }),
    );
  }

  private rowKey(transcript: Transcript): string {
    return [this.textKey(transcript), this.plan.readingOf?.(transcript)].filter(Boolean).join(":");
  }

  private staleShards(): Shard[] {
    return this.shards.filter(({ ids, texts }) => ids.some((id, row) => this.isStaleRow(id, texts?.[row])));
  }

  private async dropStaleRows(): Promise<void> {
    const stale = this.staleShards();
    for (const { file } of stale) await dropRows(file, this.isStaleRow);
    const rewritten = await Promise.all(
      stale.filter(({ file }) => existsSync(file)).map(({ file }) => readShard(file)),
    );
    this.shards = [...this.shards.filter((shard) => !stale.includes(shard)), ...rewritten];
  }

  private countRows(): void {
    this.withRows = new Set(
      this.shards.flatMap(({ ids, texts }) => ids.filter((id, row) => !this.isStaleRow(id, texts?.[row]))),
    );
  }

  /** A study's requests may be edited, and a finished store may go back on an extension that never finished. */
  private checkLosses(): void {
    const { folder, prune, manifest, transcripts } = this.plan;
    if (prune) return;
    const isStudy = manifest.study !== undefined;
    const rows = this.shards.flatMap(({ ids, texts }) =>
      ids.map((id, row) => ({
        id,
        isStale: this.isStaleRow(id, texts?.[row]) && !this.isMisread(id, texts?.[row]),
      })),
    );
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

  private setOutdatedAside(): void {
    const { folder, manifest, decisionOf } = this.plan;
    const { markers } = manifest.settings;
    this.outdated = [];
    if (!markers || this.shards.length === 0) return;
    const { placed } = storedMarkers(this.earlierManifest!);
    const outdated = this.shards.filter((shard) => {
      // A shard that another program rewrote has no record of its own.
      const earlier = shard.texts ? shard.markers && markersOf(shard.markers) : placed;
      const hasMoved = (id: string) => {
        const transcript = this.current.get(id);
        if (!transcript) return false;
        return (earlier && decisionOf(transcript, earlier)) !== decisionOf(transcript, markers);
      };
      return !isDeepStrictEqual(earlier, markers) && shard.ids.some(hasMoved);
    });
    const foreign = outdated.find(({ texts }) => !texts);
    if (foreign)
      throw occupiedFolder(folder, `a "decision" that other markers placed, in ${basename(foreign.file)}`);
    this.outdated = outdated.map(({ file }) => file);
    this.shards = this.shards.filter((shard) => !outdated.includes(shard));
  }

  private lacksResponse(transcript: Transcript): boolean {
    return this.plan.needsResponses && responseOf(transcript) === undefined;
  }

  private isInShare(id: string, { index, count }: Share): boolean {
    if (count === 1) return true;
    this.ranks ??= promptRanks(this.plan.transcripts);
    return Math.floor((this.ranks.get(id)! * count) / this.ranks.size) === index;
  }

  private answerKey(transcript: Transcript): string {
    return fingerprint([transcript.id, this.promptKey(transcript), this.plan.manifest.question]);
  }

  private async removeUnusable(): Promise<void> {
    for (const file of [...this.damaged, ...this.outdated]) await rm(file, { force: true });
    await this.dropStaleRows();
  }

  private writeManifest(fields: object): Promise<void> {
    return writeJson(manifestFile(this.plan.folder), { ...this.manifest, ...fields });
  }
}
