// Runs the sequences that follow from a sampled response, such as its text tokenised again, on what sampling computed.
// Only their tokens past the place where they part from the sampled ones run, and for most responses there are none.
import { groupBy, sharedLength } from "../../base/collections.js";
import type { Edit } from "../../checkpoint/run/edits.js";
import { KeyCache, type Prefix } from "../../checkpoint/run/key-cache.js";
import type { Runtime } from "../../checkpoint/run/runtime.js";
import { Engine, type Reading } from "./engine.js";
import { addVector } from "./pooling.js";
import { uneditedLength } from "./prefix-tree.js";
import { branchesOf, type ReadSpan, type Sequence, scoredSpans, sharesTokens } from "./schedule.js";

/** What sampling computed for a response that has ended. */
export interface Computed {
  /** The prompt's and the response's tokens that have run. */
  readonly tokens: Int32Array;
  readonly edits?: readonly Edit[];
  /** The residual stream of the last of those tokens, each [layers, hidden]. */
  readonly stream: readonly Float32Array[];
  /** A copy of their keys past the shared prefix. */
  ownKeys(): KeyCache;
}

/** The tokens of a follow-up that must still run, with the parts of its spans that lie in them. */
interface Remainder<T> extends Sequence {
  readonly whole: T;
  /** How many of its tokens sampling has computed. */
  readonly known: number;
  /** For each span of the whole, the known tokens' share of its reading. */
  readonly means: readonly Float32Array[];
}

/** A step of its own costs about as much as this many tokens in a full one. */
const STEP_IN_TOKENS = 40;

/** How many follow-ups may wait to run together. */
const MOST_WAITING = 128;

/** Adds vectors, [layers, tokens, hidden], to a span's reading. They lie at `start`, and stand for `count` tokens. */
function addToSpan(
  reading: Float32Array,
  span: ReadSpan,
  vectors: Float32Array,
  { start, count, layers }: { start: number; count: number; layers: number },
): void {
  const length = span.end - span.start;
  if (!span.eachToken) {
    addVector(reading, vectors, count / length);
    return;
  }
  const hidden = reading.length / layers / length;
  for (let layer = 0; layer < layers; layer++) {
    const source = vectors.subarray(layer * count * hidden, (layer + 1) * count * hidden);
    reading.set(source, (layer * length + start - span.start) * hidden);
  }
}

function remainderOf<T extends Sequence>(whole: T, computed: Computed, runtime: Runtime): Remainder<T> {
  const { tokens, stream } = computed;
  const first = tokens.length - stream.length;
  const known = Math.min(
    sharesTokens(runtime.sharing) ? sharedLength(whole.tokens, tokens) : 0,
    ...[whole, computed].map(uneditedLength),
    // Sampling keeps no logits, and no stream from before the prompt's last token.
    whole.tokens.length - Number(!!whole.wantsLogits),
    ...[...scoredSpans(whole), ...whole.spans.filter(({ start }) => start < first)].map(({ start }) => start),
  );
  const means = whole.spans.map((span) => {
    const reading = new Float32Array((stream[0]?.length ?? 0) * (span.eachToken ? span.end - span.start : 1));
    for (let start = span.start; start < Math.min(span.end, known); start++)
      addToSpan(reading, span, stream[start - first]!, { start, count: 1, layers: runtime.layerCount });
    return reading;
  });
  const spans = whole.spans.flatMap((span) =>
    span.end > known ? { ...span, start: Math.max(span.start, known) } : [],
  );
  return { ...whole, spans, whole, known, means };
}

/** The follow-ups of the responses that are sampled behind one prefix. */
export class FollowUps<T extends Sequence> {
  private waiting: Remainder<T>[] = [];

  constructor(
    private readonly runtime: Runtime,
    private readonly shared: Prefix,
  ) {}

  /** Yields one response's follow-ups, but for those that gain too little from its keys, and wait for `finish`. */
  async *add(sequences: readonly T[], computed: Computed): AsyncGenerator<Reading<T>> {
    const due: Remainder<T>[] = [];
    for (const sequence of sequences) {
      const remainder = remainderOf(sequence, computed, this.runtime);
      if (remainder.known === sequence.tokens.length) yield { sequence, means: remainder.means };
      else due.push(remainder);
    }
    if (due.some(({ known }) => known - this.shared.length > STEP_IN_TOKENS))
      yield* this.run(due, computed.ownKeys());
    else if (this.waiting.push(...due) >= MOST_WAITING) yield* this.finish();
  }

  /** Runs the waiting follow-ups as one tree behind the prefix, whose keys must still be there. */
  async *finish(): AsyncGenerator<Reading<T>> {
    yield* this.run(this.waiting.splice(0), new KeyCache(this.runtime.keyShape, 1, 0));
  }

  private async *run(remainders: readonly Remainder<T>[], own: KeyCache): AsyncGenerator<Reading<T>> {
    const { runtime, shared } = this;
    // A branch overwrites the keys past its fork, so the deepest forks come first.
    const tree = [...groupBy(remainders, ({ known }) => Math.min(known, shared.length + own.capacity))]
      .sort(([a], [b]) => b - a)
      .flatMap(([fork, group]) =>
        branchesOf(group, runtime.sharing).map((branch) => ({
          ...branch,
          shared: Math.max(fork, branch.shared),
        })),
      );
    for await (const { sequence, means: read, ...outputs } of Engine.walkBehind(runtime, shared, own, tree)) {
      const { whole, known } = sequence;
      let part = 0;
      const means = whole.spans.map((span, index) => {
        const reading = sequence.means[index]!;
        if (span.end <= known) return reading;
        if (span.start >= known) return read[part++]!;
        const place = { start: known, count: span.end - known, layers: runtime.layerCount };
        addToSpan(reading, span, read[part++]!, place);
        return reading;
      });
      yield { ...outputs, sequence: whole, means };
    }
  }
}
