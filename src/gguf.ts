// Writes a GGUF file (version 3, little-endian) that holds one F32 vector, which is all that a control vector needs.

import { roundUp } from "./base/collections.js";
import { writeWhole } from "./base/files.js";

const VERSION = 3;
const ALIGNMENT = 32;
const VALUE_TYPE = { uint32: 4, string: 8 };
const TENSOR_F32 = 0;

const bytesOf = ({ buffer, byteOffset, byteLength }: ArrayBufferView) =>
  new Uint8Array(buffer, byteOffset, byteLength);
const uint32 = (value: number) => bytesOf(Uint32Array.of(value));
const uint64 = (value: number) => bytesOf(BigUint64Array.of(BigInt(value)));
const text = (value: string) => Buffer.concat([uint64(Buffer.byteLength(value)), Buffer.from(value)]);

function aligned(parts: readonly Uint8Array[]): Buffer {
  const joined = Buffer.concat(parts);
  return Buffer.concat([joined], roundUp(joined.length, ALIGNMENT));
}

/** A number in `metadata` must be whole and not negative. */
export async function writeGguf(
  file: string,
  { name, values }: { readonly name: string; readonly values: Float32Array },
  metadata: Readonly<Record<string, string | number>>,
): Promise<void> {
  const entries = Object.entries(metadata);
  const [tensors, dimensions, offset] = [1, 1, 0];
  const header = aligned([
    ...[Buffer.from("GGUF"), uint32(VERSION), uint64(tensors), uint64(entries.length)],
    ...entries.flatMap(([key, value]) =>
      typeof value === "string"
        ? [text(key), uint32(VALUE_TYPE.string), text(value)]
        : [text(key), uint32(VALUE_TYPE.uint32), uint32(value)],
    ),
    ...[text(name), uint32(dimensions), uint64(values.length), uint32(TENSOR_F32), uint64(offset)],
  ]);
  await writeWhole(file, [header, aligned([bytesOf(values)])]);
}
