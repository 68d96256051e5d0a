import { statSync } from "node:fs";
import {
  appendLabels,
  applyLabels,
  type LabelRecord,
  labelEntry,
  labelsFile,
  readLabels,
  undoRecord,
} from "../../store/labels.js";
import { transcriptsFile } from "../../store/manifest.js";
import { readTranscripts } from "../../transcripts/import/read-transcripts.js";
import type { Transcript } from "../../transcripts/transcript.js";
import type { Edit } from "../review-data.js";

/** A store's labels as they stand on disk, where other servers and `probe label` may add to them. */
export class LabelLog {
  private last?: { readonly stamp: string; readonly records: Promise<LabelRecord[]> };
  /** As their file has them, with no label from the log: what an undo goes back to. */
  private originals?: Promise<Transcript[]>;

  constructor(private readonly folder: string) {}

  /** Resolves once the edit is on the disk. */
  save(transcript: Transcript, edit: Edit): Promise<void> {
    const record =
      "undo" in edit
        ? undoRecord(edit.undo)
        : { ...labelEntry(transcript, { ...edit.judgement, source: "person" }), key: edit.key };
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
    return { seen: records.length, transcripts: applyLabels(touched, records) };
  }

  private records(): Promise<LabelRecord[]> {
    const { size, mtimeMs } = statSync(labelsFile(this.folder), { throwIfNoEntry: false }) ?? {};
    const stamp = `${size} ${mtimeMs}`;
    if (this.last?.stamp !== stamp) this.last = { stamp, records: readLabels(this.folder) };
    return this.last.records;
  }
}
