// A repository on the hub. Its files are downloaded on demand into the cache that Python uses.

import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { copyFile, mkdir, rm, symlink } from "node:fs/promises";
import { dirname, join, posix, relative } from "node:path";
import { getRepoFolderName, HubApiError, modelInfo } from "@huggingface/hub";
import { isContained, readText, writeWhole } from "../../base/files.js";
import { suggest } from "../../base/options.js";
import { type ProgressOptions, startTask } from "../../base/progress.js";
import { UserError } from "../../base/user-error.js";
import { openFolder, type Repository } from "../repository.js";
import { authorization, gated, type HubSettings, hubSettings, refusal, unreachable } from "./client.js";
import { formatHubName, type HubName } from "./hub-name.js";

const COMMIT = /^[0-9a-f]{40}$/;
const LOOKUP_TIMEOUT_MS = 30_000;

const foldersIn = (files: readonly string[]): string[] => [
  ...new Set(files.flatMap((file) => (file.includes("/") ? file.split("/", 1) : []))),
];

/** A repository, or one folder of it as though that were a repository. */
export async function openHubRepository(name: HubName, options: ProgressOptions): Promise<Repository> {
  const root = await openRoot({ ...name, folder: "" }, options);
  if (!name.folder) return root;
  const prefix = `${name.folder}/`;
  const files = root.files.filter((file) => file.startsWith(prefix)).map((file) => file.slice(prefix.length));
  if (files.length === 0) {
    throw new UserError(
      `${root.location}: has no folder "${name.folder}". ${suggest(name.folder, foldersIn(root.files)) || "Leave the folder out."}`,
    );
  }
  const location = formatHubName(name);
  return {
    ...root,
    location,
    name: location.slice(location.indexOf("/") + 1).replaceAll("/", "-"),
    root,
    files,
    fetch: (file) => root.fetch(prefix + file),
  };
}

/** The folders directly inside a repository or a folder of one, each with the location that opens it at the same revision. */
export async function listHubFolders(
  name: HubName,
  options: ProgressOptions = {},
): Promise<{ name: string; location: string }[]> {
  return foldersIn((await openHubRepository(name, options)).files).map((inner) => ({
    name: inner,
    location: formatHubName({ ...name, folder: posix.join(name.folder, inner) }),
  }));
}

async function openRoot(name: HubName, options: ProgressOptions): Promise<Repository> {
  const settings = hubSettings();
  const { id, ref = "main" } = name;
  const location = formatHubName(name);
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
          headers: authorization(settings),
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

/** One file of a repository, and where it is cached. */
interface Download extends ProgressOptions {
  readonly settings: HubSettings;
  readonly id: string;
  readonly revision: string;
  readonly file: string;
  /** The repository's folder in the cache. */
  readonly folder: string;
}

async function request(download: Download, init: RequestInit, movedTo?: URL): Promise<Response> {
  const { settings, id, revision, file } = download;
  const url = `${settings.endpoint}/${id}/resolve/${revision}/${file.split("/").map(encodeURIComponent).join("/")}`;
  const headers = { "accept-encoding": "identity", ...authorization(settings) };
  const response = await fetch(movedTo ?? url, { ...init, headers }).catch((error) => {
    throw unreachable(id, error, settings);
  });
  if (response.status === 401 || response.status === 403) throw gated(id, settings);
  if (response.status >= 400) throw refusal(`${id}/${file}`, response.status, settings);
  return response;
}

/**
 * A file's bytes, checked against its ETag when that is a SHA-256, as for large files. A small file's is a Git hash.
 */
async function* checkedBytes(download: Download, etag: string): AsyncGenerator<Uint8Array> {
  const { id, file, settings } = download;
  const response = await request(download, {});
  const size = Number(response.headers.get("content-length"));
  const advance = startTask(download, `Downloading ${file}`, size, "bytes");
  const hash = createHash("sha256");
  try {
    for await (const chunk of response.body ?? []) {
      hash.update(chunk);
      advance(chunk.length);
      yield chunk;
    }
  } catch (error) {
    throw unreachable(id, error, settings);
  }
  if (/^[0-9a-f]{64}$/.test(etag) && hash.digest("hex") !== etag) {
    throw new UserError(`${id}/${file}: the download does not match its checksum. Run the command again.`);
  }
}

const MAX_REDIRECTS = 5;

/** The hub names a file's ETag before it redirects to its storage. A mirror may first redirect within itself. */
async function etagOf(download: Download, movedTo?: URL, redirects = 0): Promise<string | undefined> {
  const { headers, url } = await request(download, { method: "HEAD", redirect: "manual" }, movedTo);
  const location = headers.get("location");
  const next = location === null ? undefined : new URL(location, url);
  if (!headers.has("x-linked-etag") && next?.origin === new URL(url).origin && redirects < MAX_REDIRECTS) {
    return etagOf(download, next, redirects + 1);
  }
  return /^(?:W\/)?"?([\w-]+)"?$/.exec(headers.get("x-linked-etag") ?? headers.get("etag") ?? "")?.[1];
}

/** Stores a file as Python does: `blobs/<ETag>`, with a link to it from the revision's snapshot. */
async function downloadTo(pointer: string, download: Download): Promise<void> {
  const etag = await etagOf(download);
  if (!etag) {
    throw new UserError(
      `${download.id}/${download.file}: ${download.settings.endpoint} sent no ETag. Check that HF_ENDPOINT is a Hugging Face hub.`,
    );
  }
  const blob = join(download.folder, "blobs", etag);
  if (!existsSync(blob)) await writeWhole(blob, checkedBytes(download, etag));
  await mkdir(dirname(pointer), { recursive: true });
  await rm(pointer, { force: true });
  // Windows allows symbolic links only in developer mode.
  await symlink(relative(dirname(pointer), blob), pointer).catch(() => copyFile(blob, pointer));
}
