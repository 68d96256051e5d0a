import { DataType, emptyModel, GraphBuilder } from "../../dist/onnx/graph-builder.js";
import { floatTensor, openSession } from "../../dist/onnx/session.js";

const [SIZE, DEPTH] = [1024, 16];

/** The best FLOP/s of ten runs of a chain of large fp32 products with packed weights. */
export async function matrixCeiling() {
  const model = emptyModel();
  const graph = new GraphBuilder(model.graph);
  const values = new Float32Array(SIZE * SIZE).fill(1 / SIZE);
  const weight = graph.floats(values, [SIZE, SIZE]);
  let x = graph.input("x", DataType.FLOAT, [SIZE, SIZE]);
  for (let step = 0; step < DEPTH; step++) x = graph.op("MatMul", [x, weight]);
  graph.output("y", x);
  const session = await openSession(model);
  let best = Infinity;
  for (let round = 0; round < 10; round++) {
    const started = performance.now();
    await session.run({ x: floatTensor(values, [SIZE, SIZE]) });
    best = Math.min(best, (performance.now() - started) / 1000);
  }
  await session.release();
  return (2 * SIZE ** 3 * DEPTH) / best;
}
