import { readdir } from "node:fs/promises";
import { basename, dirname, join, posix, resolve } from "node:path";
import type { ZodType } from "zod";
import { readStart } from "../base/files.js";
import { readJson } from "../base/json.js";
import { UserError } from "../base/user-error.js";

/** A model's or adapter's files, in a folder or on the hub. */
export interface Repository {
  /** An absolute path or a hub id: what opens it again, from anywhere. */
  readonly location: string;
  readonly name: string;
  /** The hub's commit. */
  readonly revision?: string;
  /** The folder above this one, where a training run may keep its tokenizer and chat template. */
  readonly parent?: Repository;
  /** Whether `files` is inferred from what earlier runs left in the cache. */
  readonly isPartial?: boolean;
  /** Relative paths, with forward slashes. */
  readonly files: readonly string[];
  /** The file's path on this machine, downloading it first if need be. */
  fetch(file: string): Promise<string>;
}

const LFS_POINTER = "version https://git-lfs";

/** Files in a folder and two levels of subfolders, which is as deep as exporters go. */
async function listFiles(folder: string, depth = 2): Promise<string[]> {
  const files: string[] = [];
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (entry.name.startsWith(".") || entry.name === "node_modules") continue;
    if (!entry.isDirectory()) files.push(entry.name);
    else if (depth > 0) {
      const inner = await listFiles(join(folder, entry.name), depth - 1).catch(() => []);
      files.push(...inner.map((file) => `${entry.name}/${file}`));
    }
  }
  return files.sort();
}

async function checkedFile(path: string): Promise<string> {
  if ((await readStart(path, LFS_POINTER.length)) === LFS_POINTER) {
    throw new UserError(`${path}: a Git LFS pointer, not the file itself. Run "git lfs pull" in its folder.`);
  }
  return path;
}

const folderWith = (location: string, files: readonly string[]): Repository => ({
  location,
  name: basename(location),
  files,
  fetch: (file) => checkedFile(join(location, file)),
});

export async function openFolder(folder: string): Promise<Repository> {
  const location = resolve(folder);
  const parent = folderWith(dirname(location), await listFiles(dirname(location), 0).catch(() => []));
  return { ...folderWith(location, await listFiles(location)), parent };
}

export async function requireFile(repository: Repository, file: string, remedy: string): Promise<string> {
  if (repository.files.includes(file)) return repository.fetch(file);
  const inner = repository.files
    .filter((other) => other.endsWith(`/${file}`))
    .map((other) => posix.dirname(other))
    .sort(new Intl.Collator("en", { numeric: true }).compare);
  if (inner.length > 1 && inner.every((folder) => /^checkpoint-\d+$/.test(folder))) {
    throw new UserError(
      `${repository.location}: has no ${file}, but holds ${inner.length} snapshots of a training run, "${inner[0]}" to "${inner.at(-1)}". Give one of them, or all to "probe run", as a path that ends in /checkpoint-* under the study's "checkpoints".`,
    );
  }
  const hint = inner.length > 0 ? ` Its folder "${inner[0]}" has one.` : "";
  throw new UserError(`${repository.location}: has no ${file}.${hint} ${remedy}`);
}

export async function optionalJson<T>(
  repository: Repository,
  file: string,
  schema: ZodType<T>,
): Promise<T | undefined> {
  return repository.files.includes(file) ? readJson(await repository.fetch(file), schema) : undefined;
}
