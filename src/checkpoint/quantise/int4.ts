// int4: weights rounded to the nearest of 16 codes, with a scale for each group of neighbouring inputs.

import { join } from "node:path";
import { DataType, type GraphBuilder, type Value } from "../../onnx/graph-builder.js";
import { joined, type Matrix, piecesOf, type Quantised, storedTensor } from "./quantised.js";

/** This many neighbouring inputs share a scale, in the weights and in each token's activations. */
export const GROUP = 32;

/** The code that stands for zero. */
const MIDDLE = 8;

/** A matrix as its scales and then its codes, two to a byte. */
export function int4Matrix(matrix: Matrix, folder: string): Quantised {
  const { outputs, inputs } = matrix;
  const groups = Math.ceil(inputs / GROUP);
  function round(graph: GraphBuilder, weight: Value): Value[] {
    const padded = graph.op("Pad", [weight, graph.ints(0, 0, 0, groups * GROUP - inputs)]);
    const grouped = graph.reshape(padded, -1, groups, GROUP);
    // There is one more code below zero than above, so the value furthest from zero takes it, whatever its sign.
    const low = graph.op("ReduceMin", [grouped, graph.ints(2)]);
    const high = graph.op("ReduceMax", [grouped, graph.ints(2)]);
    const furthest = graph.op("Where", [graph.op("Greater", [graph.op("Neg", [low]), high]), low, high]);
    const scales = graph.op("Div", [furthest, graph.scalar(-MIDDLE)]);
    const isZero = graph.op("Equal", [scales, graph.scalar(0)]);
    const divisor = graph.op("Where", [isZero, graph.scalar(1), scales]);
    const shifted = graph.op("Add", [graph.op("Div", [grouped, divisor]), graph.scalar(MIDDLE + 0.5)]);
    const codes = graph.op("Floor", [graph.op("Min", [shifted, graph.scalar(2 * MIDDLE - 1)])]);
    const packed = graph.op("MatMul", [graph.reshape(codes, -1, 2), graph.floats([1, 16])]);
    return [scales, graph.cast(packed, DataType.UINT8)];
  }
  const compute = (graph: GraphBuilder) =>
    joined(
      graph,
      piecesOf(graph, matrix).map((piece) => round(graph, piece)),
      [0, 0],
    );
  const layouts = [
    { type: DataType.FLOAT, shape: [outputs, groups] },
    { type: DataType.UINT8, shape: [outputs, groups, GROUP / 2] },
  ] as const;
  return { ...matrix, file: join(folder, `${matrix.module}.bin`), layouts, compute };
}

/** x · weightᵀ in 8-bit arithmetic. Each token's activations get scales of their own, so batch mates do not matter. */
export function int4Product(graph: GraphBuilder, x: Value, matrix: Quantised): Value {
  const [scales, codes] = [0, 1].map((index) => storedTensor(graph, matrix, index));
  return graph.op("com.microsoft.MatMulNBits", [x, codes!, scales!], {
    K: matrix.inputs,
    N: matrix.outputs,
    bits: 4,
    block_size: GROUP,
    accuracy_level: 4,
  });
}
