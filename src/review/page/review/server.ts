// The page's side of the review server: it polls for token scores, and keeps labels in step.
import { batch, effect, type ReadonlySignal, signal } from "@preact/signals";
import { groupBy } from "../../../base/collections.js";
import type { Transcript } from "../../../transcripts/transcript.js";
import {
  addressKey,
  type Colouring,
  type Edit,
  type LabelChanges,
  type SavedReview,
  type Verdict,
} from "../../review-data.js";
import type { Corpus, Item } from "./items.js";
import { withoutAutomaticLabel } from "./views.js";

const TOKEN_POLL_MS = 400;
const LABEL_POLL_MS = 1500;

/** The server answered with an error. Anything else that is thrown means that it was not reached. */
class ServerError extends Error {}

/** Routes are relative to the page, whose path holds the server's secret. With a body, this is a POST. */
export async function callServer<T>(route: string, body?: object): Promise<T> {
  const headers = { "content-type": "application/json" };
  const response = await fetch(route, body && { method: "POST", headers, body: JSON.stringify(body) });
  if (!response.ok) throw new ServerError(await response.text());
  return response.json();
}

type Colourings = ReadonlySignal<ReadonlyMap<string, Colouring>>;

export const savedColourings = ({ colourings }: SavedReview): Colourings =>
  signal(new Map(colourings.map((colouring) => [addressKey(colouring), colouring])));

/** Asks the server for the token scores of the wanted items, until each has them or never will. */
export function servedColourings(wanted: ReadonlySignal<readonly Item[]>): Colourings {
  const known = signal<ReadonlyMap<string, Colouring>>(new Map());
  let asking = false;

  async function refresh(): Promise<void> {
    if (asking) return;
    asking = true;
    const open = wanted.peek().filter(({ key }) => "waiting" in (known.peek().get(key) ?? { waiting: "" }));
    for (const [store, items] of groupBy(open, ({ store }) => store)) {
      // A failure is ignored here, because the poll for labels reports a server that is gone.
      const answers = await callServer<Colouring[]>("tokens", {
        store,
        ids: items.map(({ id }) => id),
      }).catch(() => []);
      known.value = new Map([
        ...known.peek(),
        ...answers.map((answer, index) => [items[index]!.key, answer] as const),
      ]);
    }
    asking = false;
  }

  effect(() => {
    if (wanted.value.length > 0) void refresh();
  });
  setInterval(refresh, TOKEN_POLL_MS);
  return known;
}

function withVerdict(transcript: Transcript, { label, criteria, note, blind }: Verdict): Transcript {
  return {
    ...transcript,
    ...criteria,
    ...(note !== undefined && { label_note: note }),
    ...(label !== undefined && {
      label,
      label_source: "person",
      label_reason: undefined,
      label_blind: blind,
    }),
  };
}

/** Labels with optimistic updates: this tab's unsaved edits are shown on top of what the server has confirmed. */
export class LabelSync {
  /** Edits are sent one at a time, in order, and kept until the server has them on disk. */
  readonly unsaved = signal<readonly Edit[]>([]);
  readonly saveError = signal<string | undefined>(undefined);
  readonly outdated = signal(false);
  private readonly confirmed = signal<ReadonlyMap<string, Transcript>>(new Map());
  private readonly undoable: { readonly item: Item; readonly key: string }[] = [];
  private seen: readonly number[];
  private syncing = false;

  constructor(private readonly corpus: Corpus) {
    this.seen = corpus.data.seen;
  }

  /** The item's transcript with its present labels. */
  current(item: Item): Transcript {
    const current = this.unsaved.value.reduce(
      (transcript, edit) =>
        "judgement" in edit && addressKey(edit) === item.key
          ? withVerdict(transcript, edit.judgement)
          : transcript,
      this.confirmed.value.get(item.key) ?? item.transcript,
    );
    return this.corpus.data.sample ? withoutAutomaticLabel(current) : current;
  }

  /** Only what the verdict names is sent, so two tabs can work on one transcript. */
  judge(item: Item, judgement: Verdict): void {
    const key = crypto.randomUUID();
    this.undoable.push({ item, key });
    this.send({ store: item.store, id: item.id, key, judgement });
  }

  /** Withdraws this tab's last edit, and returns the item that it was about. */
  undo(): Item | undefined {
    const last = this.undoable.pop();
    if (last) this.send({ store: last.item.store, id: last.item.id, undo: last.key });
    return last?.item;
  }

  /** Follows other tabs' labels from now on, and retries what could not be saved. */
  async follow(): Promise<void> {
    setInterval(() => this.sync(), LABEL_POLL_MS);
    addEventListener("beforeunload", (event) => this.unsaved.value.length > 0 && event.preventDefault());
    await this.sync();
  }

  private send(edit: Edit): void {
    this.unsaved.value = [...this.unsaved.value, edit];
    void this.sync();
  }

  private async sync(): Promise<void> {
    if (this.syncing) return;
    this.syncing = true;
    try {
      do {
        const [edit] = this.unsaved.value;
        this.accept(await callServer<LabelChanges>("labels", { seen: this.seen, edit }), edit);
      } while (this.unsaved.value.length > 0);
    } catch (error) {
      this.saveError.value =
        error instanceof ServerError
          ? error.message
          : 'The server is not answering. Run "probe review" again, and this tab will save what it holds.';
    } finally {
      this.syncing = false;
    }
  }

  private accept({ edition, seen, changed }: LabelChanges, saved: Edit | undefined): void {
    const updates = changed.flatMap(({ fields, ...address }) => {
      const item = this.corpus.byKey.get(addressKey(address));
      return item
        ? [[item.key, { ...fields, id: item.id, messages: item.transcript.messages }] as const]
        : [];
    });
    this.seen = seen;
    batch(() => {
      if (updates.length > 0) this.confirmed.value = new Map([...this.confirmed.value, ...updates]);
      if (saved) this.unsaved.value = this.unsaved.value.slice(1);
      this.saveError.value = undefined;
      this.outdated.value = edition !== this.corpus.data.edition;
    });
  }
}
