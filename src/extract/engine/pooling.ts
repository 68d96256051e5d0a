import { groupBy } from "../../base/collections.js";
import type { Branch } from "./prefix-tree.js";
import { type ReadSpan, type Segment, type Sequence, type Span, vectorsIn } from "./schedule.js";

/** The part of a branch's span that a step computes. */
export interface Overlap extends Span {
  readonly branch: number;
  /** The span's index in its sequence. */
  readonly span: number;
  /** Where `start` lies among the step's tokens. */
  readonly offset: number;
}

/**
 * Every span that a step's tokens belong to, in their own branch and in the later ones that share them. A span whose
 * tokens are kept apart comes a token at a time.
 */
export function* overlaps(
  branches: readonly Branch<Sequence>[],
  step: readonly Segment[],
  spansOf = ({ spans }: Sequence): readonly ReadSpan[] => spans,
): Generator<Overlap> {
  let offset = 0;
  for (const segment of step) {
    let limit = segment.end;
    for (let branch = segment.branch; limit > segment.start; branch++) {
      for (const [span, whole] of spansOf(branches[branch]!.sequence).entries()) {
        const [start, end] = [
          Math.max(whole.start, segment.readFrom ?? segment.start),
          Math.min(whole.end, limit),
        ];
        const size = whole.eachToken ? 1 : end - start;
        for (let from = start; from < end; from += size)
          yield { branch, span, start: from, end: from + size, offset: offset + from - segment.start };
      }
      limit = Math.min(limit, branches[branch + 1]?.shared ?? 0);
    }
    offset += segment.end - segment.start;
  }
}

/** target += weight × source */
export function addVector(target: Float32Array, source: Float32Array, weight: number): void {
  for (let index = 0; index < target.length; index++) target[index]! += weight * source[index]!;
}

/** Which sums of tokens the graph takes in one step, and whose spans they belong to. */
export class Pooling {
  /** [vectors, tokens] */
  readonly weights: Float32Array;
  /** Branches that share a span share its vector too, which keeps equal prompts' activations exactly equal. */
  private readonly vectors: readonly Overlap[][];

  constructor(
    private readonly branches: readonly Branch<Sequence>[],
    segments: readonly Segment[],
    tokens: number,
  ) {
    const place = ({ offset, start, end }: Overlap) => offset * (tokens + 1) + end - start;
    this.vectors = [...groupBy(overlaps(branches, segments), place).values()];
    this.weights = new Float32Array(Math.max(1, this.vectors.length) * tokens);
    for (const [vector, [part]] of this.vectors.entries()) {
      const from = vector * tokens + part!.offset;
      this.weights.fill(1, from, from + part!.end - part!.start);
    }
  }

  /** Adds a step's sums, [layers, vectors, hidden], to what has been read of each branch's spans so far. */
  addTo(pending: Map<number, Float32Array[]>, pooled: Float32Array, layers: number): void {
    const hidden = pooled.length / layers / this.vectors.length;
    const partOf = (values: Float32Array, place: number) =>
      values.subarray(place * hidden, (place + 1) * hidden);
    for (const [vector, parts] of this.vectors.entries()) {
      for (const { branch, span, start } of parts) {
        const read = pending.get(branch) ?? [];
        pending.set(branch, read);
        const whole = this.branches[branch]!.sequence.spans[span]!;
        const [count, place] = [vectorsIn([whole]), whole.eachToken ? start - whole.start : 0];
        read[span] ??= new Float32Array(layers * count * hidden);
        for (let layer = 0; layer < layers; layer++) {
          const source = partOf(pooled, layer * this.vectors.length + vector);
          addVector(partOf(read[span], layer * count + place), source, count / (whole.end - whole.start));
        }
      }
    }
  }
}
