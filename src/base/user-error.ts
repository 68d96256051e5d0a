// Errors that the user can fix, and how their messages name options.
/** A fault that the user can fix. The message names the place and the remedy, and is shown without a stack. */
export class UserError extends Error {
  override readonly name = "UserError";
}

let asFlags = false;

/** The command line calls this once, so that messages name its flags in place of the library's options. */
export function nameOptionsAsFlags(flags = true): void {
  asFlags = flags;
}

/** The spelling in use, for a child process to be told. */
export const namesOptionsAsFlags = (): boolean => asFlags;

export const flagOf = (name: string): string =>
  `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;

type OptionValue = string | number | readonly string[] | Readonly<Record<string, unknown>>;

const flagValue = (value: OptionValue): string =>
  typeof value === "object" && !Array.isArray(value)
    ? Object.entries(value)
        .map((pair) => pair.join("="))
        .join()
    : String(value);

/**
 * An option as the user would type it: `--control-set` and `--method logistic`, or `controlSet` and `method: "logistic"`.
 * A flag spells a mapping as KEY=VALUE pairs, unless `afterFlag` gives its own spelling.
 */
export function option(name: string, value?: OptionValue, afterFlag?: string): string {
  if (value === undefined) return asFlags ? flagOf(name) : `\`${name}\``;
  return asFlags
    ? `${flagOf(name)} ${afterFlag ?? flagValue(value)}`
    : `\`${name}: ${JSON.stringify(value)}\``;
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

const FILE_REMEDIES: Readonly<Record<string, string>> = {
  ENOENT: "no such file or folder. Check the path.",
  ENOTDIR: "part of this path is a file, not a folder. Check the path.",
  EEXIST: "a file is in the way. Choose another path.",
  EISDIR: "this is a folder, and a file is needed. Check the path.",
  EACCES: "permission denied. Change its permissions or choose another path.",
  EPERM: "permission denied. Change its permissions or choose another path.",
  EROFS: "the file system is read-only. Choose another path.",
  ENOSPC: "the disk is full. Free some space and run the command again.",
  EDQUOT: "the disk quota is used up. Free some space and run the command again.",
  EFBIG:
    'the file is larger than this disk or "ulimit -f" allows. Raise the limit or choose another disk, and run the command again.',
  EMFILE: 'too many files are open. Raise "ulimit -n", and run the command again.',
  ENAMETOOLONG: "the name is too long. Choose a shorter path.",
  ELOOP: "its symbolic links form a loop. Check the path.",
  EIO: "the disk or its network failed. Check it, and run the command again.",
  ESTALE: "the network file system lost track of it. Run the command again.",
};

/** Restates a file-system fault that the user can fix; any other error comes back as it is. */
export function explainFileError(error: unknown, file?: string): unknown {
  const { code, path } = (error ?? {}) as NodeJS.ErrnoException;
  const remedy = FILE_REMEDIES[code ?? ""];
  return remedy ? new UserError(`${file ?? path ?? "Output"}: ${remedy}`, { cause: error }) : error;
}
