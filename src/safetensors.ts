// The safetensors format: eight bytes that give the header's length, a JSON header, and then the tensors' bytes.

import { open } from "node:fs/promises";
import { z } from "zod";
import { roundUp } from "./base/collections.js";
import { type ByteRange, writeWhole } from "./base/files.js";
import { parseJson, validate } from "./base/json.js";
import { UserError } from "./base/user-error.js";

/** Where a tensor's bytes lie. */
export interface TensorRange extends ByteRange {
  readonly dtype: string;
  readonly shape: readonly number[];
}

export interface Header {
  readonly tensors: ReadonlyMap<string, TensorRange>;
  readonly metadata: Readonly<Record<string, string>>;
}

/** The format's own limit. */
const MAX_HEADER_BYTES = 100_000_000;

const BYTES_PER_VALUE: Readonly<Record<string, number>> = { F32: 4, F16: 2, BF16: 2 };

const count = z.int().nonnegative();
const headerSchema = z
  .object({ __metadata__: z.record(z.string(), z.string()).nullish() })
  .catchall(z.object({ dtype: z.string(), shape: z.array(count), data_offsets: z.tuple([count, count]) }));

/** Reads the header alone, and checks it against the file's size. `remedy` ends the message for a damaged file. */
export async function readHeader(file: string, remedy: string): Promise<Header> {
  const damaged = (fault: string) => new UserError(`${file}: ${fault}. ${remedy}`);
  const handle = await open(file);
  try {
    const { size } = await handle.stat();
    const { buffer: prefix } = await handle.read(Buffer.alloc(9), 0, 9, 0);
    const headerLength = Number(prefix.readBigUInt64LE());
    if (headerLength > MAX_HEADER_BYTES || prefix.toString("utf8", 8) !== "{") {
      throw damaged("not a safetensors file");
    }
    const start = 8 + headerLength;
    if (start > size) throw damaged("truncated inside its header");

    const { buffer } = await handle.read(Buffer.alloc(headerLength), 0, headerLength, 8);
    const { __metadata__, ...entries } = validate(headerSchema, parseJson(buffer.toString(), file), file);
    const tensors = new Map<string, TensorRange>();
    for (const [name, { dtype, shape, data_offsets }] of Object.entries(entries)) {
      const [begin, end] = data_offsets;
      if (start + end > size) throw damaged(`truncated at ${size} bytes, before the end of "${name}"`);
      const width = BYTES_PER_VALUE[dtype];
      if (width && shape.reduce((bytes, extent) => bytes * extent, width) !== end - begin) {
        throw damaged(`the size of "${name}" does not fit its shape`);
      }
      tensors.set(name, { file, dtype, shape, offset: start + begin, length: end - begin });
    }
    return { tensors, metadata: __metadata__ ?? {} };
  } finally {
    await handle.close();
  }
}

/** Fills `target` with a tensor's values, as they are stored. */
export async function readFloats(
  { file, offset, length }: ByteRange,
  target: Float32Array | Uint16Array,
): Promise<void> {
  const handle = await open(file);
  try {
    for (let done = 0; done < length; ) {
      const { bytesRead } = await handle.read(target, done, Math.min(length - done, 2 ** 30), offset + done);
      if (bytesRead === 0) throw new UserError(`${file}: shrank while it was read. Run the command again.`);
      done += bytesRead;
    }
  } finally {
    await handle.close();
  }
}

export interface FloatTensor {
  readonly shape: readonly number[];
  readonly values: Float32Array;
}

export async function writeSafetensors(
  file: string,
  tensors: ReadonlyMap<string, FloatTensor>,
  metadata: Readonly<Record<string, string>>,
): Promise<void> {
  const header: Record<string, unknown> = { __metadata__: metadata };
  const data: Uint8Array[] = [];
  let offset = 0;
  for (const [name, { shape, values }] of tensors) {
    header[name] = { dtype: "F32", shape, data_offsets: [offset, offset + values.byteLength] };
    data.push(new Uint8Array(values.buffer, values.byteOffset, values.byteLength));
    offset += values.byteLength;
  }
  const json = JSON.stringify(header);
  // Spaces pad the header so that the data is aligned to 8 bytes.
  const head = Buffer.alloc(8 + roundUp(Buffer.byteLength(json), 8), " ");
  head.writeBigUInt64LE(BigInt(head.length - 8));
  head.write(json, 8);
  await writeWhole(file, [head, ...data]);
}
