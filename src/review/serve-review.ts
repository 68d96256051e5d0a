// The review page's server: it sends the data and the token scores, and saves a person's labels.
import { statSync } from "node:fs";
import { z } from "zod";
import { validate } from "../base/json.js";
import { UserError } from "../base/user-error.js";
import { appendLabels, labelsFile, readLabels } from "../store/labels.js";
import { transcriptsFile } from "../store/manifest.js";
import { readTranscripts } from "../transcripts/import/read-transcripts.js";
import { judgementSchema } from "../transcripts/judgement.js";
import { applyLabels, type LabelRecord, labelEntry, undoRecord } from "../transcripts/label-log.js";
import type { LabelWords } from "../transcripts/labels.js";
import { viewOfLabel } from "../transcripts/named-labels.js";
import type { Transcript } from "../transcripts/transcript.js";
import { listen, type Reply, secretPath } from "./local-server.js";
import type { Review } from "./open-review.js";
import type { Address, Edit, LabelChanges } from "./review-data.js";
import { firstToScore, openTokenQueues, type TokenOptions } from "./tokens/token-queue.js";
import { pageHtml } from "./write-page.js";

function folderIdentity(folder: string): string {
  const { dev, ino } = statSync(folder, { throwIfNoEntry: false, bigint: true }) ?? {};
  return `${dev} ${ino}`;
}

/** A store's labels as they stand on disk, where other servers and `probe label` may add to them. */
class LabelLog {
  private last?: { readonly stamp: string; readonly records: Promise<LabelRecord[]> };
  /** The transcripts as their file has them, with no label from the log. An undo goes back to these. */
  private originals?: Promise<Transcript[]>;

  private readonly identity: string;

  constructor(
    private readonly folder: string,
    private readonly words: LabelWords,
  ) {
    this.identity = folderIdentity(folder);
  }

  /** A label that was written to the old path would start a folder that no store reads. */
  checkInPlace(): void {
    if (folderIdentity(this.folder) === this.identity) return;
    throw new UserError(
      `${this.folder}: the store has been moved, so no label can be saved. Move it back, and this tab will save what it holds.`,
    );
  }

  /** Resolves once the edit is on the disk. */
  save(transcript: Transcript, edit: Edit): Promise<void> {
    const { name, question } = this.words;
    const about = { source: "person", name: name ?? undefined, question } as const;
    const record =
      "undo" in edit
        ? undoRecord(edit.undo)
        : { ...labelEntry(transcript, { ...edit.judgement, ...about }), key: edit.key };
    return appendLabels(this.folder, [record]);
  }

  /** The transcripts that the records after the first `seen` are about, with all their labels applied. */
  async since(seen: number): Promise<{ seen: number; transcripts: Transcript[] }> {
    const records = await this.records();
    const fresh = records.slice(seen);
    if (fresh.length === 0) return { seen: records.length, transcripts: [] };
    const undone = new Set(fresh.flatMap((record) => ("undo" in record ? record.undo : [])));
    const ids = new Set(
      records.flatMap((record, index) =>
        "id" in record && (index >= seen || undone.has(record.key)) ? record.id : [],
      ),
    );
    this.originals ??= readTranscripts(transcriptsFile(this.folder));
    const touched = (await this.originals).filter(({ id }) => ids.has(id));
    return {
      seen: records.length,
      transcripts: applyLabels(touched, records).map((each) =>
        viewOfLabel(each, this.words.name ?? undefined),
      ),
    };
  }

  private records(): Promise<LabelRecord[]> {
    const { size, mtimeMs } = statSync(labelsFile(this.folder), { throwIfNoEntry: false }) ?? {};
    const stamp = `${size} ${mtimeMs}`;
    if (this.last?.stamp !== stamp) this.last = { stamp, records: readLabels(this.folder) };
    return this.last.records;
  }
}

interface ServeOptions extends TokenOptions {
  readonly port?: number;
  readonly signal?: AbortSignal;
}

/** Transcripts get their token scores in small batches, so that one that is opened does not wait long behind others. */
const BATCH = 24;

const address = z.object({ store: z.int().nonnegative(), id: z.string() });
/** The statistics rest on `blind`, so a label that does not say is recorded as given with scores in sight. */
const verdict = judgementSchema
  .pick({ label: true, criteria: true, note: true, blind: true })
  .transform((given) => (given.label === undefined ? given : { ...given, blind: given.blind ?? false }));
const edit = z.union([
  address.extend({ key: z.uuid(), judgement: verdict }),
  address.extend({ undo: z.uuid() }),
]);
const labelsRequest = z.object({ seen: z.array(z.int().nonnegative()), edit: edit.optional() });
const tokensRequest = z.object({ store: address.shape.store, ids: z.array(z.string()) });

const json = (value: unknown): Reply => ({
  type: "application/json",
  body: Buffer.from(JSON.stringify(value)),
});

/** Starts the server, and resolves to the page's URL once it can be opened. */
export async function serveReview(review: Review, options: ServeOptions): Promise<string> {
  const { stores, data } = review;
  const { port, signal } = options;
  const byId = stores.map(({ transcripts }) => new Map(transcripts.map((each) => [each.id, each])));
  const logs = stores.map(({ folder }) => new LabelLog(folder, data.words));
  // Progress is shown on the page.
  const queues = openTokenQueues(review, { ...options, onProgress: undefined }, BATCH);

  function find({ store, id }: Address): Transcript {
    const transcript = byId[store]?.get(id);
    if (!transcript) throw new UserError(`The store has no transcript "${id}". Reload the page.`);
    return transcript;
  }

  /** Saves the edit, if there is one, and tells the page all that it has not seen. */
  async function labels(body: unknown): Promise<Reply> {
    const { seen, edit } = validate(labelsRequest, body, "The request");
    for (const log of logs) log.checkInPlace();
    if (edit) {
      const transcript = find(edit);
      await logs[edit.store]!.save(transcript, edit);
    }
    const updates = await Promise.all(logs.map((log, store) => log.since(seen[store] ?? 0)));
    return json({
      edition: data.edition,
      seen: updates.map(({ seen }) => seen),
      changed: updates.flatMap(({ transcripts }, store) =>
        transcripts.map(({ messages: _, ...fields }) => ({ store, id: fields.id, fields })),
      ),
    } satisfies LabelChanges);
  }

  async function tokens(body: unknown): Promise<Reply> {
    const { store, ids } = validate(tokensRequest, body, "The request");
    const transcripts = ids.map((id) => find({ store, id }));
    return json((await queues[store]?.request(transcripts)) ?? []);
  }

  const page = { type: "text/html", body: await pageHtml("review") };
  const content = json(data);
  const routes = new Map([
    ["GET ", async () => page],
    ["GET data", async () => content],
    ["POST labels", labels],
    ["POST tokens", tokens],
  ]);
  const url = await listen(routes, await secretPath(stores.map(({ folder }) => folder)), port, signal);
  for (const [store, transcripts] of firstToScore(review, options).entries()) {
    void queues[store]!.request(transcripts);
    signal?.addEventListener("abort", () => queues[store]!.close());
  }
  return url;
}
