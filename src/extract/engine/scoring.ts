// Which log-probabilities the graph takes in one step, and whose they are.
import { groupBy } from "../../base/collections.js";
import type { Score } from "../../checkpoint/run/runtime.js";
import { type Overlap, overlaps } from "./pooling.js";
import type { Branch } from "./prefix-tree.js";
import { type Segment, type Sequence, scoredSpans } from "./schedule.js";

export class Scoring {
  /** Branches that score the same token in the same place share one entry. */
  readonly scores: readonly Score[];
  private readonly owners: readonly Overlap[][];

  constructor(
    private readonly branches: readonly Branch<Sequence>[],
    segments: readonly Segment[],
  ) {
    const tokenOf = (part: Overlap) => branches[part.branch]!.sequence.scored![this.placeOf(part)]!;
    const parts = overlaps(branches, segments, scoredSpans);
    this.owners = [...groupBy(parts, (part) => `${part.offset} ${tokenOf(part)}`).values()];
    this.scores = this.owners.map(([part]) => ({ at: part!.offset, token: tokenOf(part!) }));
  }

  /** Adds a step's log-probabilities to those that each branch has so far. */
  addTo(pending: Map<number, Float32Array>, logProbs: Float32Array): void {
    for (const [index, parts] of this.owners.entries()) {
      for (const part of parts) {
        const { length } = this.branches[part.branch]!.sequence.scored!;
        if (!pending.has(part.branch)) pending.set(part.branch, new Float32Array(length));
        pending.get(part.branch)![this.placeOf(part)] = logProbs[index]!;
      }
    }
  }

  /** Which of its branch's scored tokens a token predicts. */
  private placeOf({ branch, start }: Overlap): number {
    const { tokens, scored } = this.branches[branch]!.sequence;
    return start - tokens.length + scored!.length;
  }
}
