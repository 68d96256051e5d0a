import { join } from "node:path";
import type { Device, Precision } from "../../onnx/choices.js";
import { DataType, type GraphBuilder, type Value } from "../../onnx/graph-builder.js";
import { type Quantised, quantisedProduct } from "./quantise.js";

/** How the linear layers are computed. All else, the residual stream included, is always fp32. */
export interface Arithmetic {
  readonly precision: Precision;
  readonly device: Device;
  /** Where quantised weights are kept. */
  readonly folder: string;
}

export const EXACT: Arithmetic = { precision: "fp32", device: "cpu", folder: "" };

export interface Linear {
  readonly module: string;
  /** [outputs, inputs] */
  readonly weight: Value;
  readonly outputs: number;
  readonly inputs: number;
}

/** WebGPU adds up an fp16 product in fp16, so the error grows with the number of terms. They are added in runs. */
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
