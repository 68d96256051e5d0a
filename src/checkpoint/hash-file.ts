import { createHash } from "node:crypto";
import { createReadStream, realpathSync } from "node:fs";

/** The hub's cache names each large file by its SHA-256. */
export const hashInName = (file: string): string | undefined =>
  /[\\/]blobs[\\/]([0-9a-f]{64})$/.exec(realpathSync(file))?.[1];

/** A file's SHA-256, without reading gigabytes where its name gives it. */
export async function hashFile(file: string): Promise<string> {
  const named = hashInName(file);
  if (named) return named;
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(file, { highWaterMark: 2 ** 22 })) hash.update(chunk);
  return hash.digest("hex");
}
