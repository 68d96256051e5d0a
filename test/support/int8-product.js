// One int8 product, outside any model. `code` is the folder of the modules: src, or dist in a process of its own.

/** x · weightᵀ as a list of rows, where both are lists of rows. The kernel is by default the one that this CPU gets. */
export async function int8Product(code, { x, weight, scales, folder, kernel, module = "lm_head" }) {
  const [{ cpuKernel, Int8Products, int8Matrix }, { derive, writeQuantised }, builder, session] =
    await Promise.all(
      ["checkpoint/quantise/int8", "checkpoint/quantise/quantised", "onnx/graph-builder", "onnx/session"].map(
        (name) => import(`${code}/${name}.js`),
      ),
    );
  const [outputs, inputs] = [weight.length, scales.length];
  const model = builder.emptyModel();
  const graph = new builder.GraphBuilder(model.graph);
  const linear = { module, weight: graph.floats(weight.flat(), [outputs, inputs]), outputs, inputs };
  const matrix = int8Matrix(linear, scales, folder);
  for await (const [, tensors] of derive(model.graph, [matrix])) await writeQuantised(matrix, tensors);
  const products = new Int8Products(graph, kernel ?? (await cpuKernel()));
  graph.output("y", products.of(graph.input("x", builder.DataType.FLOAT), matrix, scales));
  const feeds = { x: session.floatTensor(Float32Array.from(x.flat()), [x.length, inputs]) };
  const { y } = await session.runOnce(model, {}, feeds);
  return x.map((_, row) => [...y.data.subarray(row * outputs, (row + 1) * outputs)]);
}
