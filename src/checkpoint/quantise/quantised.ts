// What int8 and int4 share: a matrix's rounded form lies in a file, which ONNX Runtime computes once.

import { statSync } from "node:fs";
import { clone, create } from "@bufbuild/protobuf";
import { type GraphProto, GraphProtoSchema, ModelProtoSchema } from "onnx-buf";
import { range, sum } from "../../base/collections.js";
import { writeWhole } from "../../base/files.js";
import { externalTensor, producersOf, prune } from "../../onnx/edit-graph.js";
import { DataType, emptyModel, GraphBuilder, type Value } from "../../onnx/graph-builder.js";
import { runOnce, type Tensor } from "../../onnx/session.js";

export interface Matrix {
  /** As in the checkpoint: "layers.0.mlp.up_proj", or "lm_head". */
  readonly module: string;
  /** [outputs, inputs] */
  readonly weight: Value;
  readonly outputs: number;
  readonly inputs: number;
}

/** A tensor's type and shape. */
export interface Layout {
  readonly type: DataType.FLOAT | DataType.INT8 | DataType.UINT8;
  readonly shape: readonly number[];
}

/** Tensors that are computed from a matrix. */
export interface Derived extends Matrix {
  readonly layouts: readonly Layout[];
  /** Adds the nodes that compute them, in the order of `layouts`. */
  compute(graph: GraphBuilder): Value[];
}

/** A rounded matrix, whose tensors lie end to end in `file`. */
export interface Quantised extends Derived {
  readonly file: string;
}

const bytesOf = ({ type, shape }: Layout): number =>
  shape.reduce((bytes, extent) => bytes * extent, type === DataType.FLOAT ? 4 : 1);

export const quantisedBytes = ({ layouts }: Quantised): number => sum(layouts.map(bytesOf));

export const hasSize = (file: string, bytes: number): boolean =>
  statSync(file, { throwIfNoEntry: false })?.size === bytes;

/** One of a matrix's stored tensors, as a constant of the graph. `type` reads the same bytes as another type. */
export function storedTensor(
  graph: GraphBuilder,
  { file, layouts }: Quantised,
  index: number,
  type = layouts[index]!.type,
): Value {
  const [offset, length] = [sum(layouts.slice(0, index).map(bytesOf)), bytesOf(layouts[index]!)];
  const dims = layouts[index]!.shape.map(BigInt);
  return graph.initializer({ dataType: type, dims, ...externalTensor({ file, offset, length }) });
}

/** A matrix is worked on in pieces of this many weights, as a large head would take gigabytes at each step. */
const PIECE_WEIGHTS = 2 ** 24;

/** A matrix as runs of its rows. Where it is only widened from its file, each piece is widened by itself. */
export function piecesOf(graph: GraphBuilder, { weight, outputs, inputs }: Matrix): Value[] {
  const rows = Math.ceil(PIECE_WEIGHTS / inputs);
  if (outputs <= rows) return [weight];
  const { opType, input } = producersOf(graph.graph).get(weight)!;
  const whole = opType === "Cast" ? input[0]! : weight;
  return range(Math.ceil(outputs / rows)).map((piece) => {
    const [start, end] = [piece, piece + 1].map((at) => graph.ints(at * rows));
    return graph.cast(graph.op("Slice", [whole, start!, end!]), DataType.FLOAT);
  });
}

/** Joins each tensor's pieces along its axis. `pieces` is [piece][tensor]. */
export const joined = (graph: GraphBuilder, pieces: readonly Value[][], axes: readonly number[]): Value[] =>
  axes.map((axis, index) => graph.concat(axis, ...pieces.map((tensors) => tensors[index]!)));

/** Matrices share a session, and so its memory, until they have this many weights between them. */
const BATCH_WEIGHTS = 2 ** 28;

function* batchesOf<T extends Matrix>(matrices: readonly T[]): Generator<T[]> {
  let [batch, weights]: [T[], number] = [[], 0];
  for (const matrix of matrices) {
    batch.push(matrix);
    weights += matrix.outputs * matrix.inputs;
    if (weights < BATCH_WEIGHTS && matrix !== matrices.at(-1)) continue;
    yield batch;
    [batch, weights] = [[], 0];
  }
}

/** Computes the tensors of each matrix, whose weight is a value of `source`. */
export async function* derive<T extends Derived>(
  source: GraphProto,
  matrices: readonly T[],
): AsyncGenerator<[T, Tensor[]]> {
  for (const batch of batchesOf(matrices)) {
    const model = emptyModel();
    model.graph = create(GraphProtoSchema, {
      name: "derive",
      node: [...source.node],
      initializer: [...source.initializer],
    });
    const graph = new GraphBuilder(model.graph);
    for (const [row, matrix] of batch.entries()) {
      for (const [index, value] of matrix.compute(graph).entries())
        graph.output(`${row}.${index}`, value, matrix.layouts[index]!.type);
    }
    prune(model.graph);
    // The graph runs once, unoptimised, as constant folding would keep every intermediate in memory.
    const result = await runOnce(clone(ModelProtoSchema, model), {
      graphOptimizationLevel: "disabled",
      enableMemPattern: false,
    });
    for (const [row, matrix] of batch.entries())
      yield [matrix, matrix.layouts.map((_, index) => result[`${row}.${index}`]!)];
  }
}

export const writeQuantised = ({ file }: Quantised, tensors: readonly Tensor[]): Promise<void> =>
  writeWhole(
    file,
    tensors.map(({ data }) => {
      const { buffer, byteOffset, byteLength } = data as ArrayBufferView;
      return new Uint8Array(buffer, byteOffset, byteLength);
    }),
  );
