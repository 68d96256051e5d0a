// Downloads one file into Python's cache: `blobs/<ETag>`, with a link to it from the commit's snapshot.
import { createReadStream, createWriteStream, existsSync, statSync } from "node:fs";
import { link, mkdir, rename, rm, symlink } from "node:fs/promises";
import { basename, dirname, join, relative } from "node:path";
import { pipeline } from "node:stream/promises";
import { writeWhole } from "../../base/files.js";
import { type Lock, tryLock } from "../../base/lock.js";
import { announce, startTask } from "../../base/progress.js";
import { backoff, pause } from "../../base/retry.js";
import { explainFileError, UserError } from "../../base/user-error.js";
import { hashFile } from "../weight-files.js";
import { type Hub, HubFailure, request, retrying } from "./client.js";

/** One file of a repository, and where it is cached. */
export interface Download {
  readonly id: string;
  readonly revision: string;
  readonly file: string;
  /** The repository's folder in the cache. */
  readonly folder: string;
}

/** What the hub says of a file before it is fetched. */
interface Blob {
  readonly etag: string;
  readonly size?: number;
}

/** Sizes and ranges count the file's own bytes, so nothing may be compressed on the way. */
const requestFor = ({ id, revision, file }: Download, range?: string) => ({
  id,
  subject: `${id}/${file}`,
  path: `${id}/resolve/${revision}/${file.split("/").map(encodeURIComponent).join("/")}`,
  headers: { "accept-encoding": "identity", ...(range && { range }) },
});

/** The hub names a large file's ETag and size as it redirects to its storage. A mirror may first redirect elsewhere. */
function describe(hub: Hub, download: Download): Promise<Blob> {
  const asked = { ...requestFor(download), method: "HEAD" as const, timeout: hub.timeouts.lookup };
  return request(
    hub,
    { ...asked, stopsAt: ({ headers }) => headers.has("x-linked-etag") },
    async ({ headers, ok }) => {
      const [, etag] =
        /^(?:W\/)?"?([\w-]+)"?$/.exec(headers.get("x-linked-etag") ?? headers.get("etag") ?? "") ?? [];
      if (!etag) {
        throw new UserError(
          `${asked.subject}: ${hub.endpoint} sent no ETag. Check that HF_ENDPOINT is a Hugging Face hub.`,
        );
      }
      const length = ok && !headers.has("content-encoding") && headers.get("content-length");
      return { etag, size: Number(headers.get("x-linked-size") ?? length) || undefined };
    },
  );
}

const sizeOf = (file: string): number => statSync(file, { throwIfNoEntry: false })?.size ?? 0;

/** Adds what is missing to a partial file, or writes it anew if the server will send only the whole. */
function fetchRest(hub: Hub, download: Download, { size }: Blob, partial: string): Promise<void> {
  // Without a size, a file that is already whole could not be told from one that is not.
  const have = size !== undefined && sizeOf(partial) < size ? sizeOf(partial) : 0;
  const asked = {
    ...requestFor(download, have > 0 ? `bytes=${have}-` : undefined),
    timeout: hub.timeouts.download,
  };
  return request(hub, asked, async ({ status, headers, body }, extend) => {
    const start = status === 206 ? Number(/\d+/.exec(headers.get("content-range") ?? "")?.[0]) : 0;
    if (start !== 0 && start !== have) {
      await rm(partial, { force: true });
      throw new Error("it sent another part of the file");
    }
    const total = size ?? Number(headers.get("content-length"));
    const advance = startTask(hub, `Downloading ${download.file}`, total, "bytes", start);
    let fault: unknown;
    // A lost connection ends the stream as though it were done, so that every byte that came is written.
    async function* chunks() {
      try {
        for await (const chunk of body ?? []) {
          extend();
          advance(chunk.length);
          yield chunk;
        }
      } catch (error) {
        fault = error;
      }
    }
    await pipeline(chunks, createWriteStream(partial, { flags: start > 0 ? "a" : "w", flush: true })).catch(
      (error) => {
        throw explainFileError(error, partial);
      },
    );
    if (fault) throw fault;
    if (sizeOf(partial) < (size ?? 0)) throw new Error("it ended early");
  });
}

/** A large file's ETag is its SHA-256. A small one's is a hash in Git, or whatever a mirror chooses. */
async function isIntact(file: string, { etag, size }: Blob): Promise<boolean> {
  if (size !== undefined && sizeOf(file) !== size) return false;
  return !/^[0-9a-f]{64}$/.test(etag) || (await hashFile(file)) === etag;
}

/** The partial file outlives a failure or an interruption, and the next run goes on from its end. */
async function fetchBlob(hub: Hub, download: Download, blob: Blob, path: string, lock: Lock): Promise<void> {
  // Python's older releases append to `<ETag>.incomplete` under a lock of their own, so this has another name.
  const partial = `${path}.probe.incomplete`;
  await mkdir(dirname(path), { recursive: true });
  let mismatches = 0;
  async function attempt(): Promise<void> {
    if (sizeOf(partial) !== blob.size) await fetchRest(hub, download, blob, partial);
    lock.check();
    if (await isIntact(partial, blob)) return rename(partial, path);
    await rm(partial);
    // The damage may have been in what an earlier run left, so the file gets one fresh start.
    throw new HubFailure(
      requestFor(download).subject,
      "the download does not match its checksum",
      "Check any proxy or mirror, and run the command again.",
      { mayPass: ++mismatches === 1 },
    );
  }
  await retrying(hub, attempt, () => sizeOf(partial));
}

/** The jobs of an array all want the same files, so one downloads each while the others wait. */
async function waitForLock(hub: Hub, { folder, file }: Download, etag: string): Promise<Lock> {
  for (let tries = 1; ; tries++) {
    const lock = await tryLock(join(hub.cache, ".locks", basename(folder), `${etag}.probe`), folder);
    if (typeof lock !== "string") return lock;
    if (tries === 1) announce(hub, `Waiting for ${lock}, which is downloading ${file}.`);
    await pause(backoff(tries));
  }
}

/** Windows allows symbolic links only in developer mode, and some disks have no links at all. */
async function point(pointer: string, blob: string, { symlinks }: Hub): Promise<void> {
  await mkdir(dirname(pointer), { recursive: true });
  await rm(pointer, { force: true });
  const duplicate = () => link(blob, pointer).catch(() => writeWhole(pointer, createReadStream(blob)));
  await (symlinks ? symlink(relative(dirname(pointer), blob), pointer).catch(duplicate) : duplicate());
}

export async function downloadTo(pointer: string, hub: Hub, download: Download): Promise<void> {
  const blob = await retrying(hub, () => describe(hub, download));
  const path = join(download.folder, "blobs", blob.etag);
  const lock = await waitForLock(hub, download, blob.etag);
  try {
    if (!existsSync(path)) await fetchBlob(hub, download, blob, path, lock);
    if (!existsSync(pointer)) await point(pointer, path, hub);
  } catch (error) {
    throw explainFileError(error);
  } finally {
    lock.release();
  }
}
