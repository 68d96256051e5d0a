// Keeps the page's labels in step with the server's, and holds this tab's changes while the server is away.
import { batch, type ReadonlySignal, signal } from "@preact/signals";
import type { Transcript } from "../../../transcripts/transcript.js";
import { addressKey, type Edit, type LabelChanges, type Verdict } from "../../review-data.js";
import { type Corpus, type Item, samplesOf } from "./items.js";
import { callServer, ServerError } from "./server.js";
import { ShownScores } from "./shown-scores.js";

const POLL_MS = 1500;

/** An edit, with the fields that show it until the server has confirmed it. */
interface Change {
  readonly edit: Edit;
  readonly fields: Partial<Transcript>;
}

const fieldsOf = ({ label, criteria, note, blind }: Verdict): Partial<Transcript> => ({
  ...criteria,
  ...(note !== undefined && { label_note: note }),
  ...(label !== undefined && { label, label_source: "person", label_reason: undefined, label_blind: blind }),
});

/** A transcript as it is shown to someone who labels a sample, who would tend to agree with an automatic label. */
const withoutAutomaticLabel = (transcript: Transcript): Transcript =>
  transcript.label_source === "person"
    ? transcript
    : { ...transcript, label: undefined, label_source: undefined, label_reason: undefined };

/** Labels with optimistic updates: this tab's unsaved edits are shown on top of what the server has confirmed. */
export class LabelSync {
  /** Edits are sent one at a time, in order, and kept until the server has them on disk. */
  readonly unsaved = signal<readonly Change[]>([]);
  readonly saveError = signal<string | undefined>(undefined);
  readonly outdated = signal(false);
  readonly shown: ShownScores;
  private readonly confirmed = signal<ReadonlyMap<string, Transcript>>(new Map());
  private readonly undoable: { readonly inverse: Change; readonly onUndo: () => void }[] = [];
  private seen: readonly number[];
  private syncing = false;

  constructor(
    private readonly corpus: Corpus,
    private readonly hidesAutomatic: ReadonlySignal<boolean>,
  ) {
    this.seen = corpus.data.seen;
    this.shown = new ShownScores(corpus);
  }

  /** The item's transcript with its present labels. */
  current(item: Item): Transcript {
    const latest = this.latest(item);
    return this.hidesAutomatic.value ? withoutAutomaticLabel(latest) : latest;
  }

  /** Only what the verdict names is sent, so two tabs can work on one transcript. */
  judge(item: Item, judgement: Verdict, onUndo: () => void): void {
    const [key, fields, before] = [crypto.randomUUID(), fieldsOf(judgement), this.latest(item)];
    const address = { store: item.store, id: item.id };
    const replaced = Object.fromEntries(Object.keys(fields).map((name) => [name, before[name]]));
    this.undoable.push({ inverse: { edit: { ...address, undo: key }, fields: replaced }, onUndo });
    this.send({ edit: { ...address, key, judgement }, fields });
  }

  /** Withdraws this tab's last edit. */
  undo(): void {
    const last = this.undoable.pop();
    if (!last) return;
    this.send(last.inverse);
    last.onUndo();
  }

  /** A probe that reads the prompt gives all of its samples one score, so to show one is to show them all. */
  markShown(items: readonly Item[]): void {
    const alike = (item: Item) => samplesOf(this.corpus, item, item.store, item.transcript.tier);
    const shown = this.corpus.data.probe.position === "prompt" ? items.flatMap(alike) : items;
    if (this.shown.add(shown)) void this.sync();
  }

  /** Follows other tabs' labels from now on, and retries what could not be saved. */
  async follow(): Promise<void> {
    setInterval(() => this.sync(), POLL_MS);
    addEventListener("beforeunload", (event) => this.unsaved.value.length > 0 && event.preventDefault());
    await this.sync();
  }

  private latest(item: Item): Transcript {
    const saved = this.confirmed.value.get(item.key) ?? item.transcript;
    const changes = this.unsaved.value.filter(({ edit }) => addressKey(edit) === item.key);
    return changes.length > 0 ? Object.assign({}, saved, ...changes.map(({ fields }) => fields)) : saved;
  }

  private send(change: Change): void {
    this.unsaved.value = [...this.unsaved.value, change];
    void this.sync();
  }

  private async sync(): Promise<void> {
    if (this.syncing) return;
    this.syncing = true;
    try {
      do {
        const edit = this.unsaved.value[0]?.edit;
        this.accept(await callServer<LabelChanges>("labels", { seen: this.seen, edit }), edit);
        // The edits go first, so that a blind label is not spoilt by a score that was shown after it.
        if (this.unsaved.value.length === 0) await this.shown.sync();
      } while (this.unsaved.value.length > 0 || this.shown.waiting().length > 0);
      this.saveError.value = undefined;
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
      this.outdated.value = edition !== this.corpus.data.edition;
    });
  }
}
