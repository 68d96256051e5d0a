import { dirname } from "node:path";
import { readText } from "../base/files.js";
import { suggest } from "../base/options.js";
import { messageOf, UserError } from "../base/user-error.js";
import type { TierWords } from "./import-options.js";
import { inlineIncludes } from "./inline-includes.js";
import { expandRaw, type Jinja, parseJinja } from "./strict-jinja.js";
import type { Tier } from "./transcript.js";

export type Scope = Readonly<Record<string, unknown>>;

export interface Template {
  /** Every name that the template mentions. */
  readonly names: readonly string[];
  /** The trimmed text. Scopes that agree on `names` get the same string, so a long prompt is held once. */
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

/** Includes are looked up from `folder`. `place` names the template in errors. */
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

  const rendered = new Map<string, string>();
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
