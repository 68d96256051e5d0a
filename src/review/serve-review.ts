// The review page's server: it sends the data and the token scores, and saves a person's labels and what they saw.
import { z } from "zod";
import { validate } from "../base/json.js";
import { UserError } from "../base/user-error.js";
import { judgementSchema } from "../transcripts/judgement.js";
import type { Transcript } from "../transcripts/transcript.js";
import { listen, type Reply, secretPath } from "./local-server.js";
import type { Review } from "./open-review.js";
import type { Address, LabelChanges, ShownChanges } from "./review-data.js";
import { StoreLogs } from "./store-logs.js";
import { firstToScore, openTokenQueues, type TokenOptions } from "./tokens/token-queue.js";
import { pageHtml } from "./write-page.js";

interface ServeOptions extends TokenOptions {
  readonly port?: number;
  readonly signal?: AbortSignal;
}

/** Transcripts get their token scores in small batches, so that one that is opened does not wait long behind others. */
const BATCH = 24;

const address = z.object({ store: z.int().nonnegative(), id: z.string() });
const verdict = judgementSchema.pick({ label: true, criteria: true, note: true, blind: true });
const edit = z.union([
  address.extend({ key: z.uuid(), judgement: verdict }),
  address.extend({ undo: z.uuid() }),
]);
const seen = z.array(z.int().nonnegative());
const labelsRequest = z.object({ seen, edit: edit.optional() });
const shownRequest = z.object({ seen, shown: z.array(address) });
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
  const logs = stores.map(({ folder }) => new StoreLogs(folder, data.words));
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

  /** Records the scores that a page has shown, and tells it which others have been. */
  async function shown(body: unknown): Promise<Reply> {
    const { seen, shown } = validate(shownRequest, body, "The request");
    for (const log of logs) log.checkInPlace();
    const idsIn = (store: number) => shown.filter((each) => each.store === store).map(({ id }) => id);
    const lists = await Promise.all(logs.map((log, store) => log.addShown(idsIn(store))));
    return json({
      seen: lists.map(({ length }) => length),
      shown: lists.flatMap((ids, store) => ids.slice(seen[store]).map((id) => ({ store, id }))),
    } satisfies ShownChanges);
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
    ["POST shown", shown],
    ["POST tokens", tokens],
  ]);
  const url = await listen(routes, await secretPath(stores.map(({ folder }) => folder)), port, signal);
  for (const [store, transcripts] of firstToScore(review, options).entries()) {
    void queues[store]!.request(transcripts);
    signal?.addEventListener("abort", () => queues[store]!.close());
  }
  return url;
}
