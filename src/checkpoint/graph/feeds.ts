// The inputs of our own graph for one step: the shared prefix's keys, the bands of new tokens, and their masks.
// attention.ts explains how the graph uses them.
import { range, roundUp } from "../../base/collections.js";
import { floatTensor, intTensor, type Tensor } from "../../onnx/session.js";
import type { Feeder } from "../run/decoder.js";
import { KeyCache, type Prefix, Scratch } from "../run/key-cache.js";
import { MASKED, pathToRoot, type Step, type StepTree, stepTree } from "../run/runtime.js";

/** GPU kernels take four numbers at a time where the shapes allow. */
const ALIGNMENT = 4;

/** A query ends in the log-sum-exp of its other keys and then a one, which is repeated up to the alignment. */
export const EXTRA_CHANNELS = roundUp(2, ALIGNMENT);

/** How many slots the shared keys take: one for the stand-in key, one for each token, and padding. */
const slotsFor = (tokens: number): number => roundUp(1 + tokens, ALIGNMENT);

/**
 * A prefix as attention takes it: [heads, 1, slots, headSize], with extra channels on the keys. They are zero for real
 * keys. The first slot's picks the query's log-sum-exp, and the padding's picks `MASKED`; neither has a value.
 */
class SharedKeys {
  private prefix?: Prefix;
  private tensors: Tensor[] = [];
  private readonly scratch = new Scratch();

  of(prefix: Prefix): readonly Tensor[] {
    if (prefix !== this.prefix) {
      this.tensors = range(prefix.keys.shape.tensors).map((index) => this.layOut(prefix, index));
      this.prefix = prefix;
    }
    return this.tensors;
  }

  private layOut({ keys, length }: Prefix, index: number): Tensor {
    const { heads, headSize } = keys.shape;
    const isKey = index % 2 === 0;
    const [slots, size] = [slotsFor(length), isKey ? headSize + EXTRA_CHANNELS : headSize];
    const values = this.scratch.floats(index, heads * slots * size, heads * slotsFor(keys.capacity) * size);
    for (let head = 0; head < heads; head++) {
      const target = values.subarray(head * slots * size, (head + 1) * slots * size);
      target.fill(0, 0, size).set(keys.head(index, head, length), size);
      if (isKey) spread(target.subarray(size), length, headSize);
      target.fill(0, (1 + length) * size);
      if (isKey) markSpareSlots(target, length, headSize);
    }
    return floatTensor(values, [heads, 1, slots, size]);
  }
}

/** Moves rows of `size` numbers apart, in place, and zeroes the extra channels between them. */
function spread(values: Float32Array, rows: number, size: number): void {
  for (let row = rows - 1; row >= 0; row--) {
    const start = row * (size + EXTRA_CHANNELS);
    values.copyWithin(start, row * size, (row + 1) * size);
    for (let channel = 0; channel < EXTRA_CHANNELS; channel++) values[start + size + channel] = 0;
  }
}

/** Sets the extra channels of the slots that hold no real key. */
function markSpareSlots(keys: Float32Array, length: number, headSize: number): void {
  const size = headSize + EXTRA_CHANNELS;
  keys[headSize] = 1;
  for (let slot = 1 + length; slot < slotsFor(length); slot++) keys[slot * size + headSize + 1] = MASKED;
}

/** A step's tokens, cut into equal runs. The last token is repeated to fill them. */
interface Bands {
  /** [bands][width] */
  readonly tokens: readonly (readonly number[])[];
  /** [bands][near]: all of the step's tokens that a band can see, which are its first token's ancestors and its own. */
  readonly near: readonly (readonly number[])[];
}

/** The numbers of bands to try. They are even, to keep two threads busy. */
const BAND_COUNTS = [2, 4, 8, 16, 32];

/** Gathering a band's keys costs about as much as this many more tokens in it. */
const GATHER_COST = 8;

function cutIntoBands(tree: StepTree, count: number): Bands {
  const last = tree.parents.length - 1;
  const width = Math.ceil((last + 1) / count);
  const tokens = range(count).map((band) => range(width).map((at) => Math.min(last, band * width + at)));
  const seen = tokens.map((band) => [...pathToRoot(tree, band[0]!).slice(1).reverse(), ...band]);
  const longest = Math.max(...seen.map(({ length }) => length));
  // A row of a batch sees one new key, and padding would make that four.
  const near = seen.map((keys) =>
    range(longest > 1 ? roundUp(longest, ALIGNMENT) : 1).map((at) => keys[at] ?? last),
  );
  return { tokens, near };
}

/**
 * The cheapest bands for a step: narrow ones for many short branches, and wide ones for a long branch. A batch has a
 * band a row.
 */
function bandsOf(tree: StepTree, rows: number): Bands {
  if (rows > 1) return cutIntoBands(tree, rows);
  const cost = ({ tokens, near }: Bands) => near.length * near[0]!.length * (tokens[0]!.length + GATHER_COST);
  return BAND_COUNTS.map((count) => cutIntoBands(tree, count)).reduce((best, each) =>
    cost(each) < cost(best) ? each : best,
  );
}

/** An additive attention mask, [bands, width, columns], with each token's row as `fill` leaves it. */
function maskOf(
  { tokens }: Bands,
  columns: number,
  fill: (row: Float32Array, token: number, band: number) => void,
): Tensor {
  const width = tokens[0]!.length;
  const mask = new Float32Array(tokens.length * width * columns);
  for (const [slot, token] of tokens.flat().entries()) {
    fill(mask.subarray(slot * columns, (slot + 1) * columns), token, Math.floor(slot / width));
  }
  return floatTensor(mask, [tokens.length, width, columns]);
}

/** The mask over a row's own keys and then the near ones: each token sees its ancestors and itself, within `window`. */
function localMask({ positions, shared, own }: Step, tree: StepTree, bands: Bands, window: number): Tensor {
  const { parents, depths } = tree;
  return maskOf(bands, own.capacity + bands.near[0]!.length, (row, token, band) => {
    const first = bands.tokens[band]![0]!;
    const oldest = positions[token]! - window + 1;
    const ownColumn = (position: number) => Math.max(0, position - shared.length);
    row.fill(MASKED).fill(0, ownColumn(oldest), ownColumn(positions[token]! - depths[token]!));
    for (let seen = token; seen >= 0 && positions[seen]! >= oldest; seen = parents[seen]!) {
      row[own.capacity + (seen < first ? depths[seen]! : depths[first]! + seen - first)] = 0;
    }
  });
}

/** The mask over the shared keys, which hides the part of the prefix that has left the window. */
const sharedMask = ({ positions, shared }: Step, bands: Bands, window: number): Tensor =>
  maskOf(bands, slotsFor(shared.length), (row, token) =>
    row.fill(MASKED, 1, 1 + Math.max(0, positions[token]! - window + 1)),
  );

const indices = (rows: Bands["near"]): Tensor =>
  intTensor(Int32Array.from(rows.flat()), [rows.length, rows[0]!.length]);

/** `window` is the size of the sliding window, in a model that has one. */
export function llamaFeeder(firstKey: number, window?: number): Feeder {
  const sharedKeys = new SharedKeys();
  return (given) => {
    const { rows, tokens, positions, logitsAt } = given;
    // An empty past is fed as one key that the mask hides.
    const step = given.own.capacity > 0 ? given : { ...given, own: new KeyCache(given.own.shape, rows, 1) };
    const tree = stepTree(step);
    const bands = bandsOf(tree, rows);

    const feeds: Record<string, Tensor> = {
      tokens: intTensor(tokens, [rows, tokens.length / rows]),
      positions: intTensor(positions, [rows, tokens.length / rows]),
      logits_at: intTensor(Int32Array.from(logitsAt), [logitsAt.length]),
      bands: indices(bands.tokens),
      near: indices(bands.near),
      mask: localMask(step, tree, bands, Number.POSITIVE_INFINITY),
    };
    if (window) {
      feeds.window_mask = localMask(step, tree, bands, window);
      feeds.window_mask_shared = sharedMask(step, bands, window);
    }
    for (const [index, tensor] of sharedKeys.of(step.shared).entries()) {
      feeds[`shared.${firstKey + index}`] = tensor;
      feeds[`own.${firstKey + index}`] = step.own.tensor(index, rows);
    }
    return feeds;
  };
}
