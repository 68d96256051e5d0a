import { groupBy } from "../../base/collections.js";
import type { StepResult } from "../../checkpoint/run/runtime.js";
import type { Branch, Segment, Sequence, Span } from "./schedule.js";

/** What has been read of a branch so far, by span. */
export interface Sums {
  readonly means: Float32Array[];
  readonly scores: Float32Array[];
}

/** The part of a branch's span that a step computes. */
interface Overlap extends Span {
  readonly branch: number;
  /** The span's index in its sequence. */
  readonly span: number;
  /** Where `start` lies among the step's tokens. */
  readonly offset: number;
}

/** Every span that a step's tokens belong to, in their own branch and in the later ones that share them. */
function* overlaps(branches: readonly Branch<Sequence>[], step: readonly Segment[]): Generator<Overlap> {
  let offset = 0;
  for (const segment of step) {
    let limit = segment.end;
    for (let branch = segment.branch; limit > segment.start; branch++) {
      for (const [span, whole] of branches[branch]!.sequence.spans.entries()) {
        const [start, end] = [
          Math.max(whole.start, segment.readFrom ?? segment.start),
          Math.min(whole.end, limit),
        ];
        if (start < end) yield { branch, span, start, end, offset: offset + start - segment.start };
      }
      limit = Math.min(limit, branches[branch + 1]?.shared ?? 0);
    }
    offset += segment.end - segment.start;
  }
}

/** mean [layers, hidden] += weight × pooled [layers, vector, hidden] */
function addVector(
  mean: Float32Array,
  pooled: Float32Array,
  vector: number,
  layers: number,
  weight: number,
): void {
  const hidden = mean.length / layers;
  for (let layer = 0; layer < layers; layer++) {
    const from = (layer * pooled.length) / layers + vector * hidden;
    for (let index = 0; index < hidden; index++)
      mean[layer * hidden + index]! += weight * pooled[from + index]!;
  }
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

  addTo(pending: Map<number, Sums>, { pooled, scores }: StepResult, layers: number): void {
    for (const [vector, parts] of this.vectors.entries()) {
      for (const { branch, span, start, end, offset } of parts) {
        const sums = pending.get(branch) ?? { means: [], scores: [] };
        pending.set(branch, sums);
        const whole = this.branches[branch]!.sequence.spans[span]!;
        const length = whole.end - whole.start;
        if (pooled) {
          sums.means[span] ??= new Float32Array(pooled.length / this.vectors.length);
          addVector(sums.means[span], pooled, vector, layers, 1 / length);
        }
        if (scores) {
          sums.scores[span] ??= new Float32Array(length);
          sums.scores[span].set(scores.subarray(offset, offset + end - start), start - whole.start);
        }
      }
    }
  }
}
