// The matrix product of a linear layer at each precision.

import type { Device, Precision } from "../../onnx/choices.js";
import { DataType, type GraphBuilder, type Value } from "../../onnx/graph-builder.js";
import { int4Matrix, int4Product } from "../quantise/int4.js";
import { type ChannelScales, Int8Products, int8Matrix, type Kernel } from "../quantise/int8.js";
import type { Matrix, Quantised } from "../quantise/quantised.js";

/** How the linear layers are computed. All else, the residual stream included, is always fp32. */
export interface Arithmetic {
  readonly precision: Precision;
  readonly device: Device;
  /** Where quantised weights are kept. */
  readonly folder: string;
  /** For int8. A module that has no scales stays in fp32. */
  readonly int8?: { readonly kernel: Kernel; readonly scales: ReadonlyMap<string, ChannelScales> };
}

export const EXACT: Arithmetic = { precision: "fp32", device: "cpu", folder: "" };

export interface Linear extends Matrix {
  /** [tokens, inputs] */
  readonly x: Value;
}

/**
 * WebGPU adds up an fp16 product in fp16, so the error grows with the number of terms. So the terms are added in
 * runs of this length.
 */
const runLength = (inputs: number): number =>
  [256, 128, 64].find((length) => inputs % length === 0) ?? inputs;

/** Builds x · weightᵀ for each linear layer, and lists the layers and the quantised files that the graph then needs. */
export class Products {
  readonly linears: Linear[] = [];
  readonly quantised: Quantised[] = [];
  private readonly int8?: Int8Products;

  constructor(
    private readonly graph: GraphBuilder,
    private readonly arithmetic: Arithmetic,
  ) {
    this.int8 = arithmetic.int8 && new Int8Products(graph, arithmetic.int8.kernel);
  }

  of(x: Value, matrix: Omit<Linear, "x">): Value {
    const { graph } = this;
    const { precision, device, folder, int8 } = this.arithmetic;
    this.linears.push({ ...matrix, x });
    const scales = int8?.scales.get(matrix.module);
    if (scales || precision === "int4") {
      const quantised = scales ? int8Matrix(matrix, scales, folder) : int4Matrix(matrix, folder);
      this.quantised.push(quantised);
      return scales ? this.int8!.of(x, quantised, scales) : int4Product(graph, x, quantised);
    }
    // The CPU packs a Gemm's weight as it is stored. WebGPU's MatMul is about three times as fast as its Gemm.
    if (device === "cpu") return graph.op("Gemm", [x, matrix.weight], { transB: 1 });
    const columns = graph.transpose(matrix.weight, 1, 0);
    if (precision !== "fp16") return graph.op("MatMul", [x, columns]);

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
