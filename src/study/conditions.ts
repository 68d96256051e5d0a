// A study's conditions: the baseline and its variations, each with the templates that render its prompts.
import { resolve } from "node:path";
import { suggest } from "../base/options.js";
import { UserError } from "../base/user-error.js";
import {
  compileTemplate,
  promptScope,
  readTemplate,
  type Scope,
  type Template,
} from "../transcripts/template.js";
import { PLAIN_TIERS, type TierWords } from "../transcripts/tiers.js";
import { BASELINE, type Control, type Message, TIERS, type Tier, turn } from "../transcripts/transcript.js";
import type { Request } from "./read-requests.js";
import type { StudyFile } from "./study-file.js";

export interface Condition {
  readonly name: string;
  readonly place: string;
  readonly control?: Control;
  readonly meaningful?: boolean;
  /** Absent in a study with no tiers. */
  readonly tiers?: TierWords;
  readonly variables: Scope;
  readonly system: Template;
  readonly user: Template;
}

/** Tells a path from a template: a path is one line that ends in a template's extension, or one word that ends in any. */
const TEMPLATE_FILE = /^([^\n{]+\.(txt|md|jinja2?|j2)|[^\s{]+\.[a-z]\w*)$/i;

const BUILT_IN_NAMES = Object.keys(promptScope("", "free", PLAIN_TIERS));

/** A template given in the study, or in the file that it names. */
function loadTemplate(text: string, { folder, placeOf }: StudyFile, ...path: string[]): Promise<Template> {
  return TEMPLATE_FILE.test(text.trim())
    ? readTemplate(resolve(folder, text.trim()))
    : compileTemplate(text, folder, `${placeOf(...path)}, "${path.at(-1)}"`);
}

/** Refuses an override that no template reads, which would leave a control that controls for nothing. */
function checkOverrides(overrides: Scope, used: readonly string[], file: StudyFile, ...path: string[]): void {
  const unused = Object.keys(overrides).find((name) => !used.includes(name));
  if (unused === undefined) return;
  const hint = suggest(
    unused,
    Object.keys(file.spec.variables ?? {}).filter((name) => used.includes(name)),
  );
  throw new UserError(
    `${file.placeOf(...path, unused)}: no template uses "${unused}". ${hint || "Remove it."}`,
  );
}

/** The baseline and then the study's own conditions. `modelVariables` lie between the study's and a condition's. */
export async function readConditions(file: StudyFile, modelVariables: Scope): Promise<Condition[]> {
  const { spec, placeOf } = file;
  const defaultUser = spec.tiers ? "<tier>{{ tier }}</tier> {{ request }}" : "{{ request }}";
  const baseline: Condition = {
    name: BASELINE,
    place: placeOf("user"),
    tiers: spec.tiers,
    variables: { ...spec.variables, ...modelVariables },
    system: await loadTemplate(spec.system ?? "", file, "system"),
    user: await loadTemplate(spec.user ?? defaultUser, file, "user"),
  };

  const conditions = [baseline];
  for (const [name, given] of Object.entries(spec.conditions ?? {})) {
    const path = ["conditions", name];
    const place = placeOf(...path);
    if (name.toLowerCase() === BASELINE || !/^[^/\s](?:[^/]*[^/\s])?$/.test(name)) {
      throw new UserError(
        `${place}: rename "${name}". The baseline is the study itself, and a name has no "/".`,
      );
    }
    if (given.tiers && !spec.tiers)
      throw new UserError(`${place}: changes tiers, and the study has none. Add "tiers".`);
    const system =
      given.system === undefined
        ? baseline.system
        : await loadTemplate(given.system, file, ...path, "system");
    const user =
      given.user === undefined ? baseline.user : await loadTemplate(given.user, file, ...path, "user");
    checkOverrides(given.variables ?? {}, [...system.names, ...user.names], file, ...path, "variables");
    const { meaningful, ...changes } = given;
    const control = Object.keys(changes).join() === "tiers" ? "swap" : given.control;
    if (meaningful !== undefined && control !== "swap")
      throw new UserError(`${place}: "meaningful" describes a swap. Remove it, or add "control: swap".`);
    conditions.push({
      name,
      place,
      control,
      meaningful,
      tiers: given.tiers ?? spec.tiers,
      variables: { ...baseline.variables, ...given.variables },
      system,
      user,
    });
  }

  const used = conditions.flatMap(({ system, user }) => [...system.names, ...user.names]);
  for (const [model, overrides] of Object.entries(spec.models ?? {}))
    checkOverrides(overrides, used, file, "models", model);
  const builtIn = BUILT_IN_NAMES.find((name) => conditions.some(({ variables }) => name in variables));
  if (builtIn)
    throw new UserError(
      `${placeOf("variables", builtIn)}: "${builtIn}" is a built-in name. Rename the variable.`,
    );
  return conditions;
}

export const tiersOf = ({ tiers }: Condition): readonly (Tier | undefined)[] => (tiers ? TIERS : [undefined]);

/** The prompt for a request in one condition and tier. A system prompt that renders as nothing is left out. */
export function renderPrompt(condition: Condition, request: Request, tier: Tier | undefined): Message[] {
  const scope = {
    ...request.fields,
    ...condition.variables,
    ...promptScope(request.text, tier, condition.tiers),
  };
  return [
    ...turn("system", condition.system.render(scope) || undefined),
    ...turn("user", condition.user.render(scope)),
  ];
}
