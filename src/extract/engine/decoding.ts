// The responses that are being sampled in one batch. Identical prompts share a row until their draws part.
import { groupBy, range, sum } from "../../base/collections.js";
import { freeNow } from "../../base/free-now.js";
import type { Edit } from "../../checkpoint/run/edits.js";
import type { KeyCache } from "../../checkpoint/run/key-cache.js";
import { joinRuns } from "../../checkpoint/text/word-cache.js";
import type { Batch } from "./batch.js";
import type { Reading } from "./engine.js";
import { FollowUps } from "./follow-ups.js";
import type { Sequence } from "./schedule.js";

export interface Sampled<T> {
  readonly prompt: T;
  /** The tokens that this call drew, without the end-of-turn token that stopped the response. */
  readonly tokens: readonly number[];
  readonly finish: "stop" | "length";
}

export interface DecodingOptions<T, R> {
  readonly maxNewTokens: number;
  readonly endTokens: ReadonlySet<number>;
  /** The logits are freed afterwards. */
  readonly draw: (prompt: T, logits: Float32Array) => number | Promise<number>;
  /** Says that equal logits give equal draws, so that identical prompts never part. */
  readonly isGreedy?: boolean;
  /** What to read once a response has ended. It is called after the response has been yielded. */
  readonly followUps?: (prompt: T) => readonly R[];
}

/** The identical prompts that have drawn the same tokens so far. */
export interface Row<T> {
  prompts: readonly T[];
  readonly edits?: readonly Edit[];
  readonly drawn: number[];
  /** The residual stream from the prompt's last token on, if the batch reads it: [layers, hidden] for each token. */
  readonly stream: Float32Array[];
}

/** The rows that some identical prompts may come to take. */
export const rowsFor = (prompts: readonly unknown[], isGreedy = false): number =>
  isGreedy ? 1 : prompts.length;

type Results<T, R> = AsyncGenerator<Sampled<T> | Reading<R>>;

export class Decoding<T extends Sequence, R extends Sequence> {
  private readonly followUps: FollowUps<R>;

  constructor(
    private readonly batch: Batch<Row<T>>,
    private readonly options: DecodingOptions<T, R>,
  ) {
    this.followUps = new FollowUps(batch.runtime, batch.shared);
  }

  /** Samples until the batch has room for some identical prompts, even if they all part. */
  async *makeRoom(prompts: readonly T[]): Results<T, R> {
    const { batch, options } = this;
    const needed = () =>
      sum([{ prompts }, ...batch.rows].map((row) => rowsFor(row.prompts, options.isGreedy)));
    while (needed() > batch.maxRows) yield* this.step();
  }

  /** Starts identical prompts from their prefill, whose keys `path` holds. */
  async *add(prompts: readonly T[], { means, logits }: Reading<unknown>, path: KeyCache): Results<T, R> {
    const { tokens, promptLength, edits } = prompts[0]!;
    const count = this.batch.reads ? tokens.length - promptLength + 1 : 0;
    const stream = range(count).map((at) =>
      this.batch.streams.copyOf(means[0]!, this.batch.runtime.layerCount, count, at),
    );
    const row = { prompts, edits, drawn: [], stream };
    this.batch.add(row, path, tokens.length);
    yield* this.extend(row, logits!);
  }

  /** Samples until every response has ended. */
  async *finish(): Results<T, R> {
    while (this.batch.rows.length > 0) yield* this.step();
    yield* this.followUps.finish();
  }

  private async *step(): Results<T, R> {
    const { rows } = this.batch;
    const outputs = await this.batch.step(rows.map(({ drawn }) => drawn.at(-1)!));
    for (const [index, row] of rows.entries()) {
      const { logits, stream } = outputs[index]!;
      if (stream) row.stream.push(stream);
      yield* this.isAtLimit(row) ? this.leave(row) : this.extend(row, logits);
    }
    freeNow(...outputs.map(({ logits }) => logits));
  }

  /** Draws each of a row's prompts a token, and gives those that differ rows of their own. */
  private async *extend(row: Row<T>, logits: Float32Array): Results<T, R> {
    const { draw, endTokens } = this.options;
    const draws = new Map<T, number>();
    for (const prompt of row.prompts) draws.set(prompt, await draw(prompt, logits));
    const parts = [...groupBy(row.prompts, (prompt) => draws.get(prompt)!)].map(([token, prompts], index) => {
      if (index === 0) return { token, part: Object.assign(row, { prompts }) };
      const part = {
        ...row,
        prompts,
        drawn: [...row.drawn],
        stream: row.stream.map((each) => this.batch.streams.copyOf(each)),
      };
      this.batch.fork(row, part);
      return { token, part };
    });
    for (const { token, part } of parts) {
      const stops = endTokens.has(token);
      if (!stops) part.drawn.push(token);
      if (!stops && !this.isAtLimit(part)) continue;
      for (const prompt of part.prompts)
        yield { prompt, tokens: part.drawn, finish: stops ? "stop" : "length" };
      // A row that is cut off and read stays for one more step, in which its last token runs.
      if (stops || !this.batch.reads) yield* this.leave(part);
    }
  }

  private isAtLimit({ prompts: [prompt], drawn }: Row<T>): boolean {
    return prompt!.tokens.length - prompt!.promptLength + drawn.length >= this.options.maxNewTokens;
  }

  /** Reads what follows from a row's responses, and frees its place. */
  private async *leave(row: Row<T>): Results<T, R> {
    const { batch, options } = this;
    const { prompts, drawn, edits, stream } = row;
    if (options.followUps) {
      const tokens = joinRuns([prompts[0]!.tokens, drawn]).subarray(0, batch.lengthOf(row));
      const computed = { tokens, edits, stream, ownKeys: () => batch.keysOf(row) };
      yield* this.followUps.add(prompts.flatMap(options.followUps), computed);
    }
    batch.streams.giveBack(stream);
    batch.remove(row);
  }
}
