// What a review keeps in a store: the labels that a person gave, and which scores they were shown.
import { statSync } from "node:fs";
import { messageOf, UserError } from "../base/user-error.js";
import { appendLabels, labelsFile, readLabels } from "../store/labels.js";
import { transcriptsFile } from "../store/manifest.js";
import { appendShown, readShown, shownFile } from "../store/shown.js";
import { readTranscripts } from "../transcripts/import/read-transcripts.js";
import { applyLabels, type LabelRecord, labelEntry, undoRecord } from "../transcripts/label-log.js";
import type { LabelWords } from "../transcripts/labels.js";
import { viewOfLabel } from "../transcripts/named-labels.js";
import type { Transcript } from "../transcripts/transcript.js";
import type { Edit } from "./review-data.js";

function folderIdentity(folder: string): string {
  const { dev, ino } = statSync(folder, { throwIfNoEntry: false, bigint: true }) ?? {};
  return `${dev} ${ino}`;
}

/** Makes a reader that reads again only when the file has changed. */
function following<T>(file: string, read: () => Promise<T>): () => Promise<T> {
  let last: { readonly stamp: string; readonly content: Promise<T> } | undefined;
  return () => {
    const { size, ctimeMs } = statSync(file, { throwIfNoEntry: false }) ?? {};
    const stamp = `${size} ${ctimeMs}`;
    if (last?.stamp !== stamp) last = { stamp, content: read() };
    return last.content;
  };
}

/** A store's two logs as they stand on disk, where other servers and `probe label` may add to them. */
export class StoreLogs {
  private readonly records: () => Promise<LabelRecord[]>;
  private readonly shown: () => Promise<Set<string>>;
  private readonly identity: string;
  /** The transcripts as their file has them, with no label from the log. An undo goes back to these. */
  private originals?: Promise<Transcript[]>;

  constructor(
    private readonly folder: string,
    private readonly words: LabelWords,
  ) {
    this.identity = folderIdentity(folder);
    this.records = following(labelsFile(folder), () => readLabels(folder));
    this.shown = following(shownFile(folder), () => readShown(folder));
  }

  /** A record that was written to the old path would start a folder that no store reads. */
  checkInPlace(): void {
    if (folderIdentity(this.folder) === this.identity) return;
    throw new UserError(
      `${this.folder}: the store has been moved, so no label can be saved. Move it back, and this tab will save what it holds.`,
    );
  }

  /** Resolves once the edit is on the disk. One that is sent again is not written again, and a damaged log takes none. */
  async save(transcript: Transcript, edit: Edit): Promise<void> {
    const records = await this.records();
    if ("undo" in edit) {
      if (records.some((record) => "undo" in record && record.undo === edit.undo)) return;
      return appendLabels(this.folder, [undoRecord(edit.undo)]);
    }
    const { key, judgement } = edit;
    if (records.some((record) => "key" in record && record.key === key)) return;
    // A page knows only whether it hides the scores now. The statistics rest on `blind`, so the store has the last word.
    const blind =
      judgement.label === undefined
        ? undefined
        : judgement.blind === true && !(await this.shown()).has(transcript.id);
    const { name, question } = this.words;
    const about = { source: "person", name: name ?? undefined, question, blind } as const;
    return appendLabels(this.folder, [{ ...labelEntry(transcript, { ...judgement, ...about }), key }]);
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

  /** Records that these transcripts' scores were shown, and resolves to all the ids on record, oldest first. */
  async addShown(ids: readonly string[]): Promise<string[]> {
    const known = await this.shown();
    const fresh = ids.filter((id) => !known.has(id));
    await appendShown(this.folder, fresh).catch((error) => {
      throw new UserError(`The store cannot record which scores were shown. ${messageOf(error)}`);
    });
    return [...(await this.shown())];
  }
}
