// A pattern such as "run/checkpoint-*", which stands for the folders that a training run saved, here or on the hub.
import { statSync } from "node:fs";
import { join, posix } from "node:path";
import escapeRegExp from "escape-string-regexp";
import { distinct } from "../base/collections.js";
import { namesIn } from "../base/files.js";
import { UserError } from "../base/user-error.js";
import { formatHubName, type HubName } from "../checkpoint/hub/hub-name.js";
import { readHeader } from "../safetensors.js";

/** A pattern, cut around the part that has the star: "run", "checkpoint-*" and what lies below, as in "adapter". */
export interface Pattern {
  readonly above: string;
  readonly part: string;
  readonly below: string;
}

export interface Match {
  /** The name of the folder that fits the star's part. */
  readonly folder: string;
  /** What the star stands for. */
  readonly step: string;
  /** The path or hub name that opens it. */
  readonly location: string;
  /** Why it cannot be run yet. */
  readonly fault?: string | undefined;
}

interface Folder {
  readonly location: string;
  /** The files directly inside it. */
  readonly files: readonly string[];
}

/** Undefined for a name that has no star. A hub's "@revision" stays at the end of `below` or `part`. */
export function parsePattern(name: string, place: string): Pattern | undefined {
  if (!name.includes("*")) return undefined;
  const [, above = "", part, below = ""] = /^([^*]*[\\/])?([^*\\/]*\*[^*\\/]*)([^*]*)$/.exec(name) ?? [];
  if (part === undefined)
    throw new UserError(`${place}: "${name}" has more than one "*". List each run apart.`);
  return { above, part, below };
}

/** The names that fit, each with what its star stands for, in step order. Those without a number come last. */
function fitting(names: readonly string[], part: string): Pick<Match, "folder" | "step">[] {
  const pattern = new RegExp(`^${part.split("*").map(escapeRegExp).join("(.+)")}$`);
  const { compare } = new Intl.Collator("en", { numeric: true });
  const isNumbered = (step: string) => Number(/\d/.test(step));
  return names
    .flatMap((folder) => {
      const step = pattern.exec(folder)?.[1];
      return step === undefined || folder.startsWith(".") ? [] : { folder, step };
    })
    .sort((a, b) => isNumbered(b.step) - isNumbered(a.step) || compare(a.step, b.step));
}

/** Files that decide what is computed, and whose absence would otherwise go unnoticed or be misread. */
const TELLING = /^((adapter_|generation_|tokenizer_)?config\.json|tokenizer\.json|chat_template\.jinja)$/;

/** What each kind of weights is saved with. */
const COMPANIONS = [
  [/^adapter_model\.safetensors$/, "adapter_config.json"],
  [/^model.*\.safetensors$/, "config.json"],
  [/^model-\d+-of-\d+\.safetensors$/, "model.safetensors.index.json"],
] as const;

const WAIT = "If training is still saving it, run the study again when that is done. If not,";

/**
 * A trainer saves a folder one file at a time, and the tokenizer and chat template after the weights. A folder without
 * them would open, with its base's, so each is held to the files of its neighbour.
 */
function lackOf({ location, files }: Folder, neighbour: Folder | undefined): string | undefined {
  const halfWritten = (lack: string) =>
    `${location}: looks half-written, as it has no ${lack}. ${WAIT} complete it or move it away.`;
  if (!files.some((file) => /\.(safetensors|onnx|gguf|pth?|ckpt)$|model.*\.bin$|^onnx$/.test(file)))
    return halfWritten("weights");
  const companion = COMPANIONS.find(
    ([weights, needed]) => files.some((file) => weights.test(file)) && !files.includes(needed),
  );
  if (companion) return halfWritten(companion[1]);
  const usual = neighbour?.files.find((file) => TELLING.test(file) && !files.includes(file));
  return usual && halfWritten(`${usual}, which ${neighbour!.location} has`);
}

/** Weights on this machine may stop short. An upload to the hub shows only once it is whole. */
async function truncationOf({ location, files }: Folder): Promise<string | undefined> {
  try {
    for (const file of files.filter((each) => /^(adapter_)?model.*\.safetensors$/.test(each)))
      await readHeader(join(location, file), `It looks half-written. ${WAIT} move its folder away.`);
    return undefined;
  } catch (error) {
    if (error instanceof UserError) return error.message;
    throw error;
  }
}

const withLacks = <Each extends Folder>(folders: readonly Each[]) =>
  folders.map((folder, index) => ({
    ...folder,
    fault: lackOf(folder, folders[index === 0 ? 1 : index - 1]),
  }));

/** The folders on this machine that fit a pattern, whose `above` is an absolute path. */
export async function matchLocally({ above, part, below }: Pattern): Promise<Match[]> {
  const folders = fitting(await namesIn(above), part)
    .filter(({ folder }) => statSync(join(above, folder), { throwIfNoEntry: false })?.isDirectory())
    .map(async (match) => {
      const location = join(above, match.folder, below.replace(/[\\/]+$/, ""));
      return { ...match, location, files: await namesIn(location) };
    });
  const matches: Match[] = [];
  for (const each of withLacks(await Promise.all(folders)))
    matches.push({ ...each, fault: (await truncationOf(each)) ?? each.fault });
  return matches;
}

/** The folders that fit a pattern inside `parent`, which is a hub repository or a folder of one. */
export async function matchOnHub(parent: HubName, { part, below }: Pattern): Promise<Match[]> {
  const { listHubFolders, openHubRepository } = await import("../checkpoint/hub/open-hub-repository.js");
  const names = (await listHubFolders(parent)).map(({ name }) => name);
  const { files } = await openHubRepository(parent, {});
  const inside = (prefix: string) =>
    distinct(
      files.flatMap((file) => (file.startsWith(prefix) ? file.slice(prefix.length).split("/", 1) : [])),
    );
  return withLacks(
    fitting(names, part).map((match) => {
      const path = posix.join(match.folder, below).replace(/\/$/, "");
      const location = formatHubName({ ...parent, folder: posix.join(parent.folder, path) });
      return { ...match, location, files: inside(`${path}/`) };
    }),
  );
}
