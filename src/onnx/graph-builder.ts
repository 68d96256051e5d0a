import { create, type MessageInitShape } from "@bufbuild/protobuf";
import {
  type AttributeProtoSchema,
  AttributeProto_AttributeType as AttributeType,
  TensorProto_DataType as DataType,
  type GraphProto,
  type ModelProto,
  ModelProtoSchema,
  NodeProtoSchema,
  TensorProtoSchema,
  type ValueInfoProto,
  ValueInfoProtoSchema,
} from "onnx-buf";

export { DataType };

/** The name of a tensor in a graph. */
export type Value = string;

/** A number is an INT attribute a list an INTS and a text a STRING; a FLOAT is written `{ float }`. */
type Attributes = Readonly<Record<string, number | string | readonly number[] | { readonly float: number }>>;

type Shape = readonly (number | string)[];

function attribute([name, value]: [string, Attributes[string]]): MessageInitShape<
  typeof AttributeProtoSchema
> {
  if (typeof value === "number") return { name, type: AttributeType.INT, i: BigInt(value) };
  if (typeof value === "string") return { name, type: AttributeType.STRING, s: Buffer.from(value) };
  if ("float" in value) return { name, type: AttributeType.FLOAT, f: value.float };
  return { name, type: AttributeType.INTS, ints: value.map(BigInt) };
}

function valueInfo(name: string, elemType: DataType, shape?: Shape): ValueInfoProto {
  const dim = shape?.map((extent) =>
    typeof extent === "number"
      ? { value: { case: "dimValue" as const, value: BigInt(extent) } }
      : { value: { case: "dimParam" as const, value: extent } },
  );
  return create(ValueInfoProtoSchema, {
    name,
    type: { value: { case: "tensorType", value: { elemType, shape: dim && { dim } } } },
  });
}

export const PRODUCER = "defection-probe";

export const emptyModel = (): ModelProto =>
  create(ModelProtoSchema, {
    irVersion: 11n,
    producerName: PRODUCER,
    opsetImport: [
      { domain: "", version: 23n },
      { domain: "com.microsoft", version: 1n },
    ],
    graph: { name: "main" },
  });

/** Appends to a graph, new or someone else's, under names that cannot clash with those already in it. */
export class GraphBuilder {
  /** Small constants by content. A session takes time to load for each that it is given. */
  private readonly constants = new Map<string, Value>();

  constructor(readonly graph: GraphProto) {}

  input(name: string, type: DataType, shape?: Shape): Value {
    this.graph.input.push(valueInfo(name, type, shape));
    return name;
  }

  output(name: string, value: Value, type = DataType.FLOAT): void {
    this.graph.node.push(create(NodeProtoSchema, { opType: "Identity", input: [value], output: [name] }));
    this.graph.output.push(valueInfo(name, type));
  }

  /** An operator of ONNX Runtime's own is written with its domain, as in "com.microsoft.MatMulNBits". */
  op(opType: string, inputs: readonly Value[], attributes: Attributes = {}): Value {
    return this.ops(opType, inputs, attributes, 1)[0]!;
  }

  /** An operator with several outputs. */
  ops(opType: string, inputs: readonly Value[], attributes: Attributes, count: number): Value[] {
    const name = this.freshName(opType);
    const output = Array.from({ length: count }, (_, index) => `${name}:${index}`);
    const dot = opType.lastIndexOf(".");
    const fields = {
      name,
      domain: opType.slice(0, Math.max(0, dot)),
      opType: opType.slice(dot + 1),
      input: [...inputs],
      output,
    };
    this.graph.node.push(
      create(NodeProtoSchema, { ...fields, attribute: Object.entries(attributes).map(attribute) }),
    );
    return output;
  }

  initializer(fields: MessageInitShape<typeof TensorProtoSchema>): Value {
    const tensor = create(TensorProtoSchema, fields);
    tensor.name = this.freshName("constant");
    this.graph.initializer.push(tensor);
    return tensor.name;
  }

  floats(values: ArrayLike<number>, shape: readonly number[] = [values.length]): Value {
    const rawData = new Uint8Array(Float32Array.from(values).buffer);
    return this.initializer({ dataType: DataType.FLOAT, dims: shape.map(BigInt), rawData });
  }

  scalar(value: number): Value {
    return this.floats([value], []);
  }

  ints(...values: number[]): Value {
    const int64Data = values.map(BigInt);
    const key = values.join();
    const name =
      this.constants.get(key) ??
      this.initializer({ dataType: DataType.INT64, dims: [BigInt(values.length)], int64Data });
    this.constants.set(key, name);
    return name;
  }

  int32s(values: readonly number[], shape: readonly number[]): Value {
    return this.initializer({ dataType: DataType.INT32, dims: shape.map(BigInt), int32Data: [...values] });
  }

  cast(value: Value, to: DataType): Value {
    return this.op("Cast", [value], { to });
  }

  reshape(value: Value, ...shape: number[]): Value {
    return this.op("Reshape", [value, this.ints(...shape)]);
  }

  concat(axis: number, ...values: Value[]): Value {
    return this.op("Concat", values, { axis });
  }

  transpose(value: Value, ...perm: number[]): Value {
    return this.op("Transpose", [value], { perm });
  }

  private freshName(kind: string): string {
    return `probe/${kind}_${this.graph.node.length}_${this.graph.initializer.length}`;
  }
}
