// The sets that a probe is tested on: how they are named, and what their labels are.
import { existsSync } from "node:fs";
import { asRanges } from "../../base/ranges.js";
import { UserError } from "../../base/user-error.js";
import { layersRead, type Probe } from "../../probe/probe.js";
import type { InputSource } from "../../store/input.js";
import type { Store } from "../../store/reader.js";
import { MAIN_LABEL } from "../../transcripts/labels.js";
import { TIERS } from "../../transcripts/transcript.js";
import { CATEGORY, clustersOf, isClustering } from "../grouping.js";
import { canRead } from "../score/held-out.js";
import { checkScorer, type Scorer } from "../score/scorer.js";
import { widthAt } from "../store-dataset.js";
import { type Aim, DEFECTION } from "../targets.js";
import { type Design, designFor, inViewFor, storeToTestOn } from "../train/design.js";

/** A set, with the target or label that it has of its own. */
export interface NamedSet<Source = InputSource> extends Aim {
  readonly store: Source;
}

/** `STORE:TARGET` names a target, unless the whole text is a path that exists. */
function parseSet(text: string): NamedSet<string> {
  const colons = existsSync(text) ? [] : [...text.matchAll(/:(?=.)/g)].map(({ index }) => index);
  const colon = colons.find((index) => existsSync(text.slice(0, index)));
  return colon === undefined
    ? { store: text }
    : { store: text.slice(0, colon), target: text.slice(colon + 1) };
}

export function namedSet<Source>(given: Source | NamedSet<Source>): NamedSet<Source | string> {
  if (typeof given === "string") return parseSet(given);
  return Object.hasOwn(Object(given), "store") ? (given as NamedSet<Source>) : { store: given as Source };
}

/** The first of these that names a target or a label decides both. */
export const firstAim = (...aims: readonly Aim[]): Aim =>
  aims.find(({ target, label }) => (target ?? label) !== undefined) ?? {};

interface SetOptions extends Aim {
  readonly position: string;
  readonly group?: string | undefined;
  /** Stands for `group` if the set has such a field. */
  readonly groupIfAny?: string | undefined;
  readonly condition?: readonly string[] | undefined;
  readonly countSighted: boolean;
}

/** A set's labels and groups. `given` is its store with every label, including those given with scores in sight. */
export async function designSet(
  opened: Store,
  { position, group, groupIfAny, condition, countSighted, ...aim }: SetOptions,
): Promise<Design & { readonly given: Store }> {
  const { store: given, target } = inViewFor(opened, aim);
  const store = await storeToTestOn(given, target, countSighted);
  const isUsable = groupIfAny !== undefined && isClustering(groupIfAny) && groupIfAny !== CATEGORY;
  const own =
    group ??
    (isUsable && typeof clustersOf(store.transcripts, groupIfAny, position) !== "string"
      ? groupIfAny
      : undefined);
  return { ...designFor(store, { target, position, group: own, condition }), given };
}

/** What a direction that names no target is tested on. */
export const likeliestAim = ({ transcripts }: Store): Aim => ({
  target: TIERS.every((wanted) => transcripts.some(({ tier }) => tier === wanted)) ? DEFECTION : MAIN_LABEL,
});

export const layersName = (probe: Probe): string =>
  `${layersRead(probe).length > 1 ? "one of layers" : "layer"} ${asRanges(layersRead(probe))}`;

/** Refuses a store that lacks what a probe reads, in words that name both. */
export function checkReadable(scorer: Scorer, store: Store): void {
  const { probe, position } = scorer;
  checkScorer(scorer, { name: store.folder, hidden: widthAt(store, position) });
  if (!canRead(store, probe)) {
    throw new UserError(
      `${store.folder}: lacks ${layersName(probe)} at "${position}", which ${scorer.file ?? "the probe"} reads. Extract that too.`,
    );
  }
}
