import { z } from "zod";
import { validate } from "../base/json.js";
import { UserError } from "../base/user-error.js";
import { readTranscripts } from "../transcripts/import/read-transcripts.js";
import type { Transcript } from "../transcripts/transcript.js";
import { applyLabels, readLabels } from "./labels.js";
import { type Manifest, readManifest, transcriptsFile } from "./manifest.js";
import { parseTensorName, readShards, type Shard } from "./shards.js";

export interface Store {
  readonly folder: string;
  readonly manifest: Manifest;
  readonly transcripts: readonly Transcript[];
  /** The layers held at each position, ascending. */
  readonly layers: ReadonlyMap<string, readonly number[]>;
  readonly shards: readonly Shard[];
}

const openedStore = z.object({
  folder: z.string(),
  manifest: z.object({ checkpoint: z.object({ name: z.string() }) }),
  transcripts: z.instanceof(Array),
  layers: z.instanceof(Map),
  shards: z.instanceof(Array),
});

export const isOpenedStore = (value: unknown): value is Store => openedStore.safeParse(value).success;

/** For an option that takes a store. */
export const storeSchema = z.custom<string | Store>(
  (value) => (typeof value === "string" && value !== "") || isOpenedStore(value),
  "Give a store's folder, or a store from openStore",
);

export const storeFolder = (store: string | Store): string =>
  typeof store === "string" ? store : store.folder;

/** Reads the manifest, the transcripts and the shards' headers. Activations stay on disk. An opened store passes through. */
export async function openStore(store: string | Store): Promise<Store> {
  const folder = validate(storeSchema, store, "The argument `store`");
  if (typeof folder !== "string") return folder;
  const manifest = await readManifest(folder);
  if (manifest.complete === false) {
    throw new UserError(
      `${folder}: extraction did not finish. Run the same "probe extract" again to resume.`,
    );
  }
  const transcripts = applyLabels(await readTranscripts(transcriptsFile(folder)), await readLabels(folder));
  const shards = await readShards(folder, manifest.shards);

  const layers = new Map<string, number[]>();
  for (const name of new Set(shards.flatMap((shard) => [...shard.tensors.keys()]))) {
    const { position, layer } = parseTensorName(name)!;
    layers.set(
      position,
      [...(layers.get(position) ?? []), layer].sort((a, b) => a - b),
    );
  }
  return { folder, manifest, transcripts, layers, shards };
}
