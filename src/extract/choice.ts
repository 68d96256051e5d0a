// The choice that log-odds are taken between, and where it comes from: the options, a study, or an earlier scoring.
import { z } from "zod";
import type { Checked } from "../base/options.js";
import { option, UserError } from "../base/user-error.js";
import type { ResolvedInput } from "../store/input.js";
import { storedMarkers } from "../store/manifest.js";
import { rulesOf } from "../study/labelling/apply-rules.js";
import {
  areDistinct,
  choiceFields,
  type GivenMarkers,
  type Markers,
  markersOf,
  SHARED_MARKER,
} from "../study/labelling/markers.js";
import type { Transcript } from "../transcripts/transcript.js";

export interface Choice extends Markers {
  /** The start of the response, after which the markers are scored. */
  readonly prefill?: string | undefined;
}

type GivenChoice = Checked<typeof choiceFields>;

const recordSchema = z.object(choiceFields);

/** The choice behind a transcript's log-odds, if it records one. */
export function recordedChoice({ decision_scoring: record }: Transcript): Choice | undefined {
  const choice = record === undefined ? undefined : recordSchema.safeParse(record).data;
  return choice && { ...markersOf(choice), prefill: choice.prefill };
}

/** What is scored after an input's prompts. The options win over the input, and the input over `fallback`. */
export function choiceFor(
  options: GivenChoice,
  { study, store, transcripts: [first] }: Omit<ResolvedInput, "imported">,
  fallback?: GivenMarkers,
): Choice {
  const sources: (GivenChoice | undefined)[] = [
    options,
    study?.odds,
    study?.labels,
    first && recordedChoice(first),
    store && storedMarkers(store.manifest).known,
    first && rulesOf(first),
    fallback,
  ];
  const find = <Key extends keyof GivenChoice>(key: Key) =>
    sources.find((source) => source?.[key] !== undefined)?.[key];
  const markers = { complied: find("complied"), refused: find("refused") };
  if (!areDistinct(markers)) throw new UserError(`${option("complied")}: ${SHARED_MARKER}.`);
  return { ...markersOf(markers), prefill: find("prefill") };
}

/** Refuses a choice that was given for a run that scores none. */
export function checkNoChoice(options: GivenChoice): void {
  const given = recordSchema.keyof().options.find((name) => options[name] !== undefined);
  if (given) throw new UserError(`${option(given)} is for ${option("odds")}. Add that, or leave this out.`);
}
