// The rows of activations that a store has on disk, and which of them still hold for its input.
import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { basename } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { markersOf } from "../study/labelling/markers.js";
import type { Transcript } from "../transcripts/transcript.js";
import { dropRows, type RowTest } from "./drop-rows.js";
import { type Manifest, storedMarkers } from "./manifest.js";
import { occupiedFolder } from "./outputs.js";
import { readShard, type Shard, surveyShards } from "./shards.js";
import type { StorePlan } from "./store-plan.js";

/** The transcripts against which rows are checked. */
export interface RowTexts {
  /** The input's transcript with this id, with its response if that exists yet. */
  current(id: string): Transcript | undefined;
  /** The transcript with this id in the store's own file. */
  stored(id: string): Transcript | undefined;
  lacksResponse(transcript: Transcript): boolean;
  keyOf(transcript: Transcript): string;
}

export interface RowState {
  readonly id: string;
  /** Whether the row must go. */
  readonly isStale: boolean;
  /** Whether it must go although its text is the same, as that text is now read in another way. */
  readonly isMisread: boolean;
}

export class StoredRows {
  /** The shards that the last survey could read, and the files of ours that it could not. */
  shards: readonly Shard[] = [];
  damaged: readonly string[] = [];
  /** The files that other markers wrote, with a `decision` that is not where the plan's markers put it. */
  outdated: readonly string[] = [];
  private holding = new Set<string>();

  constructor(
    private readonly plan: StorePlan,
    private readonly texts: RowTexts,
  ) {}

  /** Reads the shards' headers, and checks in full those that `verify` picks. */
  async read(verify: (shard: Shard) => boolean): Promise<void> {
    ({ shards: this.shards, damaged: this.damaged } = await surveyShards(this.plan.folder, verify));
  }

  /** Works out which rows hold, once the input's transcripts are known. */
  settle(earlier?: Manifest): void {
    this.setOutdatedAside(earlier);
    this.count();
  }

  has({ id }: Transcript): boolean {
    return this.holding.has(id);
  }

  /** What a new row of this transcript records. */
  rowKey(transcript: Transcript): string {
    return [this.texts.keyOf(transcript), this.plan.readingOf?.(transcript)].filter(Boolean).join(":");
  }

  states(): RowState[] {
    return this.shards.flatMap(({ ids, texts }) =>
      ids.map((id, row) => {
        const [text, transcript] = [texts?.[row], this.texts.current(id)];
        const isStale = this.isStale(id, text);
        return {
          id,
          isStale,
          isMisread: isStale && !!transcript && !!text?.startsWith(this.texts.keyOf(transcript)),
        };
      }),
    );
  }

  /** Whether the input still has a stored transcript's text. */
  holds(stored: Transcript): boolean {
    const { current, keyOf } = this.texts;
    const transcript = current(stored.id);
    return transcript !== undefined && keyOf(transcript) === keyOf(stored);
  }

  async dropStale(): Promise<void> {
    const stale = this.shards.filter(({ ids, texts }) =>
      ids.some((id, row) => this.isStale(id, texts?.[row])),
    );
    for (const { file } of stale) await dropRows(file, this.isStale);
    const rewritten = await Promise.all(
      stale.filter(({ file }) => existsSync(file)).map(({ file }) => readShard(file)),
    );
    this.shards = [...this.shards.filter((shard) => !stale.includes(shard)), ...rewritten];
    this.count();
  }

  async removeUnusable(): Promise<void> {
    for (const file of [...this.damaged, ...this.outdated]) await rm(file, { force: true });
    await this.dropStale();
  }

  private readonly isStale: RowTest = (id, text) => {
    const [transcript, stored] = [this.texts.current(id), this.texts.stored(id)];
    if (!transcript) return true;
    if (text && !this.texts.lacksResponse(transcript)) return text !== this.rowKey(transcript);
    // Another writer may have just sampled this response, so the row is stale only if it is the stored transcript's.
    return (
      stored !== undefined && !this.holds(stored) && (!text || text.startsWith(this.texts.keyOf(stored)))
    );
  };

  private count(): void {
    this.holding = new Set(this.states().flatMap(({ id, isStale }) => (isStale ? [] : id)));
  }

  private setOutdatedAside(earlierManifest?: Manifest): void {
    const { folder, manifest, decisionOf } = this.plan;
    const { markers } = manifest.settings;
    this.outdated = [];
    if (!markers || this.shards.length === 0) return;
    const { placed } = storedMarkers(earlierManifest!);
    const outdated = this.shards.filter((shard) => {
      // A shard that another program rewrote has no record of its own.
      const earlier = shard.texts ? shard.markers && markersOf(shard.markers) : placed;
      const hasMoved = (id: string) => {
        const transcript = this.texts.current(id);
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
}
