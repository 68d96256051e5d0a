// Which files a repository has at a commit. The cache holds only those that some program wanted, so it cannot say by itself.
import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { join, posix } from "node:path";
import { z } from "zod";
import { isContained, readText, writeWhole } from "../../base/files.js";
import { readJson } from "../../base/json.js";
import { UserError } from "../../base/user-error.js";
import { openFolder } from "../repository.js";
import { type Hub, request } from "./client.js";
import { formatHubName, type HubName, parentOf } from "./hub-name.js";

export interface Listing {
  readonly revision: string;
  readonly files: readonly string[];
  /** Whether the cache has no list for this commit, so that `files` is inferred from what it holds. */
  readonly isPartial?: boolean;
}

export const isCommit = (ref = ""): boolean => /^[0-9a-f]{40}$/.test(ref);

export const cacheFolder = ({ cache }: Hub, { id }: HubName): string =>
  join(cache, `models--${id.replace("/", "--")}`);

const refFile = (hub: Hub, name: HubName): string => join(cacheFolder(hub, name), "refs", name.ref ?? "main");

/** Our list holds only names. Python's, in `trees/`, also needs hashes that the hub gives in another request. */
const listFile = (folder: string, revision: string): string => join(folder, ".probe", `${revision}.json`);

const infoSchema = z.object({
  sha: z.string().refine(isCommit),
  siblings: z.array(z.object({ rfilename: z.string() })),
});

/** Asks the hub once, and keeps its answer in the cache. */
export async function fetchListing(hub: Hub, name: HubName): Promise<Listing> {
  const { id, ref = "main" } = name;
  const subject = formatHubName(name);
  const path = `api/models/${id}/revision/${encodeURIComponent(ref)}?expand=sha&expand=siblings`;
  const info = await request(hub, { subject, id, path, timeout: hub.timeouts.lookup }, async (response) =>
    response.headers.get("content-type")?.includes("html") ? undefined : response.json(),
  );
  const { sha: revision, siblings } = infoSchema.safeParse(info).data ?? {};
  if (!revision || !siblings)
    throw new UserError(`${subject}: ${hub.endpoint} named no commit. Check HF_ENDPOINT.`);
  const files = siblings.map(({ rfilename }) => rfilename).filter(isContained);
  const folder = cacheFolder(hub, name);
  try {
    // Python takes a cache for damaged if a reference has no snapshot.
    await mkdir(join(folder, "snapshots", revision), { recursive: true });
    if (!existsSync(listFile(folder, revision)))
      await writeWhole(listFile(folder, revision), JSON.stringify(files));
    if (ref !== revision) await writeWhole(refFile(hub, name), revision);
  } catch {
    // A cache that is shared read-only still serves what it holds.
  }
  return { revision, files };
}

const treeSchema = z
  .object({ format_version: z.literal(1), files: z.record(z.string(), z.unknown()) })
  .transform(({ files }) => Object.keys(files));

/** A list that is absent or damaged is only one that must be asked for again. */
const readList = (file: string, schema: z.ZodType<string[]>) => readJson(file, schema).catch(() => undefined);

/**
 * The files of a snapshot that has no list. Those whose absence would silently change the tokens or where a response
 * ends are taken to exist, and so fail when they are needed, unless Python noted in `.no_exist` that they do not.
 */
async function inferFiles(folder: string, revision: string, subfolder: string): Promise<string[]> {
  const snapshot = join(folder, "snapshots", revision);
  const held = new Set<string>();
  const doubtful: string[] = [];
  for (const inner of new Set([parentOf(subfolder), subfolder])) {
    const { files } = existsSync(join(snapshot, inner))
      ? await openFolder(join(snapshot, inner))
      : { files: [] as string[] };
    for (const file of files) held.add(posix.join(inner, file));
    const config = files.includes("tokenizer_config.json")
      ? await readText(join(snapshot, inner, "tokenizer_config.json"))
      : "";
    const wanted = [
      "tokenizer.json",
      "tokenizer_config.json",
      ...(config.includes('"chat_template"') ? [] : ["chat_template.jinja"]),
      ...(files.includes("config.json") ? ["generation_config.json"] : []),
    ];
    if (inner === "" || files.length > 0) doubtful.push(...wanted.map((file) => posix.join(inner, file)));
  }
  return [
    ...new Set([
      ...held,
      ...doubtful.filter((file) => !existsSync(join(folder, ".no_exist", revision, file))),
    ]),
  ];
}

/** What the cache knows of the commit at which it last saw a revision. */
export async function cachedListing(hub: Hub, name: HubName): Promise<Listing | undefined> {
  const [folder, ref] = [cacheFolder(hub, name), refFile(hub, name)];
  const revision = isCommit(name.ref) ? name.ref! : (await readText(ref).catch(() => "")).trim();
  if (!revision || !existsSync(join(folder, "snapshots", revision))) return undefined;
  const files =
    (await readList(listFile(folder, revision), z.array(z.string()))) ??
    (await readList(join(folder, "trees", `${revision}.json`), treeSchema));
  return files
    ? { revision, files: files.filter(isContained) }
    : { revision, files: await inferFiles(folder, revision, name.folder), isPartial: true };
}
