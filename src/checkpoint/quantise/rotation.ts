// The orthogonal matrix by which int8 rotates a product's input and its weights alike.

import { memoised, range, roundUp } from "../../base/collections.js";
import { DataType, type GraphBuilder, type Value } from "../../onnx/graph-builder.js";
import type { Matrix } from "./quantised.js";

/** A normed residual is about as large in one stretch of channels as in another, so each block of these is rotated alone. */
const BLOCK = 64;

/**
 * A token uses some heads and neurons far more than others, so these products' inputs are mixed more widely, at about
 * the same cost: within smaller blocks, and then across a row's equal parts.
 */
const UNEVEN = { modules: /\.(o|down)_proj$/, block: 32, parts: 16 };

/** How many channels a matrix's input has once it is padded with zeros to whole blocks. */
export const rotatedWidth = ({ inputs }: Matrix): number => roundUp(inputs, BLOCK);

const hadamardSign = (row: number, column: number): number =>
  [...(row & column).toString(2)].reduce((sign, bit) => (bit === "1" ? -sign : sign), 1);

const hadamard = (size: number): number[] =>
  range(size).flatMap((row) => range(size).map((column) => hadamardSign(row, column) / Math.sqrt(size)));

const HADAMARDS = [BLOCK, UNEVEN.block, UNEVEN.parts].map((size) => ({ size, values: hadamard(size) }));

/**
 * A Reshape whose result has no known rank until it runs. As it loads, ONNX Runtime compares each tensor of known rank
 * with every earlier one, which takes a second for 30 blocks. An input with a default is not folded, and so hides it.
 */
function unrankedReshape(graph: GraphBuilder): (value: Value, ...shape: number[]) => Value {
  const { INT64 } = DataType;
  const end = graph.input(graph.initializer({ dataType: INT64, dims: [1n], int64Data: [3n] }), INT64, [1]);
  const shapes = memoised((key) => graph.op("Slice", [graph.ints(...JSON.parse(key)), graph.ints(0), end]));
  return (value, ...shape) => graph.op("Reshape", [value, shapes(JSON.stringify(shape))]);
}

/** Scales the columns of `rows`, which are a matrix's inputs or its weights, and then pads and rotates each row. */
export type Rotate = (rows: Value, scales: Float32Array, matrix: Matrix) => Value;

export function rotation(graph: GraphBuilder): Rotate {
  const [whole, within, across] = HADAMARDS.map(({ size, values }) => graph.floats(values, [size, size]));
  const reshape = unrankedReshape(graph);
  return (rows, scales, matrix) => {
    const width = rotatedWidth(matrix);
    const padding = width - matrix.inputs;
    const scaled = graph.op("Mul", [rows, graph.floats(scales)]);
    const padded = padding > 0 ? graph.op("Pad", [scaled, graph.ints(0, 0, 0, padding)]) : scaled;
    if (!UNEVEN.modules.test(matrix.module))
      return reshape(graph.op("MatMul", [reshape(padded, -1, BLOCK), whole!]), -1, width);
    const blocks = graph.op("MatMul", [reshape(padded, -1, UNEVEN.block), within!]);
    const parts = reshape(blocks, -1, UNEVEN.parts, width / UNEVEN.parts);
    return reshape(graph.op("MatMul", [across!, parts]), -1, width);
  };
}
