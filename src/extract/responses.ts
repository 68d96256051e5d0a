import { z } from "zod";
import { Journal } from "../base/journal.js";
import { fingerprint } from "../base/json.js";
import { contentKeys } from "../transcripts/identity.js";
import { type Completion, type Transcript, withResponse } from "../transcripts/transcript.js";
import type { Drafts } from "./complete-locally.js";

const entrySchema = z.object({
  key: z.string(),
  completion: z.object({ text: z.string(), finish: z.enum(["stop", "length"]) }).optional(),
  /** The tokens so far of a response that had not ended. */
  drawn: z.array(z.int()).optional(),
});

export type Completer = (
  transcripts: readonly Transcript[],
  drafts: Drafts,
) => AsyncIterable<{ readonly transcript: Transcript; readonly completion: Completion }>;

/** Responses noted in a folder as they arrive, so that a run that is stopped samples only the rest. */
export class Responses {
  private readonly journal: Journal<z.infer<typeof entrySchema>>;
  private readonly promptKey = contentKeys("prompt");
  private entries = new Map<string, z.infer<typeof entrySchema>>();

  /** `sampler` is all else that decides a response, such as the model and the temperature. */
  constructor(
    folder: string,
    private readonly sampler: unknown,
  ) {
    this.journal = new Journal(folder, entrySchema);
  }

  /** Takes in what all runs have noted so far. */
  async refresh(): Promise<void> {
    this.entries = await this.journal.read();
  }

  /** The transcript with its noted response, if there is one. */
  find(transcript: Transcript): Transcript | undefined {
    const completion = this.entries.get(this.keyOf(transcript))?.completion;
    return completion && withResponse(transcript, completion);
  }

  /** Samples the transcripts that have no noted response, and returns how many those were. */
  async fill(transcripts: readonly Transcript[], complete: Completer): Promise<number> {
    const missing = transcripts.filter((transcript) => !this.find(transcript));
    if (missing.length === 0) return 0;
    const drafts: Drafts = {
      get: (transcript) => this.entries.get(this.keyOf(transcript))?.drawn ?? [],
      save: (all) =>
        this.journal.add(
          ...all.map(({ transcript, drawn }) => ({ key: this.keyOf(transcript), drawn: [...drawn] })),
        ),
    };
    for await (const { transcript, completion } of complete(missing, drafts)) {
      const entry = { key: this.keyOf(transcript), completion };
      this.entries.set(entry.key, entry);
      await this.journal.add(entry);
    }
    return missing.length;
  }

  /** Removes the journal once these transcripts are stored, unless it also holds another run's responses. */
  async clear(transcripts: readonly Transcript[]): Promise<void> {
    const stored = new Set(transcripts.map((transcript) => this.keyOf(transcript)));
    if ([...this.entries.keys()].every((key) => stored.has(key))) await this.journal.clear();
  }

  private keyOf(transcript: Transcript): string {
    return fingerprint([this.sampler, transcript.id, this.promptKey(transcript)]);
  }
}
