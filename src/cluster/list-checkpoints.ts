// The checkpoints that a study lists, with its patterns expanded and its paths made absolute.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, resolve } from "node:path";
import { fileName } from "../base/files.js";
import { UserError } from "../base/user-error.js";
import { parseHubName } from "../checkpoint/hub/hub-name.js";
import type { CheckpointOptions } from "../checkpoint/open-checkpoint.js";
import type { StudyFile } from "../study/study-file.js";
import { type Match, matchLocally, matchOnHub, parsePattern } from "./patterns.js";
import type { RunSpec } from "./run-schema.js";

/** The options that say which checkpoint is opened. */
export type Source = Pick<CheckpointOptions, "model" | "adapter" | "variant" | "chatTemplate">;

export interface ListedCheckpoint extends Pick<Match, "fault"> {
  /** Unique in the study, and safe as a folder's name. */
  readonly name: string;
  readonly source: Source;
}

/** A folder's name, normalised so that it is the same however a system encodes accents. */
export const folderName = (name: string): string => fileName(name.normalize());

/** A path in the study, made absolute. */
export const fromStudy = (path: string, folder: string): string =>
  resolve(folder, path.replace(/^~(?=\/)/, homedir));

export function locate(path: string, folder: string, place: string): string {
  const found = fromStudy(path, folder);
  if (existsSync(found)) return found;
  throw new UserError(
    `${place}: there is no ${found}. Correct the path, which starts from the study's folder.`,
  );
}

/** A name that is not a path from here or from the study is left for the hub. */
const isPath = (name: string, folder: string): boolean =>
  /^[./~]/.test(name) || existsSync(resolve(folder, name)) || existsSync(name);

/** The folders that a name stands for, if it is a pattern. */
async function matchesOf(name: string, folder: string, place: string): Promise<Match[] | undefined> {
  const pattern = parsePattern(name, place);
  if (!pattern) return undefined;
  const [path = "", ref] = name.split("@");
  const parent = isPath(pattern.above, folder)
    ? undefined
    : parseHubName(pattern.above + (ref ? `@${ref}` : ""));
  if (!parent && !isPath(pattern.above, folder) && ref?.includes("*"))
    throw new UserError(`${place}: a "*" stands for folders, and not for revisions. List each revision.`);
  const matches = await (parent && path.includes("*")
    ? matchOnHub(parent, parsePattern(path, place)!)
    : matchLocally({ ...pattern, above: locate(pattern.above, folder, place) }));
  if (matches.length > 0) return matches;
  throw new UserError(
    `${place}: no folder fits "${name}". Correct the pattern, or wait for training to save one.`,
  );
}

async function expand({ spec, folder, placeOf }: StudyFile<RunSpec>, index: number) {
  const { name, chat_template, ...entry } = spec.checkpoints[index]!;
  const place = (key: string) => placeOf("checkpoints", index, key);
  const located = (key: "model" | "adapter") => {
    const given = entry[key];
    return given && (isPath(given, folder) ? locate(given, folder, place(key)) : given);
  };
  const named = (stem: string) => (entry.variant ? `${stem}-${entry.variant}` : stem);
  const chatTemplate = chat_template && locate(chat_template, folder, place("chat_template"));
  const key = entry.adapter ? "adapter" : "model";
  if (entry.adapter && entry.model?.includes("*"))
    throw new UserError(`${place("model")}: an adapter has one base. Put the pattern in "adapter".`);
  const common = { model: entry.adapter && located("model"), variant: entry.variant, chatTemplate };
  const matches = await matchesOf(entry[key]!, folder, place(key));
  return (
    matches?.map(({ folder, step, location, fault }) => ({
      name: name === undefined ? named(folder) : `${name}-${step}`,
      source: { ...common, [key]: location },
      fault,
    })) ?? [
      { name: name ?? named(basename(entry[key]!, ".onnx")), source: { ...common, [key]: located(key) } },
    ]
  );
}

export async function listCheckpoints(file: StudyFile<RunSpec>): Promise<ListedCheckpoint[]> {
  const listed = new Map<string, ListedCheckpoint>();
  for (const index of file.spec.checkpoints.keys()) {
    for (const each of await expand(file, index)) {
      const name = folderName(each.name);
      // Some file systems take "Base" and "base" for one folder.
      if (name === "" || listed.has(name.toLowerCase())) {
        throw new UserError(
          `${file.placeOf("checkpoints", index)}: give this checkpoint a "name" of its own${name && `, as "${name}" is taken`}.`,
        );
      }
      listed.set(name.toLowerCase(), { ...each, name });
    }
  }
  return [...listed.values()];
}
