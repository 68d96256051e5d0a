import { existsSync } from "node:fs";
import { join } from "node:path";
import { getRepoFolderName, HubApiError, modelInfo } from "@huggingface/hub";
import { isContained, readText, writeWhole } from "../../base/files.js";
import type { ProgressOptions } from "../../base/progress.js";
import { UserError } from "../../base/user-error.js";
import { openFolder, type Repository } from "../repository.js";
import { downloadTo, refusal, unreachable } from "./download.js";
import { hubSettings } from "./settings.js";

const COMMIT = /^[0-9a-f]{40}$/;
const LOOKUP_TIMEOUT_MS = 30_000;

/** `location` is owner/name, with @revision when that is not `main`. */
export async function openHubRepository(location: string, options: ProgressOptions): Promise<Repository> {
  const settings = hubSettings();
  const [id = "", ref = "main"] = location.split("@");
  const folder = join(settings.cache, getRepoFolderName({ name: id, type: "model" }));
  const refFile = join(folder, "refs", ref);
  const identity = { location, name: location.slice(location.indexOf("/") + 1) };

  async function cachedOr(failure: UserError): Promise<Repository> {
    const revision = existsSync(refFile) ? (await readText(refFile)).trim() : ref;
    const snapshot = join(folder, "snapshots", revision);
    if (!existsSync(snapshot)) throw failure;
    return { ...(await openFolder(snapshot)), ...identity, revision, isPartial: true };
  }

  if (settings.offline) {
    return cachedOr(
      new UserError(
        `${location}: not in the cache at ${settings.cache}. Unset HF_HUB_OFFLINE to download it.`,
      ),
    );
  }

  let info: { name: string; sha: string; filePaths: string[] };
  try {
    info = await modelInfo({
      name: id,
      revision: ref,
      hubUrl: settings.endpoint,
      additionalFields: ["sha", "filePaths"],
      // The library's own option rejects tokens that do not start with "hf_", which a mirror may issue.
      fetch: (url) =>
        fetch(url, {
          headers: settings.token ? { authorization: `Bearer ${settings.token}` } : {},
          signal: AbortSignal.timeout(LOOKUP_TIMEOUT_MS),
        }),
    });
  } catch (error) {
    return cachedOr(
      error instanceof HubApiError
        ? refusal(id, error.statusCode, settings)
        : unreachable(id, error, settings),
    );
  }

  const revision = info.sha;
  if (!COMMIT.test(revision)) {
    throw new UserError(`${location}: ${settings.endpoint} named no commit. Check HF_ENDPOINT.`);
  }
  // A cache that is shared read-only still serves what it holds.
  if (ref !== revision) await writeWhole(refFile, revision).catch(() => {});
  const files = info.filePaths.filter(isContained);
  return {
    ...identity,
    revision,
    files,
    async fetch(file) {
      const pointer = join(folder, "snapshots", revision, file);
      if (!existsSync(pointer)) {
        await downloadTo(pointer, { ...options, settings, id: info.name, revision, file, folder });
      }
      return pointer;
    },
  };
}
