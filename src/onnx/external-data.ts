// Where ONNX Runtime finds weights. It takes only paths inside one folder, and follows no link out of it.
import { closeSync, openSync, readSync, realpathSync, statSync } from "node:fs";
import { parse, relative } from "node:path";
import { TensorProto_DataLocation as DataLocation, type ModelProto, type TensorProto } from "onnx-buf";
import { groupBy, sum } from "../base/collections.js";
import { bytes } from "../base/format.js";
import { UserError } from "../base/user-error.js";
import { externalTensors, locationOf } from "./edit-graph.js";

/** A protobuf ends at 2 GiB, and the graph needs some of that. */
const MAX_INLINE_BYTES = 2e9;

/** The bytes of a file that a tensor takes. One with no length runs to the end. */
function rangeOf(tensor: TensorProto): { file: string; offset: number; length: number } {
  const field = (key: string) => Number(tensor.externalData.find((entry) => entry.key === key)?.value ?? 0);
  const [file, offset] = [locationOf(tensor).value, field("offset")];
  return { file, offset, length: field("length") || statSync(file).size - offset };
}

function inline(tensor: TensorProto): void {
  const { file, offset, length } = rangeOf(tensor);
  const rawData = new Uint8Array(length);
  const descriptor = openSync(file, "r");
  try {
    if (readSync(descriptor, rawData, 0, length, offset) < length)
      throw new UserError(`${file}: ends before "${tensor.name}" does. Download or save it again.`);
  } finally {
    closeSync(descriptor);
  }
  Object.assign(tensor, { rawData, externalData: [], dataLocation: DataLocation.DEFAULT });
}

/**
 * Rewrites the full paths of a model's external tensors, in place, as real paths from the root that it returns. Windows
 * has a root for each drive. The drive with most of the weights is taken, and tensors on others, such as an adapter's,
 * are read into the graph.
 */
export function relocateWeights(model: ModelProto): string {
  const tensors = externalTensors(model);
  for (const location of tensors.map(locationOf)) location.value = realpathSync.native(location.value);
  const drives = [...groupBy(tensors, (tensor) => parse(locationOf(tensor).value).root)];
  const sizeOf = (some: readonly TensorProto[]) => sum(some.map((tensor) => rangeOf(tensor).length));
  const [[root, near] = [parse(process.cwd()).root, []], ...others] = drives.sort(
    ([, a], [, b]) => sizeOf(b) - sizeOf(a),
  );
  const far = others.flatMap(([, some]) => some);
  if (sizeOf(far) > MAX_INLINE_BYTES) {
    throw new UserError(
      `${locationOf(far[0]!).value}: ${bytes(sizeOf(far))} of the weights are on another drive than the rest, and at most ${bytes(MAX_INLINE_BYTES)} may be. Move them to ${root}.`,
    );
  }
  far.forEach(inline);
  for (const location of near.map(locationOf)) location.value = relative(root, location.value);
  return root;
}
