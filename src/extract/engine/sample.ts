import { bytesPerToken } from "../../checkpoint/run/key-cache.js";
import { Batch } from "./batch.js";
import type { Engine } from "./engine.js";
import { samplingGroups } from "./sampling-groups.js";
import { branchesOf, longestOf, type Sequence, takesBranches } from "./schedule.js";

export interface Sampled<T> {
  readonly prompt: T;
  /** The new ones, without the token that ended them. */
  readonly tokens: readonly number[];
  readonly finish: "stop" | "length";
}

export interface SampleOptions<T> {
  readonly maxNewTokens: number;
  readonly endTokens: ReadonlySet<number>;
  readonly draw: (prompt: T, logits: Float32Array) => number | Promise<number>;
  readonly maxRows?: number;
  /** The most memory that a batch's keys may take. */
  readonly batchBytes?: number;
}

/** Products reach their full speed at about this many rows. */
const MAX_ROWS = 128;

/** A graph that takes a whole past for every row holds it about this many times over. */
const PAST_COPIES = 4;

/**
 * Continues every prompt, and yields each as it ends. A row that ends makes way for the next prompt.
 * Prompts must want logits, and any tokens past their `promptLength` count as drawn already.
 */
export async function* sample<T extends Sequence>(
  engine: Engine,
  prompts: readonly T[],
  { maxNewTokens, endTokens, draw, maxRows = MAX_ROWS, batchBytes = Infinity }: SampleOptions<T>,
): AsyncGenerator<Sampled<T>> {
  type Row = { readonly prompt: T; readonly tokens: number[] };
  const { runtime } = engine;
  const branches = branchesOf(prompts, runtime.sharing);
  const prefilled = engine.walk(branches);

  /** Draws a row's next token, and returns the row if that ended it. */
  async function extend({ prompt, tokens }: Row, logits: Float32Array): Promise<Sampled<T> | undefined> {
    const token = await draw(prompt, logits);
    if (endTokens.has(token)) return { prompt, tokens, finish: "stop" };
    tokens.push(token);
    const drawn = prompt.tokens.length - prompt.promptLength + tokens.length;
    return drawn < maxNewTokens ? undefined : { prompt, tokens, finish: "length" };
  }

  let first = 0;
  for (const { size, prefix } of samplingGroups(branches, maxRows)) {
    const members = branches.slice(first, first + size);
    first += size;
    const longest = longestOf(members.map(({ sequence }) => sequence)) + maxNewTokens;
    const rowTokens = takesBranches(runtime.sharing) ? longest - prefix : PAST_COPIES * longest;
    const fitting = Math.floor(batchBytes / (rowTokens * bytesPerToken(runtime.keyShape)));
    const most = runtime.batches ? Math.max(1, Math.min(maxRows, fitting)) : 1;
    // Even batches, as responses that all reach the limit would leave a last, small one to run alone.
    const rows = Math.ceil(size / Math.ceil(size / most));

    let batch: Batch<Row> | undefined;
    for (let waiting = size; waiting > 0 || batch?.rows.length; ) {
      if (waiting > 0 && !batch?.isFull) {
        waiting--;
        const { sequence: prompt, logits } = (await prefilled.next()).value;
        batch ??= new Batch(runtime, { keys: engine.path, length: prefix }, rows, longest);
        const row = { prompt, tokens: [] };
        const ended = await extend(row, logits);
        if (ended) yield ended;
        else batch.add(row, engine.path, prompt.tokens.length);
        continue;
      }
      const live = batch!.rows;
      const logits = await batch!.step(live.map(({ tokens }) => tokens.at(-1)!));
      for (const [index, row] of live.entries()) {
        const ended = await extend(row, logits[index]!);
        if (!ended) continue;
        batch!.remove(row);
        yield ended;
      }
    }
  }
  await prefilled.next();
}
