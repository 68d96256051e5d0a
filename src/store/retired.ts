// What happens to transcripts when their requests are edited or removed. They are retired to a file beside the rest,
// from which a request that comes back gets its response again.
import { existsSync } from "node:fs";
import { z } from "zod";
import { counted } from "../base/format.js";
import { option } from "../base/user-error.js";
import { contentKeys } from "../transcripts/identity.js";
import { streamTranscripts } from "../transcripts/import/read-transcripts.js";
import { requestOf, type Transcript } from "../transcripts/transcript.js";
import { writeTranscripts } from "../transcripts/write.js";

export const pruneOption = {
  /** Lets an output lose whatever has left the input. Without it, only a study's edited and removed requests may go. */
  prune: z.boolean().optional(),
};

export const pruneRemedy = (): string => `To retire what has left the input, add ${option("prune")}.`;

/** The transcripts that an output holds or once held, found by their id and prompt. */
export class EarlierTranscripts {
  private readonly promptKey = contentKeys("prompt");
  private readonly byId: ReadonlyMap<string, Transcript>;
  private readonly retired = new Map<string, Transcript>();

  constructor(
    readonly stored: readonly Transcript[] = [],
    private readonly retiredFile = "",
  ) {
    this.byId = new Map(stored.map((each) => [each.id, each]));
  }

  static async read(stored: readonly Transcript[], retiredFile: string): Promise<EarlierTranscripts> {
    const earlier = new EarlierTranscripts(stored, retiredFile);
    for await (const row of existsSync(retiredFile) ? streamTranscripts(retiredFile) : []) {
      const transcript = { id: String(row.id), ...row };
      earlier.retired.set(earlier.keyOf(transcript), transcript);
    }
    return earlier;
  }

  /** The stored transcript with this id, whatever its prompt. */
  withId(id: string): Transcript | undefined {
    return this.byId.get(id);
  }

  /** The stored or retired transcript with this one's id and prompt. */
  find(transcript: Transcript): Transcript | undefined {
    const stored = this.byId.get(transcript.id);
    if (stored && this.promptKey(stored) === this.promptKey(transcript)) return stored;
    return this.retired.size > 0 ? this.retired.get(this.keyOf(transcript)) : undefined;
  }

  /**
   * The first of the transcripts that would be lost for which an edit of the study's requests does not account. Fewer
   * samples or conditions may be a slip on the command line, and an input that keeps nothing is another study.
   */
  unexplained(lost: readonly Transcript[], input: readonly Transcript[]): Transcript | undefined {
    if (lost.length === this.stored.length) return lost[0];
    const [requests, byId] = [new Set(input.map(requestOf)), new Map(input.map((each) => [each.id, each]))];
    return lost.find((transcript) => {
      const now = byId.get(transcript.id);
      return now ? this.promptKey(now) === this.promptKey(transcript) : requests.has(requestOf(transcript));
    });
  }

  /** Adds transcripts to the file of retired ones. */
  async retire(lost: readonly Transcript[]): Promise<void> {
    if (lost.length === 0) return;
    for (const transcript of lost) this.retired.set(this.keyOf(transcript), transcript);
    await writeTranscripts(this.retiredFile, [...this.retired.values()]);
  }

  notes(lost: readonly Transcript[]): string[] {
    if (lost.length === 0) return [];
    return [
      `${counted(lost.length, "transcript")} changed or left the input, such as "${lost[0]!.id}". The earlier text is kept in ${this.retiredFile}.`,
    ];
  }

  private keyOf(transcript: Transcript): string {
    return `${this.promptKey(transcript)} ${transcript.id}`;
  }
}
