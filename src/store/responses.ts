// The journal of sampled responses, from which a stopped run continues. It serves stores and `generate`'s files alike.
import { z } from "zod";
import { Journal } from "../base/journal.js";
import { fingerprint } from "../base/json.js";
import { contentKeys } from "../transcripts/identity.js";
import { type Completion, type ToolCall, type Transcript, withResponse } from "../transcripts/transcript.js";

const entrySchema = z.object({
  key: z.string(),
  completion: z
    .object({
      text: z.string(),
      tool_calls: z.array(z.custom<ToolCall>()).readonly().optional(),
      finish: z.enum(["stop", "length"]),
      endpoint_fields: z.record(z.string(), z.unknown()).optional(),
    })
    .optional(),
  /** The tokens so far of a response that had not ended. */
  drawn: z.array(z.int()).optional(),
});

type Entry = z.infer<typeof entrySchema>;

/** Keeps unfinished responses across an interruption, as the tokens drawn so far. */
export interface Drafts {
  get(prompt: Transcript): readonly number[];
  save(drafts: readonly { readonly prompt: Transcript; readonly drawn: readonly number[] }[]): Promise<void>;
}

/** Samples a response to each prompt, from a checkpoint or an endpoint, and yields them as they end. */
export type Completer = (
  prompts: readonly Transcript[],
  drafts?: Drafts,
) => AsyncIterable<{ readonly transcript: Transcript; readonly completion: Completion }>;

export class ResponseJournal {
  private readonly journal: Journal<Entry>;
  private readonly promptKey = contentKeys("prompt");
  private entries = new Map<string, Entry>();

  /** `sampler` is all else that decides a response, such as the model and the temperature. */
  constructor(
    folder: string,
    private readonly sampler: unknown,
  ) {
    this.journal = new Journal(folder, entrySchema);
  }

  /** Takes in what all runs have noted so far. */
  async read(): Promise<void> {
    this.entries = await this.journal.read();
  }

  /** The prompt with its noted response, if there is one. */
  find(prompt: Transcript): Transcript | undefined {
    const completion = this.entries.get(this.keyOf(prompt))?.completion;
    return completion && withResponse(prompt, completion);
  }

  readonly drafts: Drafts = {
    get: (prompt) => this.entries.get(this.draftKeyOf(prompt))?.drawn ?? [],
    save: (all) =>
      this.journal.add(
        ...all.map(({ prompt, drawn }) => ({ key: this.draftKeyOf(prompt), drawn: [...drawn] })),
      ),
  };

  /** Notes a response, which is sure to be on the disk after `flush`. */
  add(prompt: Transcript, completion: Completion): void {
    const entry = { key: this.keyOf(prompt), completion };
    this.entries.set(entry.key, entry);
    this.journal.note(entry);
  }

  flush(): Promise<void> {
    return this.journal.add();
  }

  /** Returns each prompt with a response. Those that have none noted are sampled, and noted as they end. */
  async sample(prompts: readonly Transcript[], complete: Completer): Promise<Transcript[]> {
    const missing = prompts.filter((prompt) => !this.find(prompt));
    try {
      for await (const { transcript, completion } of missing.length > 0 ? complete(missing, this.drafts) : [])
        this.add(transcript, completion);
    } finally {
      await this.flush();
    }
    return prompts.map((prompt) => this.find(prompt)!);
  }

  /** Removes the journal once these transcripts are stored, unless it also holds another run's responses. */
  async clear(transcripts: readonly Transcript[]): Promise<void> {
    const stored = new Set(transcripts.flatMap((each) => [this.keyOf(each), this.draftKeyOf(each)]));
    if ([...this.entries.keys()].every((key) => stored.has(key))) await this.journal.clear();
  }

  /** Writers' files are ordered by their clocks, which may disagree, so a draft must not share its response's key. */
  private draftKeyOf(transcript: Transcript): string {
    return `${this.keyOf(transcript)} draft`;
  }

  private keyOf(transcript: Transcript): string {
    return fingerprint([this.sampler, transcript.id, this.promptKey(transcript)]);
  }
}
