import { signal } from "@preact/signals";
import { type Address, addressKey, type ShownChanges } from "../../review-data.js";
import type { Corpus, Item } from "./items.js";
import { callServer } from "./server.js";

/**
 * The transcripts whose scores have been shown, in any tab at any time. Each waits in the browser's storage until the
 * server has it on disk, so that it is not lost with a tab that closes while the server is away.
 */
export class ShownScores {
  private readonly recorded = signal<ReadonlySet<string>>(new Set());
  private readonly prefixes: readonly string[];
  private seen: readonly number[] = [];

  constructor({ data }: Corpus) {
    this.prefixes = data.stores.map(({ key }) => `shown/${key}/`);
  }

  has(item: Item): boolean {
    return this.recorded.value.has(item.key) || localStorage.getItem(this.entryOf(item)) !== null;
  }

  /** Returns whether any of them is new. */
  add(items: readonly Item[]): boolean {
    const fresh = items.filter((item) => !this.has(item));
    for (const item of fresh) localStorage.setItem(this.entryOf(item), "");
    return fresh.length > 0;
  }

  waiting(): Address[] {
    const entries = Object.keys(localStorage);
    return this.prefixes.flatMap((prefix, store) =>
      entries
        .filter((entry) => entry.startsWith(prefix))
        .map((entry) => ({ store, id: entry.slice(prefix.length) })),
    );
  }

  /** Hands the server what is waiting, and learns what other tabs have shown. */
  async sync(): Promise<void> {
    const sent = this.waiting();
    const { seen, shown } = await callServer<ShownChanges>("shown", { seen: this.seen, shown: sent });
    this.seen = seen;
    const keys = [...sent, ...shown].map(addressKey);
    if (keys.length > 0) this.recorded.value = new Set([...this.recorded.value, ...keys]);
    for (const address of sent) localStorage.removeItem(this.entryOf(address));
  }

  private entryOf({ store, id }: Address): string {
    return `${this.prefixes[store]}${id}`;
  }
}
