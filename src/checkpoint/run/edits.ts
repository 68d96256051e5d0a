// Edits to the residual stream: what one is, the nodes that apply it in a graph, and their inputs for a step.
import { groupBy } from "../../base/collections.js";
import { addScaled, dot, norm, rowsOf, stack, withRows } from "../../math/linear-algebra.js";
import { DataType, type GraphBuilder, type Value } from "../../onnx/graph-builder.js";
import { floatTensor, intTensor, type Tensor } from "../../onnx/session.js";

/** A layer, and the token positions from `start` up to, but without, `end`. An infinite `end` takes in sampled tokens. */
export interface Site {
  readonly layer: number;
  readonly start: number;
  readonly end: number;
}

/** At its site, the residual loses `remove` and then gains `add` or its own row of `addEach`. Edits apply in order. */
export interface Edit extends Site {
  /** All of the residual, or its component along a unit vector. */
  readonly remove?: "all" | Float32Array;
  /** The residual loses (x · `remove`) times this vector, in place of that many times `remove`. */
  readonly along?: Float32Array;
  /** [hidden] */
  readonly add?: Float32Array;
  /** [end − start, hidden] */
  readonly addEach?: Float32Array;
}

export const everyToken = (layer: number): Site => ({ layer, start: 0, end: Number.POSITIVE_INFINITY });

export function unitVector(direction: ArrayLike<number>): Float32Array {
  const length = norm(direction);
  return Float32Array.from(direction, (value) => value / length);
}

export const addition = (site: Site, vector: ArrayLike<number>): Edit => ({
  ...site,
  add: Float32Array.from(vector),
});

/** Directional ablation: the residual is projected onto the plane at right angles to `direction`. */
export const ablation = (site: Site, direction: ArrayLike<number>): Edit => ({
  ...site,
  remove: unitVector(direction),
});

/** Activation patching. `vectors` is [end − start, hidden]. With a direction, only the component along it is replaced. */
export function replacement(site: Site, vectors: Float32Array, direction?: ArrayLike<number>): Edit {
  if (!direction) return { ...site, remove: "all", addEach: vectors };
  const unit = unitVector(direction);
  const components = rowsOf(withRows(vectors, site.end - site.start)).map((vector) => {
    const length = dot(vector, unit);
    return unit.map((value) => length * value);
  });
  return { ...site, remove: unit, addEach: stack(components).values };
}

/** Consecutive tokens of one sequence in a step, with all of that sequence's edits. */
export interface EditedRun {
  readonly edits: readonly Edit[];
  /** The positions of the tokens. */
  readonly start: number;
  readonly end: number;
  /** Where `start` lies among the step's tokens. */
  readonly offset: number;
}

/**
 * Applies a step's edits to one layer's stream, [tokens, hidden]. Only the edited tokens are computed: each goes through
 * an affine map of its own, x ← keep × x + Σ (x · read) write + add, into which any list of edits folds.
 */
export function editStream(graph: GraphBuilder, stream: Value, layer: number, hidden: number): Value {
  const input = (name: string, type = DataType.FLOAT) => graph.input(`edit_${name}.${layer}`, type);
  const x = graph.reshape(graph.op("Gather", [stream, input("tokens", DataType.INT32)]), -1, 1, hidden);
  const lengths = graph.op("MatMul", [x, graph.transpose(input("read"), 0, 2, 1)]);
  const linear = graph.op("Add", [
    graph.op("Mul", [x, input("keep")]),
    graph.op("MatMul", [lengths, input("write")]),
  ]);
  const edited = graph.reshape(graph.op("Add", [linear, input("add")]), -1, hidden);
  return graph.op("Gather", [graph.concat(0, stream, edited), input("places", DataType.INT32)]);
}

/** The map of `editStream` for one token. */
class AffineMap {
  keep = 1;
  terms: { readonly read: ArrayLike<number>; readonly write: Float32Array }[] = [];
  readonly add: Float64Array;

  constructor(hidden: number) {
    this.add = new Float64Array(hidden);
  }

  /** Makes this the map that applies an edit after those so far. */
  append({ remove, along, add, addEach, start }: Edit, position: number): void {
    const hidden = this.add.length;
    if (remove === "all") {
      [this.keep, this.terms] = [0, []];
      this.add.fill(0);
    } else if (remove) {
      const read = new Float64Array(hidden);
      addScaled(read, -this.keep, remove);
      for (const term of this.terms) addScaled(read, -dot(term.write, remove), term.read);
      this.terms.push({ read, write: along ?? remove });
      addScaled(this.add, -dot(this.add, remove), along ?? remove);
    }
    if (add) addScaled(this.add, 1, add);
    if (addEach) addScaled(this.add, 1, addEach.subarray((position - start) * hidden));
  }
}

/** The inputs of `editStream` for one layer, from the maps of the edited tokens among `length`. */
function layerFeeds(maps: ReadonlyMap<number, AffineMap>, length: number, hidden: number) {
  // The graph must run on at least one token and one term.
  const count = Math.max(1, maps.size);
  const rank = Math.max(1, ...[...maps.values()].map(({ terms }) => terms.length));
  const [tokens, places] = [new Int32Array(count), new Int32Array(length).map((_, token) => token)];
  const [keep, add] = [new Float32Array(count), new Float32Array(count * hidden)];
  const [read, write] = [new Float32Array(count * rank * hidden), new Float32Array(count * rank * hidden)];
  for (const [row, [token, map]] of [...maps].entries()) {
    [tokens[row], places[token], keep[row]] = [token, length + row, map.keep];
    add.set(map.add, row * hidden);
    for (const [index, term] of map.terms.entries()) {
      read.set(term.read, (row * rank + index) * hidden);
      write.set(term.write, (row * rank + index) * hidden);
    }
  }
  return {
    tokens: intTensor(tokens, [count]),
    places: intTensor(places, [length]),
    keep: floatTensor(keep, [count, 1, 1]),
    add: floatTensor(add, [count, 1, hidden]),
    read: floatTensor(read, [count, rank, hidden]),
    write: floatTensor(write, [count, rank, hidden]),
  };
}

/** The inputs of `editStream` at each of `layers`, for a step of `length` tokens. */
export function editFeeds(
  runs: readonly EditedRun[],
  layers: readonly number[],
  length: number,
  hidden: number,
): Record<string, Tensor> {
  const byLayer = groupBy(
    runs.flatMap((run) => run.edits.map((edit) => ({ run, edit }))),
    ({ edit }) => edit.layer,
  );
  const feeds: Record<string, Tensor> = {};
  for (const layer of layers) {
    const maps = new Map<number, AffineMap>();
    for (const { run, edit } of byLayer.get(layer) ?? []) {
      for (let at = Math.max(run.start, edit.start); at < Math.min(run.end, edit.end); at++) {
        const token = run.offset + at - run.start;
        if (!maps.has(token)) maps.set(token, new AffineMap(hidden));
        maps.get(token)!.append(edit, at);
      }
    }
    for (const [name, tensor] of Object.entries(layerFeeds(maps, length, hidden)))
      feeds[`edit_${name}.${layer}`] = tensor;
  }
  return feeds;
}
