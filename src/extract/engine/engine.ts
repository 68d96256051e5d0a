import { sharedLength } from "../../base/collections.js";
import type { EditedRun } from "../../checkpoint/run/edits.js";
import { KeyCache, type Prefix } from "../../checkpoint/run/key-cache.js";
import type { Runtime } from "../../checkpoint/run/runtime.js";
import { rowsOf, withRows } from "../../math/linear-algebra.js";
import { Pooling } from "./pooling.js";
import { type Branch, uneditedLength } from "./prefix-tree.js";
import { longestOf, type Segment, type Sequence, schedule, scoredSpans, sharesTokens } from "./schedule.js";
import { Scoring } from "./scoring.js";

export interface Reading<T> {
  readonly sequence: T;
  /** For each span, its mean at every tapped layer: [layers, hidden]. With `eachToken`, [layers, tokens, hidden]. */
  readonly means: readonly Float32Array[];
  /** The logits of the token that would come next. */
  readonly logits?: Float32Array;
  /** The log-probability of each of the sequence's `scored` tokens. */
  readonly logProbs?: Float32Array;
}

export const outputsOf = ({ means, logits, logProbs }: Reading<unknown>): Float32Array[] => [
  ...means,
  ...[logits, logProbs].filter((output) => output !== undefined),
];

/** A step may see this many tokens of its past through its mask before the shared prefix grows, which costs a copy. */
const UNSHARED_SLACK = 64;

/** Runs prefix trees through a runtime. It holds the keys of one path from the root, so memory follows the longest sequence. */
export class Engine {
  /** The keys of the sequence that `walk` last yielded. */
  path: KeyCache;
  /** The unedited tokens whose keys `path` holds between walks, so that the next walk need not run a long prefix again. */
  private pathTokens: Int32Array = new Int32Array();
  /** The start of `path` that the last step's tokens all saw. */
  private shared: Prefix;
  /** In an engine that runs behind another's prefix, that prefix's length. `path` begins there. */
  private base?: number;

  constructor(
    readonly runtime: Runtime,
    private readonly chunk = runtime.chunk,
  ) {
    this.path = new KeyCache(runtime.keyShape, 1, 0);
    this.shared = { keys: this.path, length: 0 };
  }

  /**
   * Walks a tree whose first tokens have run already: those of `shared`, and then those whose keys `own` holds. Its
   * first branch forks from them, and must be the deepest to do so.
   */
  static async *walkBehind<T extends Sequence>(
    runtime: Runtime,
    shared: Prefix,
    own: KeyCache,
    tree: readonly Branch<T>[],
  ): AsyncGenerator<Reading<T>> {
    if (tree.length === 0) return;
    const engine = new Engine(runtime);
    const [longest, fork] = [longestOf(tree.map(({ sequence }) => sequence)), tree[0]!.shared];
    const base = tree.reduce((least, branch) => Math.min(least, branch.shared), shared.length);
    // A runtime lays a prefix out once for as long as it is the same object.
    engine.shared = base === shared.length ? shared : { keys: shared.keys, length: base };
    engine.base = base;
    engine.path = new KeyCache(runtime.keyShape, 1, longest - base);
    engine.path.write({}, shared.keys, { start: base }, Math.min(fork, shared.length) - base);
    if (fork > shared.length)
      engine.path.write({ start: shared.length - base }, own, {}, fork - shared.length);
    yield* engine.run(tree, longest);
  }

  /** Yields each branch, in order, as soon as its last token has run. */
  async *walk<T extends Sequence>(
    tree: readonly Branch<T>[],
    onTokens?: (count: number) => void,
  ): AsyncGenerator<Reading<T>> {
    if (tree.length === 0) return;
    const longest = longestOf(tree.map(({ sequence }) => sequence));
    const branches = tree.with(0, { ...tree[0]!, shared: this.startFor(tree, longest) });
    onTokens?.(branches[0]!.shared);
    yield* this.run(branches, longest, onTokens);
    const last = branches.at(-1)!.sequence;
    this.pathTokens = last.tokens.subarray(0, uneditedLength(last));
  }

  private async *run<T extends Sequence>(
    branches: readonly Branch<T>[],
    longest: number,
    onTokens?: (count: number) => void,
  ): AsyncGenerator<Reading<T>> {
    const { base = 0 } = this;
    const pending = new Map<number, Float32Array[]>();
    const scored = new Map<number, Float32Array>();
    const { sharing, room = Infinity } = this.runtime;
    // A packed step lies behind the whole of its past, so near the context's end there is room for one branch only.
    const isCramped = sharing === "packed" && longest + this.chunk > room;

    for (const segments of schedule(branches, isCramped ? "branch" : sharing, this.chunk)) {
      const { step, ends } = this.stepFor(branches, segments);
      const pooling = new Pooling(branches, segments, step.tokens.length);
      const scoring = new Scoring(branches, segments);
      const result = await this.runtime.run({ ...step, pool: pooling.weights, scores: scoring.scores });
      if (result.logProbs) scoring.addTo(scored, result.logProbs);
      if (result.pooled) pooling.addTo(pending, result.pooled, this.runtime.layerCount);
      const logits = result.logits ? rowsOf(withRows(result.logits, step.logitsAt.length)) : [];

      for (const [index, { branch, start, end }] of segments.entries()) {
        this.path.write(
          { start: start - base },
          result.keys,
          { start: ends[index]! - (end - start) },
          end - start,
        );
        onTokens?.(end - start);
        const { sequence } = branches[branch]!;
        if (end < sequence.tokens.length) continue;
        const [means = [], logProbs] = [pending.get(branch), scored.get(branch)];
        pending.delete(branch);
        scored.delete(branch);
        const row = sequence.wantsLogits ? step.logitsAt.indexOf(ends[index]! - 1) : -1;
        yield { sequence, means, logits: logits[row], logProbs };
      }
    }
  }

  /** Makes room for a tree, and returns how much of its first branch the last walk left ready. */
  private startFor(tree: readonly Branch<Sequence>[], longest: number): number {
    const { keyShape, sharing } = this.runtime;
    const first = tree[0]!.sequence;
    let ready = sharesTokens(sharing)
      ? Math.min(sharedLength(first.tokens, this.pathTokens), uneditedLength(first))
      : 0;
    for (const { sequence } of tree) {
      // Tokens that are read, or whose logits are, must run again.
      const read = [...sequence.spans, ...scoredSpans(sequence)];
      ready = Math.min(ready, sequence.tokens.length - 1, ...read.map(({ start }) => start));
    }
    if (longest > this.path.capacity) {
      const larger = new KeyCache(keyShape, 1, longest);
      larger.write({}, this.path, {}, ready);
      this.path = larger;
      this.shared = { keys: larger, length: 0 };
    }
    this.pathTokens = new Int32Array();
    return ready;
  }

  /** A step's tokens on their past, and how many of them there are up to the end of each segment. */
  private stepFor(branches: readonly Branch<Sequence>[], segments: readonly Segment[]) {
    const [tokens, positions, ends]: [number[], number[], number[]] = [[], [], []];
    const logitsAt = new Set<number>();
    const edited: EditedRun[] = [];
    let seenByAll = segments[0]!.start;
    for (const { branch, start, end } of segments) {
      const { sequence } = branches[branch]!;
      seenByAll = Math.min(seenByAll, start);
      if (sequence.edits) edited.push({ edits: sequence.edits, start, end, offset: tokens.length });
      for (let position = start; position < end; position++) {
        tokens.push(sequence.tokens[position]!);
        positions.push(position);
      }
      ends.push(tokens.length);
      if (sequence.wantsLogits && end === sequence.tokens.length) logitsAt.add(tokens.length - 1);
    }
    const slack = seenByAll - this.shared.length;
    if (this.base === undefined && (slack < 0 || slack > UNSHARED_SLACK))
      this.shared = { keys: this.path, length: seenByAll };

    const { base = 0 } = this;
    const step = {
      rows: 1,
      tokens: Int32Array.from(tokens),
      positions: Int32Array.from(positions),
      shared: this.shared,
      own: this.path.slice(this.shared.length - base, segments[0]!.start - base),
      logitsAt: [...logitsAt],
      edited,
    };
    return { step, ends };
  }
}
