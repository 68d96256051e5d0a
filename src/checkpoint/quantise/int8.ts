// int8: products of 8-bit integers, on inputs that are scaled and rotated so that rounding them loses little.
//
// With S the diagonal of the channels' scales and H an orthogonal matrix, x · Wᵀ = (x S⁻¹ H) · (W S H)ᵀ. The scales
// balance each channel between the activations and the weights, and the rotation spreads a large value over many channels.
// Then one scale a token and one an output suffice. A few channels are too large for that, above all in the first
// token, where they reach thousands. Those are left out, and multiplied in fp32.

import { join } from "node:path";
import { crc32 } from "node:zlib";
import { range } from "../../base/collections.js";
import { DataType, emptyModel, GraphBuilder, type Value } from "../../onnx/graph-builder.js";
import { runOnce } from "../../onnx/session.js";
import { GROUP } from "./int4.js";
import { joined, type Layout, type Matrix, piecesOf, type Quantised, storedTensor } from "./quantised.js";
import { type Rotate, rotatedWidth, rotation } from "./rotation.js";

const { FLOAT, INT8, UINT8 } = DataType;

/** Part of a checkpoint's fingerprint. It must change with the rounding here, and with the way that the scales are found. */
export const ROUNDING = "scaled, then rotated";

/** A scale for each input channel of a product. A channel whose scale is 0 stays in fp32. */
export type ChannelScales = Float32Array;

/**
 * What multiplies the integers. Each gives the same sums on the CPU.
 * - `signed`: unsigned inputs by signed weights, which is the fastest.
 * - `unsigned`: both unsigned, for the CPUs on which `signed` saturates.
 * - `grouped`: the operator that GPUs have, which treats the inputs in its own way.
 */
export type Kernel = "signed" | "unsigned" | "grouped";

/** An input's codes lie within `REACH` of `ZERO`. */
const [ZERO, REACH] = [128, 127];

/** The tensors of a rounded matrix: each output's step, the weights that stay exact, the codes, and each output's zero. */
const [STEPS, EXACT, CODES, ZEROS] = [0, 1, 2, 3];

/** Gives a row of zeros a step to be divided by. */
const TINY = 1e-30;

const exactChannels = (scales: ChannelScales): number[] =>
  range(scales.length).filter((channel) => scales[channel] === 0);

/** An input in the forms that its products take. All the products of one input share them. */
interface Input {
  readonly rotated: Value;
  readonly codes: Value;
  /** [tokens, 1]: each token's largest rotated value. */
  readonly largest: Value;
  /** [tokens, exact channels] */
  readonly exact?: Value;
}

/** Builds the int8 products of one graph. */
export class Int8Products {
  private readonly inputs = new Map<Value, Input>();
  private readonly rotate: Rotate;
  private readonly step: Value;
  private readonly zero: Value;

  constructor(
    private readonly graph: GraphBuilder,
    private readonly kernel: Kernel,
  ) {
    this.rotate = rotation(graph);
    this.step = graph.scalar(1 / REACH);
    this.zero = graph.initializer({ dataType: UINT8, int32Data: [ZERO] });
  }

  /** x · weightᵀ, where `matrix` was rounded with these scales. */
  of(x: Value, matrix: Quantised, scales: ChannelScales): Value {
    const { graph } = this;
    const input = this.inputs.get(x) ?? this.prepare(x, matrix, scales);
    const product = this.kernel === "grouped" ? this.onGpu(input, matrix) : this.onCpu(input, matrix);
    if (!input.exact) return product;
    const rest = graph.op("Gemm", [input.exact, storedTensor(graph, matrix, EXACT)], { transB: 1 });
    return graph.op("Add", [product, rest]);
  }

  private prepare(x: Value, matrix: Matrix, scales: ChannelScales): Input {
    const { graph } = this;
    const inverses = scales.map((scale) => scale && 1 / scale);
    const rotated = this.rotate(x, inverses, matrix);
    const largest = graph.op("ReduceMax", [graph.op("Abs", [rotated]), graph.ints(1)]);
    const codes = graph.op("QuantizeLinear", [graph.op("Div", [rotated, largest]), this.step, this.zero]);
    const input = { rotated, largest, codes, exact: gatherExact(graph, x, scales) };
    this.inputs.set(x, input);
    return input;
  }

  private onCpu({ codes, largest }: Input, matrix: Quantised): Value {
    const { graph } = this;
    const [weights, zeros] = [CODES, ZEROS].map((index) =>
      this.kernel === "signed" ? storedTensor(graph, matrix, index) : this.unsigned(matrix, index),
    );
    const product = graph.op("com.microsoft.MatMulIntegerToFloat", [
      codes,
      weights!,
      this.step,
      storedTensor(graph, matrix, STEPS),
      this.zero,
      zeros!,
    ]);
    // The operator would take a scale for each token, but applies it on one thread.
    return graph.op("Mul", [product, largest]);
  }

  private onGpu({ rotated }: Input, matrix: Quantised): Value {
    const { graph } = this;
    const [N, K] = [matrix.outputs, rotatedWidth(matrix)];
    const byGroup = (value: Value) =>
      graph.op("Expand", [graph.reshape(value, N, 1), graph.ints(N, K / GROUP)]);
    const codes = graph.reshape(graph.transpose(this.unsigned(matrix, CODES), 1, 0), N, K / GROUP, GROUP);
    return graph.op(
      "com.microsoft.MatMulNBits",
      [rotated, codes, byGroup(storedTensor(graph, matrix, STEPS)), byGroup(this.unsigned(matrix, ZEROS))],
      { K, N, bits: 8, block_size: GROUP, accuracy_level: 4 },
    );
  }

  /** Flipping the top bit of a signed code adds 128 to it. */
  private unsigned(matrix: Quantised, index: number): Value {
    return this.graph.op("BitwiseXor", [storedTensor(this.graph, matrix, index, UINT8), this.zero]);
  }
}

function gatherExact(graph: GraphBuilder, rows: Value, scales: ChannelScales): Value | undefined {
  const channels = exactChannels(scales);
  return channels.length > 0 ? graph.op("Gather", [rows, graph.ints(...channels)], { axis: 1 }) : undefined;
}

export function int8Matrix(matrix: Matrix, scales: ChannelScales, folder: string): Quantised {
  const { outputs } = matrix;
  const layouts: Layout[] = [
    { type: FLOAT, shape: [outputs] },
    { type: FLOAT, shape: [outputs, exactChannels(scales).length] },
    { type: INT8, shape: [rotatedWidth(matrix), outputs] },
    { type: INT8, shape: [outputs] },
  ];
  function round(graph: GraphBuilder, weight: Value): Value[] {
    const rotated = rotation(graph)(weight, scales, matrix);
    // The 256 codes span each output's own range, which must hold zero.
    const [low, high] = ["Min", "Max"].map((end) =>
      graph.op(end, [graph.op(`Reduce${end}`, [rotated, graph.ints(1)], { keepdims: 0 }), graph.scalar(0)]),
    );
    const span = graph.op("Add", [graph.op("Sub", [high!, low!]), graph.scalar(TINY)]);
    const steps = graph.op("Div", [span, graph.scalar(255)]);
    const zero = graph.op("Sub", [graph.scalar(-128), graph.op("Div", [low!, steps])]);
    const zeros = graph.cast(graph.op("Round", [zero]), INT8);
    const codes = graph.op("QuantizeLinear", [rotated, steps, zeros], { axis: 0 });
    const exact = gatherExact(graph, weight, scales) ?? graph.floats([]);
    return [steps, exact, graph.transpose(codes, 1, 0), zeros];
  }
  const compute = (graph: GraphBuilder) =>
    joined(
      graph,
      piecesOf(graph, matrix).map((piece) => round(graph, piece)),
      [0, 0, 1, 0],
    );
  // Two machines that calibrate at once may find slightly different scales, so a file is named for those that made it.
  const file = join(folder, `${matrix.module}.${crc32(scales).toString(16)}.bin`);
  return { ...matrix, file, layouts, compute };
}

/**
 * Tries the fastest kernel on the largest codes. Without VNNI, an x86 CPU adds each pair of its products in 16 bits,
 * which saturate.
 */
export async function cpuKernel(): Promise<Kernel> {
  const size = 64;
  const model = emptyModel();
  const graph = new GraphBuilder(model.graph!);
  const filled = (dataType: DataType, code: number) =>
    graph.initializer({
      dataType,
      dims: [size, size].map(BigInt),
      rawData: new Uint8Array(size * size).fill(code),
    });
  const factors = [filled(UINT8, 255), filled(INT8, 127), graph.scalar(1), graph.scalar(1)];
  graph.output("sums", graph.op("com.microsoft.MatMulIntegerToFloat", factors));
  const { sums } = await runOnce(model, { graphOptimizationLevel: "disabled" });
  return (sums!.data as Float32Array).every((sum) => sum === size * 255 * 127) ? "signed" : "unsigned";
}
