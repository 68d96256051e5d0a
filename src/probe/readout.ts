// How a probe of any kind scores: on one layer or several, and on one vector or on every token.
import { groupBy, range } from "../base/collections.js";
import type { Slab } from "../base/slab.js";
import { type Dense, dot, rowOf, rowsOf, stack, zeros } from "../math/linear-algebra.js";
import type { TokenRow } from "../store/tokens.js";
import { hiddenOf, type Linear, layersRead, scoreVector } from "./probe.js";
import { projections } from "./products.js";
import { aggregator, softmax } from "./tokens/aggregate.js";
import { TokenStream, tokenMoments } from "./tokens/token-stream.js";

/** How a transcript's tokens become one score: by attention if there is a `query`, and else by `aggregate`, or the mean. */
export interface TokenReadout extends Linear {
  readonly aggregate?: string | undefined;
  readonly query?: ArrayLike<number> | undefined;
}

/** Whether a probe's score cannot be had from the mean of a transcript's tokens. */
export const needsEachToken = ({ query, aggregate = "mean" }: TokenReadout): boolean =>
  !!query || aggregate !== "mean";

/** The part of a probe that scores. */
export interface Readout extends TokenReadout {
  readonly layer: number;
  /** For a probe over several layers: those whose vectors are joined end to end. `layer` is the last of them. */
  readonly layers?: readonly number[] | undefined;
}

/** The activations of some rows. */
export interface Features {
  /** One vector for each row. Where rows have tokens, it is their mean. They may be put in `slab`, and are then the caller's own. */
  readonly read: (layer: number, slab?: Slab) => Promise<readonly Float32Array[]>;
  /** Each row's tokens, at the position `tokens`. */
  readonly tokens?: readonly TokenRow[] | undefined;
}

export const tokenFeatures = (tokens: readonly TokenRow[]): Features => ({
  tokens,
  read: async (layer) => rowsOf((await tokenMoments(new TokenStream(tokens), layer)).means),
});

function joinedTokens({ length, width, read }: TokenRow, layers: readonly number[]): TokenRow {
  return {
    length,
    width: width * layers.length,
    async read(_, target) {
      const part = zeros(target.length / width / layers.length, width);
      for (const [index, layer] of layers.entries()) {
        await read(layer, part.values);
        for (let token = 0; token < part.rows; token++)
          target.set(rowOf(part, token), (token * layers.length + index) * width);
      }
    },
  };
}

/** The same rows with these layers joined end to end, whichever layer is then asked for. */
export function joinLayers({ read, tokens }: Features, layers: readonly number[]): Features {
  if (layers.length === 1) return { read, tokens };
  return {
    tokens: tokens?.map((row) => joinedTokens(row, layers)),
    async read() {
      let joined: Float32Array[] | undefined;
      for (const [index, layer] of layers.entries()) {
        const vectors = await read(layer);
        joined ??= vectors.map(({ length }) => new Float32Array(length * layers.length));
        for (const [row, vector] of vectors.entries()) joined[row]!.set(vector, index * vector.length);
      }
      return joined!;
    },
  };
}

/** For each row, the vector that a probe's direction applies to. */
export const vectorsFor = (features: Features, probe: Pick<Readout, "layer" | "layers">, slab?: Slab) =>
  joinLayers(features, layersRead(probe)).read(probe.layer, slab);

/** The directions of some probes, followed by their queries if they attend. They must all do so, or none. */
const headsOf = (probes: readonly TokenReadout[]): Dense =>
  stack([
    ...probes.map(({ direction }) => direction),
    ...probes.flatMap(({ query }) => (query ? [query] : [])),
  ]);

/** Makes the function that gives one transcript's score, from its tokens' products with the direction and the query. */
function poolerOf({ aggregate, query, bias }: TokenReadout) {
  const pool = aggregator(aggregate);
  return (scores: Float32Array, logits: Float32Array) =>
    bias + (query ? dot(softmax(logits), scores) : pool(scores));
}

/** Each probe's score for each transcript of a stream, from one pass over it. */
export async function scoreStream(
  stream: TokenStream,
  layer: number,
  probes: readonly TokenReadout[],
): Promise<Float64Array[]> {
  const [heads, poolers] = [headsOf(probes), probes.map(poolerOf)];
  const pooled = probes.map(() => new Float64Array(stream.rows.length));
  for await (const { segments, tokens } of stream.pass(layer)) {
    const products = await projections({ a: heads, b: tokens });
    for (const [index, pool] of poolers.entries()) {
      const [scores, logits] = [rowOf(products, index), rowOf(products, probes.length + index)];
      for (const { row, start, end } of segments)
        pooled[index]![row] = pool(scores.subarray(start, end), logits.subarray(start, end));
    }
  }
  return pooled;
}

/** Each probe's score for each row. Probes that read the same layers share one reading of them. */
export async function scoreRows(features: Features, probes: readonly Readout[]): Promise<Float64Array[]> {
  const scores: Float64Array[] = [];
  const kindOf = (index: number) => [!probes[index]!.query, ...layersRead(probes[index]!)].join();
  for (const indices of groupBy(range(probes.length), kindOf).values()) {
    const own = indices.map((index) => probes[index]!);
    const [{ layer }, { read, tokens }] = [own[0]!, joinLayers(features, layersRead(own[0]!))];
    const vectors = tokens ? [] : await read(layer);
    const scored = tokens
      ? await scoreStream(new TokenStream(tokens), layer, own)
      : own.map(({ direction, bias }) => {
          const probe = { direction: Float64Array.from(direction), bias };
          return Float64Array.from(vectors, (vector) => scoreVector(probe, vector));
        });
    for (const [place, index] of indices.entries()) scores[index] = scored[place]!;
  }
  return scores;
}

/** One transcript's tokens, as a probe reads them. */
export interface TokenReading {
  readonly score: number;
  readonly scores: Float32Array;
  /** For an attention probe, each token's product with the query. */
  readonly logits?: Float32Array;
}

/** Reads one transcript's tokens, given as [the probe's layers, tokens, hidden]. */
export function readTokens(probe: Readout, values: Float32Array): TokenReading {
  const { length: layers } = layersRead(probe);
  const hidden = hiddenOf(probe);
  const count = values.length / layers / hidden;
  const project = (head: ArrayLike<number>) => {
    const parts = rowsOf({ rows: layers, columns: hidden, values: Float32Array.from(head) });
    const vectors = { rows: layers * count, columns: hidden, values };
    return Float32Array.from(range(count), (token) =>
      parts.reduce((total, part, layer) => total + dot(part, rowOf(vectors, layer * count + token)), 0),
    );
  };
  const scores = project(probe.direction);
  const logits = probe.query ? project(probe.query) : scores;
  return {
    score: poolerOf(probe)(scores, logits),
    scores: scores.map((score) => score + probe.bias),
    ...(probe.query && { logits }),
  };
}
