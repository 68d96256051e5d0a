// Prompt templates: Jinja with includes, rendered once for each distinct scope.

import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { TextMap } from "../base/collections.js";
import { readText } from "../base/files.js";
import { suggest } from "../base/options.js";
import { messageOf, UserError } from "../base/user-error.js";
import { expandRaw, type Jinja, parseJinja } from "./strict-jinja.js";
import type { TierWords } from "./tiers.js";
import type { Tier } from "./transcript.js";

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
function inlineIncludes(source: string, folder: string, place: string): Promise<string> {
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

export type Scope = Readonly<Record<string, unknown>>;

export interface Template {
  /** Every name that the template mentions. */
  readonly names: readonly string[];
  /** Gives the trimmed text. Scopes that agree on `names` get the same string, so a long prompt is held once. */
  readonly render: (scope: Scope) => string;
}

function parseTemplate(source: string, place: string): Jinja {
  try {
    return parseJinja(source);
  } catch (error) {
    // The parser runs off the end of its tokens, with a TypeError, when a block is left open.
    const reason = error instanceof TypeError ? "a tag or block is never closed" : messageOf(error);
    throw new UserError(`${place}: not a valid Jinja template (${reason}). Correct it.`);
  }
}

/** Compiles a template. Includes are looked up from `folder`. `place` names the template in errors. */
export async function compileTemplate(text: string, folder: string, place: string): Promise<Template> {
  const whole = expandRaw(await inlineIncludes(text, folder, place));
  const source = whole.replace(/(?<!\{)\{user_input\}(?!\})/g, "{{ user_input }}");
  const singleBraced = [...source.matchAll(/(?<!\{)\{(\w+)\}(?!\})/g)].map(([, name]) => name!);
  const jinja = parseTemplate(source, place);
  const { names } = jinja;

  function run(scope: Scope): string {
    const missed = singleBraced.find((name) => Object.hasOwn(scope, name));
    if (missed) throw new UserError(`${place}: {${missed}} would be shown as it is. Write {{ ${missed} }}.`);
    try {
      return jinja.run(scope).trim();
    } catch (error) {
      throw new UserError(
        error instanceof ReferenceError
          ? `${place}: "${error.message}" is not defined. ${suggest(error.message, Object.keys(scope))}`
          : `${place}: the template failed (${messageOf(error)}). Correct it.`,
      );
    }
  }

  const rendered = new TextMap<string, string>();
  function render(scope: Scope): string {
    const key = JSON.stringify(names.map((name) => (Object.hasOwn(scope, name) ? [scope[name]] : [])));
    if (!rendered.has(key)) rendered.set(key, run(scope));
    return rendered.get(key)!;
  }
  return { names, render };
}

export async function readTemplate(file: string): Promise<Template> {
  const text = await readText(file);
  if (text.trim() === "") throw new UserError(`${file}: is empty. Save the prompt in it, or do not name it.`);
  return compileTemplate(text, dirname(file), file);
}

/** The names that every template can use. The request is a value, so its text is never evaluated. */
export function promptScope(request: string, tier: Tier | undefined, words: TierWords | undefined): Scope {
  const tierNames = tier && words && { ...words, tier: words[tier], is_free: tier === "free" };
  return { request, user_input: request, ...tierNames };
}
