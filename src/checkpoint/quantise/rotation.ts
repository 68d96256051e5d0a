// The orthogonal matrix by which int8 rotates a product's input and its weights alike.

import { range, roundUp } from "../../base/collections.js";
import type { GraphBuilder, Value } from "../../onnx/graph-builder.js";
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

/** Scales the columns of `rows`, which are a matrix's inputs or its weights, and then pads and rotates each row. */
export type Rotate = (rows: Value, scales: Float32Array, matrix: Matrix) => Value;

export function rotation(graph: GraphBuilder): Rotate {
  const [whole, within, across] = HADAMARDS.map(({ size, values }) => graph.floats(values, [size, size]));
  return (rows, scales, matrix) => {
    const width = rotatedWidth(matrix);
    const padding = width - matrix.inputs;
    const scaled = graph.op("Mul", [rows, graph.floats(scales)]);
    const padded = padding > 0 ? graph.op("Pad", [scaled, graph.ints(0, 0, 0, padding)]) : scaled;
    if (!UNEVEN.modules.test(matrix.module))
      return graph.reshape(graph.op("MatMul", [graph.reshape(padded, -1, BLOCK), whole!]), -1, width);
    const blocks = graph.op("MatMul", [graph.reshape(padded, -1, UNEVEN.block), within!]);
    const parts = graph.reshape(blocks, -1, UNEVEN.parts, width / UNEVEN.parts);
    return graph.reshape(graph.op("MatMul", [across!, parts]), -1, width);
  };
}
