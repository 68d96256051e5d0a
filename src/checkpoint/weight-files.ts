// Identifies a checkpoint's files by their content, and notices when they change under a run.
import { createHash } from "node:crypto";
import { createReadStream, realpathSync, statSync } from "node:fs";
import { UserError } from "../base/user-error.js";
import { reused } from "./reuse.js";

/** The hub's cache names each large file by its SHA-256. */
const hashInName = (file: string): string | undefined =>
  /[\\/]blobs[\\/]([0-9a-f]{64})$/.exec(realpathSync(file))?.[1];

/** A file's SHA-256, without reading gigabytes where its name gives it. */
export async function hashFile(file: string): Promise<string> {
  const named = hashInName(file);
  if (named) return named;
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(file, { highWaterMark: 2 ** 22 })) hash.update(chunk);
  return hash.digest("hex");
}

/** The hash of a checkpoint's file. One that has been written again has another change time, and is read again. */
export function hashCheckpointFile(file: string): Promise<string> {
  const { dev, ino, size, ctimeNs } = statSync(file, { bigint: true });
  return reused(["hash", realpathSync(file), [dev, ino, size, ctimeNs].join()], () => hashFile(file));
}

function stampOf(file: string): string | undefined {
  const found = statSync(file, { throwIfNoEntry: false });
  return found && `${found.size} ${found.mtimeMs}`;
}

/**
 * Makes a function that throws once any weights have been written again. Sessions read them from their files long after
 * those were hashed, as when training saves over an adapter. A file that is gone is still whole where it is mapped.
 */
export function watchWeights(files: Iterable<string>): () => void {
  // Two runs that download a file at once both write it, with the same content.
  const stamps = [...files]
    .filter((file) => !file.endsWith(".json") && !hashInName(file))
    .map((file) => [file, stampOf(file)] as const);
  return () => {
    const changed = stamps.find(([file, stamp]) => (stampOf(file) ?? stamp) !== stamp);
    if (changed) {
      throw new UserError(
        `${changed[0]}: changed while it was in use. Run the command again, on weights that nothing writes to.`,
      );
    }
  };
}
