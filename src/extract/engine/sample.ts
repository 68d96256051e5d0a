// Continuous batching: prompts are prefilled along their prefix tree, and then decoded a token a step in batches.
import { roundUp, sum } from "../../base/collections.js";
import { bytesPerToken } from "../../checkpoint/run/key-cache.js";
import { Batch } from "./batch.js";
import { Decoding, type DecodingOptions, rowsFor, type Sampled } from "./decoding.js";
import type { Engine, Reading } from "./engine.js";
import { type Branch, identicalSets, subtree } from "./prefix-tree.js";
import { branchesOf, longestOf, type Sequence, sharesTokens, takesBranches } from "./schedule.js";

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
export function samplingGroups<T extends Sequence>(
  branches: readonly Branch<T>[],
  batch: number,
  rowsOf: (sequence: T) => number = () => 1,
): Group[] {
  function best(from: number, to: number): { groups: Group[]; cost: number } {
    const members = branches.slice(from, to);
    const sequences = members.map(({ sequence }) => sequence);
    const { length } = sequences[0]!.tokens;
    const prefix = members.slice(1).reduce((least, { shared }) => Math.min(least, shared), length);
    const unshared = sum(sequences.map((each) => rowsOf(each) * (each.tokens.length - prefix)));
    const cost = Math.ceil(sum(sequences.map(rowsOf)) / batch) * (WEIGHTS_IN_TOKENS + prefix) + unshared;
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

interface SampleOptions<T, R> extends DecodingOptions<T, R> {
  readonly maxRows?: number;
  /** The most memory that a batch's keys and residual streams may take. */
  readonly batchBytes?: number;
  /** The size of one token's residual stream at all the tapped layers. */
  readonly streamBytes?: number;
  /** Sequences that are only read. They join the prompts' tree. */
  readonly reads?: readonly R[];
}

/** What identical prompts run once. */
class Prefill<T extends Sequence> implements Sequence {
  readonly tokens;
  readonly promptLength;
  readonly edits;
  readonly spans;
  readonly wantsLogits = true;

  constructor(
    readonly prompts: readonly T[],
    reads: boolean,
  ) {
    ({ tokens: this.tokens, promptLength: this.promptLength, edits: this.edits } = prompts[0]!);
    this.spans = reads ? [{ start: this.promptLength - 1, end: this.tokens.length, eachToken: true }] : [];
  }
}

/** Matrix products reach their full speed at about this many rows. */
const MAX_ROWS = 128;

/** A graph that takes a whole past for every row holds it about this many times over. */
const PAST_COPIES = 4;

/**
 * Continues every prompt, and yields each as it ends, among the readings of `reads` and `followUps`. A row that ends
 * makes way for the next prompt. Any tokens past a prompt's `promptLength` count as drawn already.
 */
export async function* sample<T extends Sequence, R extends Sequence = never>(
  engine: Engine,
  prompts: readonly T[],
  options: SampleOptions<T, R>,
): AsyncGenerator<Sampled<T> | Reading<R>> {
  const { maxNewTokens, maxRows = MAX_ROWS, batchBytes = Infinity, reads = [], streamBytes = 0 } = options;
  const { runtime } = engine;
  const keepsStream = !!options.followUps && runtime.layerCount > 0 && sharesTokens(runtime.sharing);
  const prefills = identicalSets(prompts).map((set) => new Prefill(set, keepsStream));
  const tree = branchesOf([...prefills, ...reads], runtime.sharing);
  const walk = engine.walk(tree);

  /** Walks the tree up to its next prefill, and yields what is read on the way. */
  async function* nextPrefill(): AsyncGenerator<Reading<R>, Reading<unknown> | undefined> {
    for (let next = await walk.next(); !next.done; next = await walk.next()) {
      if (next.value.sequence instanceof Prefill) return next.value;
      yield next.value as Reading<R>;
    }
    return undefined;
  }

  const rowsOf = ({ prompts }: Prefill<T>) => rowsFor(prompts, options.isGreedy);

  /** How many rows a group's batch has. */
  function batchRows(members: readonly Prefill<T>[], prefix: number, longest: number): number {
    const keys = takesBranches(runtime.sharing) ? longest - prefix : PAST_COPIES * longest;
    const rowBytes = keys * bytesPerToken(runtime.keyShape) + (keepsStream ? maxNewTokens * streamBytes : 0);
    const most = runtime.batches ? Math.max(1, Math.min(maxRows, Math.floor(batchBytes / rowBytes))) : 1;
    const total = sum(members.map(rowsOf));
    const widest = members.reduce((largest, each) => Math.max(largest, rowsOf(each)), 1);
    // The batches are of even size, as responses that all reach the limit would leave a last, small one to run alone.
    return Math.min(most, total, roundUp(total / Math.ceil(total / most), widest));
  }

  const branches = subtree(tree, (each) => each instanceof Prefill) as Branch<Prefill<T>>[];
  let first = 0;
  for (const { size, prefix } of samplingGroups(branches, maxRows, rowsOf)) {
    const members = branches.slice(first, first + size).map(({ sequence }) => sequence);
    first += size;
    const longest = longestOf(members) + maxNewTokens;
    const rows = batchRows(members, prefix, longest);
    let decoding: Decoding<T, R> | undefined;
    for (const member of members) {
      const most = options.isGreedy ? member.prompts.length : rows;
      let prefill: Reading<unknown> | undefined;
      for (let start = 0; start < member.prompts.length; start += most) {
        const together = member.prompts.slice(start, start + most);
        if (decoding) yield* decoding.makeRoom(together);
        prefill ??= yield* nextPrefill();
        const shared = { keys: engine.path, length: prefix };
        decoding ??= new Decoding(new Batch(runtime, shared, rows, longest, keepsStream), options);
        yield* decoding.add(together, prefill!, engine.path);
      }
    }
    yield* decoding!.finish();
  }
  yield* nextPrefill();
}
