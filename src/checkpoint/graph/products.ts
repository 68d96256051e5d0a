// The matrix product of a linear layer at each precision, and the block-wise quantisation behind int8 and int4.

import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { clone, create } from "@bufbuild/protobuf";
import { type GraphProto, GraphProtoSchema, ModelProtoSchema } from "onnx-buf";
import { writeWhole } from "../../base/files.js";
import type { Device, Precision } from "../../onnx/choices.js";
import { externalTensor, prune } from "../../onnx/edit-graph.js";
import { DataType, emptyModel, GraphBuilder, type Value } from "../../onnx/graph-builder.js";
import { openSession } from "../../onnx/session.js";

/** How the linear layers are computed. All else, the residual stream included, is always fp32. */
export interface Arithmetic {
  readonly precision: Precision;
  readonly device: Device;
  /** Where quantised weights are kept. */
  readonly folder: string;
}

export const EXACT: Arithmetic = { precision: "fp32", device: "cpu", folder: "" };

interface Linear {
  readonly module: string;
  /** [outputs, inputs] */
  readonly weight: Value;
  readonly outputs: number;
  readonly inputs: number;
}

/**
 * WebGPU adds up an fp16 product in fp16, so the error grows with the number of terms. So the terms are added in
 * runs of this length.
 */
const runLength = (inputs: number): number =>
  [256, 128, 64].find((length) => inputs % length === 0) ?? inputs;

/** Builds x · weightᵀ for each linear layer, and lists the quantised files that the graph then needs. */
export class Products {
  readonly quantised: Quantised[] = [];

  constructor(
    private readonly graph: GraphBuilder,
    private readonly arithmetic: Arithmetic,
  ) {}

  of(x: Value, { module, ...matrix }: Linear): Value {
    const { graph } = this;
    const { precision, device, folder } = this.arithmetic;
    if (precision === "int8" || precision === "int4") {
      const quantised = {
        ...matrix,
        bits: precision === "int8" ? 8 : 4,
        file: join(folder, `${module}.bin`),
      } as const;
      this.quantised.push(quantised);
      return quantisedProduct(graph, x, quantised);
    }
    // The CPU packs a Gemm's weight as it is stored. WebGPU's MatMul is about three times as fast as its Gemm.
    if (device === "cpu") return graph.op("Gemm", [x, matrix.weight], { transB: 1 });
    const columns = graph.transpose(matrix.weight, 1, 0);
    if (precision === "fp32") return graph.op("MatMul", [x, columns]);

    const [rows, weight] = [x, columns].map((each) => graph.cast(each, DataType.FLOAT16)) as [Value, Value];
    const run = device === "webgpu" ? runLength(matrix.inputs) : matrix.inputs;
    if (run === matrix.inputs) return graph.cast(graph.op("MatMul", [rows, weight]), DataType.FLOAT);
    const sums = graph.op("MatMul", [
      graph.transpose(graph.reshape(rows, -1, matrix.inputs / run, run), 1, 0, 2),
      graph.reshape(weight, -1, run, matrix.outputs),
    ]);
    return graph.cast(graph.op("ReduceSum", [sums, graph.ints(0)], { keepdims: 0 }), DataType.FLOAT);
  }
}

/** A linear layer's weight in the graph, [outputs, inputs], and the file that holds it quantised. */
export interface Quantised {
  readonly weight: Value;
  readonly outputs: number;
  readonly inputs: number;
  readonly bits: 4 | 8;
  readonly file: string;
}

/** This many neighbouring inputs share a scale, in the weights and in each token's activations. */
const GROUP = 32;

function layout({ outputs, inputs, bits }: Quantised) {
  const groups = Math.ceil(inputs / GROUP);
  return { groups, scaleBytes: 4 * outputs * groups, codeBytes: (outputs * groups * GROUP * bits) / 8 };
}

export function quantisedBytes(matrix: Quantised): number {
  const { scaleBytes, codeBytes } = layout(matrix);
  return scaleBytes + codeBytes;
}

export const isWritten = (matrix: Quantised): boolean =>
  existsSync(matrix.file) && statSync(matrix.file).size === quantisedBytes(matrix);

/** Quantises a weight of `source` by symmetric round-to-nearest, and writes its scales and then its codes. */
export async function writeQuantised(source: GraphProto, matrix: Quantised): Promise<void> {
  const { weight, outputs, inputs, bits, file } = matrix;
  const { groups } = layout(matrix);
  const model = emptyModel();
  model.graph = create(GraphProtoSchema, {
    name: "quantise",
    node: [...source.node],
    initializer: [...source.initializer],
  });
  const graph = new GraphBuilder(model.graph);
  const middle = 2 ** (bits - 1);

  const padded = graph.op("Pad", [weight, graph.ints(0, 0, 0, groups * GROUP - inputs)]);
  const grouped = graph.reshape(padded, outputs, groups, GROUP);
  // There is one more code below zero than above, so the value furthest from zero takes it, whatever its sign.
  const [low, high] = ["ReduceMin", "ReduceMax"].map((op) => graph.op(op, [grouped, graph.ints(2)])) as [
    Value,
    Value,
  ];
  const furthest = graph.op("Where", [graph.op("Greater", [graph.op("Neg", [low]), high]), low, high]);
  const scales = graph.op("Div", [furthest, graph.scalar(-middle)]);
  const divisor = graph.op("Where", [graph.op("Equal", [scales, graph.scalar(0)]), graph.scalar(1), scales]);
  const shifted = graph.op("Add", [graph.op("Div", [grouped, divisor]), graph.scalar(middle + 0.5)]);
  const codes = graph.op("Floor", [graph.op("Min", [shifted, graph.scalar(2 * middle - 1)])]);
  const packed =
    bits === 8 ? codes : graph.op("MatMul", [graph.reshape(codes, -1, 2), graph.floats([1, 16])]);
  graph.output("scales", scales);
  graph.output("codes", graph.cast(packed, DataType.UINT8), DataType.UINT8);
  prune(model.graph);

  // The graph runs once, unoptimised, as constant folding would keep every intermediate in memory.
  const session = await openSession(clone(ModelProtoSchema, model), {
    graphOptimizationLevel: "disabled",
    enableCpuMemArena: false,
  });
  const result = await session.run({}).finally(() => session.release());
  const parts = [result.scales!.data as Float32Array, result.codes!.data as Uint8Array];
  await writeWhole(
    file,
    parts.map(({ buffer, byteOffset, byteLength }) => new Uint8Array(buffer, byteOffset, byteLength)),
  );
}

/** x · weightᵀ in 8-bit arithmetic. Each token's activations get scales of their own, so batch mates do not matter. */
function quantisedProduct(graph: GraphBuilder, x: Value, matrix: Quantised): Value {
  const { outputs, inputs, bits, file } = matrix;
  const { groups, scaleBytes, codeBytes } = layout(matrix);
  const stored = (dataType: DataType, dims: number[], offset: number, length: number) =>
    graph.initializer({ dataType, dims: dims.map(BigInt), ...externalTensor({ file, offset, length }) });
  const scales = stored(DataType.FLOAT, [outputs, groups], 0, scaleBytes);
  const codes = stored(DataType.UINT8, [outputs, groups, (GROUP * bits) / 8], scaleBytes, codeBytes);
  return graph.op("com.microsoft.MatMulNBits", [x, codes, scales], {
    K: inputs,
    N: outputs,
    bits,
    block_size: GROUP,
    accuracy_level: 4,
  });
}
