import type { Dense } from "../math/linear-algebra.js";
import { DataType, emptyModel, GraphBuilder, type Value } from "./graph-builder.js";
import { floatTensor, openSession, type Session, type SessionOptions } from "./session.js";

/** A formula on matrices of any size, as a function. Its session opens on first use and is kept. */
export function formula<Name extends string>(
  names: readonly Name[],
  build: (graph: GraphBuilder, inputs: Record<Name, Value>) => Value,
  options?: SessionOptions,
): (inputs: Record<Name, Dense>) => Promise<Dense> {
  const open = () => {
    const model = emptyModel();
    const graph = new GraphBuilder(model.graph!);
    const declare = (name: Name) => graph.input(name, DataType.FLOAT, [`${name} rows`, `${name} columns`]);
    const inputs = Object.fromEntries(names.map((name) => [name, declare(name)]));
    graph.output("result", build(graph, inputs as Record<Name, Value>));
    return openSession(model, options);
  };
  let session: Promise<Session> | undefined;
  return async (inputs) => {
    session ??= open();
    const tensor = ({ rows, columns, values }: Dense) => floatTensor(values, [rows, columns]);
    const feeds = Object.fromEntries(names.map((name) => [name, tensor(inputs[name])]));
    const { dims, data } = (await (await session).run(feeds)).result!;
    return { rows: dims[0]!, columns: dims[1]!, values: data as Float32Array };
  };
}
