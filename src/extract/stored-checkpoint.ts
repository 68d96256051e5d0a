// Finds the way back from a store, or from a file in one, to the checkpoint that made it.
import { dirname, resolve } from "node:path";
import { UserError } from "../base/user-error.js";
import type { CheckpointOptions } from "../checkpoint/open-checkpoint.js";
import { isStore, type Manifest, readManifest } from "../store/manifest.js";

type StoredCheckpoint = Manifest["checkpoint"];

export const namesCheckpoint = ({ model, adapter }: CheckpointOptions): boolean => !!(model || adapter);

/**
 * The options that open a store's checkpoint again, with any that the user gave in their place. A model or adapter
 * that the user names takes only its precision from the store. Undefined if neither says where the model is.
 */
export function reopenOptions(
  { source }: StoredCheckpoint,
  given: CheckpointOptions = {},
): CheckpointOptions | undefined {
  const base = namesCheckpoint(given) ? given : source;
  return (
    base && {
      model: base.model,
      adapter: base.adapter,
      variant: given.variant ?? base.variant,
      chatTemplate: given.chatTemplate ?? base.chatTemplate,
      precision: given.precision ?? source?.precision,
    }
  );
}

/** The checkpoint of each store that holds a file, at any depth, nearest first. */
export async function enclosingCheckpoints(file: string): Promise<StoredCheckpoint[]> {
  const found: StoredCheckpoint[] = [];
  for (let path = resolve(file); dirname(path) !== path; path = dirname(path)) {
    try {
      if (isStore(dirname(path))) found.push((await readManifest(dirname(path))).checkpoint);
    } catch (error) {
      // Other programs name their files manifest.json too.
      if (!(error instanceof UserError)) throw error;
    }
  }
  return found;
}
