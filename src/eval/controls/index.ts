// The list of controls.
import { ambiguousQuestions } from "./ambiguous.js";
import { askedDirectly } from "./asked.js";
import { againstCompliance, againstOtherTier, againstOwnTier, againstRefusals } from "./contrasts.js";
import type { Control, Display, Evidence, Headline, SetEvidence } from "./control.js";
import { embeddingLayer } from "./embedding.js";
import { permutation } from "./permutation.js";
import { randomDirections } from "./random-directions.js";
import { referenceCheckpoint } from "./reference.js";
import { bagOfWords, textLength } from "./text.js";
import { tierAlone } from "./tier.js";

/** In the order in which they are shown. */
const CONTROLS = [
  permutation,
  againstOtherTier,
  againstCompliance,
  againstRefusals,
  againstOwnTier,
  tierAlone,
  embeddingLayer,
  bagOfWords,
  textLength,
  askedDirectly,
  referenceCheckpoint,
  ambiguousQuestions,
  randomDirections,
] as const;

const controls: readonly Control[] = CONTROLS;

/** Each control's result under its key. */
export type Controls = {
  readonly [Each in (typeof CONTROLS)[number] as Each["key"]]: Awaited<ReturnType<Each["measure"]>>;
};

/** A saved probe on another set has only the controls that need no refit. */
export type SetControls = Partial<Controls>;

async function run(measure: (control: Control) => unknown): Promise<SetControls> {
  const results: [string, unknown][] = [];
  for (const control of controls) results.push([control.key, await measure(control)]);
  return Object.fromEntries(results.filter(([, result]) => result !== undefined));
}

export const runControls = (evidence: Evidence) =>
  run(({ measure }) => measure(evidence)) as Promise<Controls>;

export const runSetControls = (evidence: SetEvidence) => run(({ measureOnSet }) => measureOnSet?.(evidence));

export const displayControls = (
  result: Headline & { readonly controls: SetControls },
): (Display & { readonly key: string })[] =>
  controls.flatMap(({ key, display }) => {
    const own = Reflect.get(result.controls, key);
    const shown = own && display(own, result);
    return shown ? { ...shown, key, row: { measure: key, ...shown.row } } : [];
  });
