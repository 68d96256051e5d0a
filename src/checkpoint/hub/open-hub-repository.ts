// A repository on the hub. Its files are downloaded on demand into the cache that Python uses.
import { existsSync } from "node:fs";
import { join, posix } from "node:path";
import { suggest } from "../../base/options.js";
import { announce, type ProgressOptions } from "../../base/progress.js";
import { UserError } from "../../base/user-error.js";
import type { Repository } from "../repository.js";
import { reused } from "../reuse.js";
import { type Hub, HubFailure, retrying } from "./client.js";
import { downloadTo } from "./download.js";
import { formatHubName, type HubName, parentOf } from "./hub-name.js";
import { cachedListing, cacheFolder, fetchListing, isCommit, type Listing } from "./listing.js";
import { hubSettings } from "./settings.js";

/** A repository's files. `cutOff` is present where none can be downloaded, and says what would allow that. */
type Found = Listing & { readonly cutOff?: string };

/**
 * The cache answers for a commit, which cannot change, and for a branch only on a machine with no way to the hub. A hub
 * that fails is asked again and then ends the run, as the branch may have moved.
 */
async function findFiles(hub: Hub, name: HubName): Promise<Found> {
  const location = formatHubName(name);
  const cached = await cachedListing(hub, name);
  if (hub.offline) {
    const cutOff = `Unset ${hub.offline} to download it.`;
    if (cached) return { ...cached, cutOff };
    throw new UserError(`${location}: not in the cache at ${hub.cache}. ${cutOff}`);
  }
  if (cached && !cached.isPartial && isCommit(name.ref)) return cached;
  const commit = cached?.revision.slice(0, 7);
  let isFirst = true;
  async function attempt(): Promise<Found> {
    try {
      return await fetchListing(hub, name);
    } catch (error) {
      if (!(cached && isFirst && error instanceof HubFailure && error.details.noRoute)) throw error;
      announce(hub, `${location}: using commit ${commit} from the cache, as ${error.finding}.`);
      return { ...cached, cutOff: `Run the command once where ${hub.endpoint} can be reached.` };
    } finally {
      isFirst = false;
    }
  }
  return retrying(hub, attempt).catch((error) => {
    if (!cached || !(error instanceof HubFailure)) throw error;
    throw new UserError(`${error.message} To use commit ${commit} from the cache, set HF_HUB_OFFLINE=1.`);
  });
}

const foldersIn = (files: readonly string[]): string[] => [
  ...new Set(files.flatMap((file) => (file.includes("/") ? file.split("/", 1) : []))),
];

/** A repository, or one folder of it as though that were a repository. */
export async function openHubRepository(name: HubName, { onProgress }: ProgressOptions): Promise<Repository> {
  const hub = { ...hubSettings(), onProgress };
  // A branch that moves while a study runs does not change its later checkpoints.
  const key = ["listing", hub.endpoint, hub.cache, name.id, name.ref];
  const { revision, files, isPartial, cutOff } = await reused(key, () => findFiles(hub, name));
  const folder = cacheFolder(hub, name);
  const snapshot = join(folder, "snapshots", revision);

  async function fetch(file: string): Promise<string> {
    const pointer = join(snapshot, file);
    if (existsSync(pointer)) return pointer;
    if (cutOff) {
      const lack = isPartial
        ? `the cache does not show whether it has ${file}`
        : `${file} is not in the cache`;
      const asItIs = isPartial
        ? ` To use the cached files as they are, give ${join(snapshot, name.folder)}.`
        : "";
      throw new UserError(`${name.id}: ${lack}. ${cutOff}${asItIs}`);
    }
    await downloadTo(pointer, hub, { id: name.id, revision, file, folder });
    return pointer;
  }

  function view(inner: string): Repository {
    const [location, prefix] = [formatHubName({ ...name, folder: inner }), inner && `${inner}/`];
    return {
      location,
      name: formatHubName({
        ...name,
        id: posix.join(name.id, inner).split("/").slice(1).join("-"),
        folder: "",
      }),
      revision,
      isPartial,
      files: files.filter((file) => file.startsWith(prefix)).map((file) => file.slice(prefix.length)),
      fetch: (file) => fetch(prefix + file),
    };
  }

  const root = view("");
  if (!name.folder) return root;
  const above = parentOf(name.folder);
  const repository = { ...view(name.folder), parent: view(above) };
  if (repository.files.length > 0) return repository;
  const choices = foldersIn(repository.parent.files).map((inner) => posix.join(above, inner));
  throw new UserError(
    isPartial
      ? `${repository.location}: not in the cache at ${hub.cache}. ${cutOff}`
      : `${root.location}: has no folder "${name.folder}". ${suggest(name.folder, choices) || "Leave the folder out."}`,
  );
}

/** The folders directly inside a repository or a folder of one, each with the location that opens it at the same revision. */
export async function listHubFolders(
  name: HubName,
  options: ProgressOptions = {},
): Promise<{ name: string; location: string }[]> {
  const { location, files, isPartial } = await openHubRepository(name, options);
  if (isPartial) {
    throw new UserError(
      `${location}: the cache has no list of its folders. Run the command once with access to the hub, or name each folder.`,
    );
  }
  return foldersIn(files).map((inner) => ({
    name: inner,
    location: formatHubName({ ...name, folder: posix.join(name.folder, inner) }),
  }));
}
