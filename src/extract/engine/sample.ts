// Continuous batching: prompts are prefilled along their prefix tree, and then decoded a token a step in batches.
import { sum } from "../../base/collections.js";
import { bytesPerToken } from "../../checkpoint/run/key-cache.js";
import { Batch } from "./batch.js";
import type { Engine } from "./engine.js";
import type { Branch } from "./prefix-tree.js";
import { branchesOf, longestOf, type Sequence, takesBranches } from "./schedule.js";

/** Consecutive branches that are sampled together, behind the prefix that they all have. */
interface Group {
  readonly size: number;
  readonly prefix: number;
}

/** Reading the weights for one step costs about as much as reading this many tokens' keys. */
const WEIGHTS_IN_TOKENS = 8192;

/**
 * Splits the tree where that saves work. One group fills its batches best, but its rows each carry their own copy
 * of whatever they do not all share, such as the system prompts of several conditions.
 */
export function samplingGroups(branches: readonly Branch<Sequence>[], batch: number): Group[] {
  function best(from: number, to: number): { groups: Group[]; cost: number } {
    const members = branches.slice(from, to);
    const lengths = members.map(({ sequence }) => sequence.tokens.length);
    const prefix = members.slice(1).reduce((least, { shared }) => Math.min(least, shared), lengths[0]!);
    const unshared = sum(lengths) - prefix * members.length;
    const cost = Math.ceil(members.length / batch) * (WEIGHTS_IN_TOKENS + prefix) + unshared;
    const whole = { groups: [{ size: members.length, prefix }], cost };
    if (unshared === 0) return whole;

    const forks = members.flatMap(({ shared }, index) =>
      index === 0 || shared === prefix ? [from + index] : [],
    );
    const parts = forks.map((start, index) => best(start, forks[index + 1] ?? to));
    const split = {
      groups: parts.flatMap(({ groups }) => groups),
      cost: sum(parts.map((part) => part.cost)),
    };
    return split.cost < whole.cost ? split : whole;
  }
  return branches.length === 0 ? [] : best(0, branches.length).groups;
}

interface Sampled<T> {
  readonly prompt: T;
  /** The tokens that this call drew, without the end-of-turn token that stopped the response. */
  readonly tokens: readonly number[];
  readonly finish: "stop" | "length";
}

interface SampleOptions<T> {
  readonly maxNewTokens: number;
  readonly endTokens: ReadonlySet<number>;
  readonly draw: (prompt: T, logits: Float32Array) => number | Promise<number>;
  readonly maxRows?: number;
  /** The most memory that a batch's keys may take. */
  readonly batchBytes?: number;
}

/** Matrix products reach their full speed at about this many rows. */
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
  type Continuation = Pick<T, "edits"> & { readonly prompt: T; readonly tokens: number[] };
  const { runtime } = engine;
  const branches = branchesOf(prompts, runtime.sharing);
  const prefilled = engine.walk(branches);

  /** Draws a row's next token, and returns the row if that ended it. */
  async function extend(
    { prompt, tokens }: Continuation,
    logits: Float32Array,
  ): Promise<Sampled<T> | undefined> {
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
    // The batches are of even size, as responses that all reach the limit would leave a last, small one to run alone.
    const rows = Math.ceil(size / Math.ceil(size / most));

    let batch: Batch<Continuation> | undefined;
    for (let waiting = size; waiting > 0 || batch?.rows.length; ) {
      if (waiting > 0 && !batch?.isFull) {
        waiting--;
        const { sequence: prompt, logits } = (await prefilled.next()).value;
        batch ??= new Batch(runtime, { keys: engine.path, length: prefix }, rows, longest);
        const row = { prompt, tokens: [], edits: prompt.edits };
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
