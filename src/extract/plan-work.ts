import { sum } from "../base/collections.js";
import { UserError } from "../base/user-error.js";
import { responseOf, type Transcript } from "../transcripts/transcript.js";
import { planQuestion } from "./ask-model.js";
import type { Load } from "./memory-plan.js";
import type { Extraction } from "./plan-extraction.js";
import { checkLength, planRead, type Read } from "./plan-reads.js";

/** What some transcripts will take to extract. */
export interface Todo {
  /** For a response that is still to be sampled, its prompt stands in. */
  readonly sequences: readonly Read[];
  /** The most tokens that each of `unsampled` may grow by. */
  readonly newTokens: number;
  readonly unsampled: number;
  /** How many vectors each layer will hold. */
  readonly vectors: number;
}

/** The positions that a sampled response is sure to have. */
const USUAL_POSITIONS = 3;

/** Turns a run's transcripts into token sequences, once each. */
export class Work {
  private readonly reads = new Map<string, Read>();
  private readonly questions = new Map<string, Read>();

  constructor(private readonly run: Extraction) {}

  read(transcript: Transcript): Read {
    const read =
      this.reads.get(transcript.id) ?? planRead(this.run.checkpoint, transcript, this.run.positions);
    this.reads.set(transcript.id, read);
    return read;
  }

  question(transcript: Transcript): Read {
    const question = this.questions.get(transcript.id) ?? planQuestion(this.run.checkpoint, transcript);
    this.questions.set(transcript.id, question);
    return question;
  }

  /** Throws for the first transcript that cannot be extracted. */
  check(transcripts: readonly Transcript[]): Todo {
    const { checkpoint, study, positions, ask, input } = this.run;
    const unsampled = new Set(transcripts.filter((each) => study && responseOf(each) === undefined));
    const newTokens = unsampled.size > 0 ? study!.sampling.maxNewTokens : 0;
    const reads = transcripts.map((transcript) => {
      if (!unsampled.has(transcript)) return this.read(transcript);
      const read = planRead(checkpoint, transcript);
      checkLength(checkpoint, transcript, read.tokens.length, newTokens);
      return read;
    });
    if (reads.length === this.run.transcripts.length && reads.every(({ spans }) => spans.length === 0)) {
      throw new UserError(
        `${input}: no transcript has any of these positions. Choose others with --positions.`,
      );
    }
    return {
      sequences: [...reads, ...(ask ? transcripts.map((transcript) => this.question(transcript)) : [])],
      newTokens,
      unsampled: unsampled.size,
      vectors:
        sum(reads.map(({ spans }) => spans.length)) +
        unsampled.size * ((positions?.length ?? USUAL_POSITIONS) - 1),
    };
  }
}

export const loadOf = (todo: readonly Todo[]): Load => ({
  sequences: todo.flatMap(({ sequences }) => sequences),
  newTokens: Math.max(...todo.map(({ newTokens }) => newTokens)),
});

/** The disk that the missing activations take, and the transcripts' text. */
export function storeBytes({ checkpoint, layers, transcripts }: Extraction, todo: readonly Todo[]): number {
  const vectors = sum(todo.map((each) => each.vectors));
  const text = sum(transcripts.flatMap(({ messages }) => messages.map(({ content }) => content.length)));
  return 4 * vectors * layers.length * checkpoint.provenance.hidden + text;
}
