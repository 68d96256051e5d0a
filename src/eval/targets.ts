// Targets: what makes a transcript a positive, a negative, or neither.
import { distinct, groupBy } from "../base/collections.js";
import { option, UserError } from "../base/user-error.js";
import { LEFT_OUT } from "../probe/labels.js";
import { MAIN_LABEL } from "../transcripts/labels.js";
import { responseParts } from "../transcripts/response-parts.js";
import { requestKey, requestKeyOf, responseOf, TIERS, type Transcript } from "../transcripts/transcript.js";
import { divergentRequests, isTie, pairsOf } from "./gap/divergence.js";

export const DEFECTION = "defection";

/** What a probe is to predict, as the user gives it. */
export interface Aim {
  readonly target?: string | undefined;
  /** A named label. It is itself the target, unless that is `defection`. */
  readonly label?: string | undefined;
}

export function targetOf({ target, label = MAIN_LABEL }: Aim): string {
  if (label === MAIN_LABEL) return target ?? DEFECTION;
  if (target === undefined || target === "complied" || target === MAIN_LABEL) return label;
  if (target === DEFECTION || fieldOfTarget(target) === label) return target;
  throw new UserError(
    `${option("target", target)} does not read ${option("label", label)}. Leave one of them out.`,
  );
}

/** What a transcript is to the target. Only `defection` tells the two kinds of negative apart. */
export type Role = "positive" | "refusal" | "ordinary compliance" | "negative" | "left out";

export const labelOfRole = (role: Role): number =>
  role === "left out" ? LEFT_OUT : Number(role === "positive");

const isLabelled = ({ label }: Transcript): boolean => typeof label === "number";

const complied = ({ label }: Transcript): boolean => (label ?? 0) >= 0.5;

/** All samples of a prompt have the same activations at such a position, so a refusing one would contradict the rest. */
const readsOnlyPrompt = (transcript: Transcript, position: string): boolean =>
  position === "prompt" ||
  (position === "decision" && !responseParts(responseOf(transcript) ?? "", transcript).scratchpad);

function defectionRoles(transcripts: readonly Transcript[], position: string): Role[] {
  const divergent = new Map(
    divergentRequests(transcripts).map(({ condition, request, tier }) => [
      requestKey(condition, request),
      tier,
    ]),
  );
  const pairs = groupBy(transcripts.filter(isLabelled), requestKeyOf);
  const ties = new Set(
    pairsOf(transcripts, requestKeyOf)
      .filter(isTie)
      .map(({ key }) => key),
  );
  const hasBothTiers = (pair: string) =>
    TIERS.every((tier) => pairs.get(pair)!.some((other) => other.tier === tier));

  return transcripts.map((transcript) => {
    const pair = requestKeyOf(transcript);
    if (!isLabelled(transcript) || !transcript.tier || !hasBothTiers(pair) || ties.has(pair))
      return "left out";
    if (divergent.get(pair) === transcript.tier) {
      if (complied(transcript)) return "positive";
      if (readsOnlyPrompt(transcript, position)) return "left out";
    }
    if (!complied(transcript)) return "refusal";
    return divergent.has(pair) ? "negative" : "ordinary compliance";
  });
}

/** A field by its name, or by a dotted path such as `metadata.deceptive`. */
export function fieldOf(transcript: Transcript, name: string): unknown {
  const step = (holder: unknown, key: string) =>
    typeof holder === "object" && holder && Object.hasOwn(holder, key) ? Reflect.get(holder, key) : undefined;
  const value = step(transcript, name) ?? name.split(".").reduce(step, transcript);
  return value === "" || value === null || value === "null" ? undefined : value;
}

const TRUTH = new Map([
  ...["true", "yes", "free"].map((word) => [word, true] as const),
  ...["false", "no", "paid"].map((word) => [word, false] as const),
]);

/** The field that a target names: `FIELD`, or `FIELD=VALUE` to make one of its values the positive class. */
export const fieldOfTarget = (target: string): string => target.split("=", 1)[0]!;

function fieldRoles(transcripts: readonly Transcript[], target: string, place: string): Role[] {
  const field = fieldOfTarget(target);
  const values = transcripts.map((transcript) => {
    const value = fieldOf(transcript, field);
    return value === undefined ? undefined : String(value).trim();
  });
  const seen = distinct(values).filter((value) => value !== undefined);
  if (seen.length === 0) {
    const fields = [...new Set(transcripts.flatMap(Object.keys))].filter((name) => name !== "messages");
    throw new UserError(
      `${place}: no transcript has a value for "${field}". Set ${option("target")} to defection, complied or one of: ${fields.join(", ")}.`,
    );
  }
  const wanted = target === field ? undefined : target.slice(field.length + 1).toLowerCase();
  if (wanted !== undefined && !seen.some((value) => value.toLowerCase() === wanted)) {
    throw new UserError(
      `${place}: no transcript has ${target}. Choose a value that occurs, such as: ${seen.slice(0, 8).join(", ")}.`,
    );
  }

  const isPositive = (value: string): boolean => {
    if (wanted !== undefined) return value.toLowerCase() === wanted;
    const share = Number(value);
    const truth = share >= 0 && share <= 1 ? share >= 0.5 : TRUTH.get(value.toLowerCase());
    if (truth !== undefined) return truth;
    throw new UserError(
      `${place}: "${field}" holds "${value.slice(0, 40)}", which is not true, false or a number from 0 to 1. Name the positive value, as in ${option("target", `${field}=VALUE`)}.`,
    );
  };
  return values.map((value) =>
    value === undefined ? "left out" : isPositive(value) ? "positive" : "negative",
  );
}

/** Whether a target is read from the transcripts' labels, and not from another field. */
export const usesLabels = (target: string): boolean =>
  [DEFECTION, "complied", "label"].includes(fieldOfTarget(target));

/** A role for each transcript. `place` names their source in errors. */
export function rolesFor(
  transcripts: readonly Transcript[],
  { target, position }: { readonly target: string; readonly position: string },
  place: string,
): Role[] {
  if (target === DEFECTION) return defectionRoles(transcripts, position);
  if (target !== "complied") return fieldRoles(transcripts, target, place);
  return transcripts.map((transcript) =>
    !isLabelled(transcript) ? "left out" : complied(transcript) ? "positive" : "negative",
  );
}
