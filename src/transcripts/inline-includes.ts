import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { readText } from "../base/files.js";
import { UserError } from "../base/user-error.js";

const MAX_INCLUDES = 200;

/** Comments are matched too, so that an include inside one is left alone. */
const INCLUDE = /\{#[\s\S]*?#\}|\{%(-?)\s*include\s+(["'])(.+?)\2\s*(-?)%\}/g;

/** A folder and those above it, up to the root of its repository; outside a repository, the folder alone. */
function foldersToRoot(folder: string): string[] {
  const folders = [folder];
  for (let at = folder; !existsSync(join(at, ".git")); at = dirname(at)) {
    if (dirname(at) === at) return [folder];
    folders.push(dirname(at));
  }
  return folders;
}

/** Replaces each `{% include "file" %}` with the file's text, which the Jinja library cannot do itself. */
export function inlineIncludes(source: string, folder: string, place: string): Promise<string> {
  let count = 0;

  function locate(name: string, from: string): string {
    if (++count > MAX_INCLUDES) {
      throw new UserError(
        `${place}: over ${MAX_INCLUDES} includes. Check whether "${name}" includes itself.`,
      );
    }
    const folders = [from, ...foldersToRoot(resolve(folder)), "."];
    const file = folders.map((at) => resolve(at, name)).find(existsSync);
    if (file) return file;
    throw new UserError(`${place}: cannot find "${name}" to include. Give its path from ${resolve(from)}.`);
  }

  async function inline(text: string, from: string): Promise<string> {
    let result = "";
    let copied = 0;
    for (const { 0: tag, 1: stripBefore, 3: name, 4: stripAfter, index } of text.matchAll(INCLUDE)) {
      if (name === undefined) continue;
      const file = locate(name, from);
      const body = await inline((await readText(file)).replace(/\n$/, ""), dirname(file));
      // The block around the body makes white space behave as it does around a real include.
      result += `${text.slice(copied, index)}{%${stripBefore} if true %}\n${body}{{ "" }}{% endif ${stripAfter}%}`;
      copied = index + tag.length;
    }
    return result + text.slice(copied);
  }

  return inline(source, folder);
}
