// Puts checkpoints in the order of their training steps, and names them by what tells them apart.
import { sharedLength } from "../../base/collections.js";

/** A checkpoint's place in a comparison. */
export interface Moment {
  readonly name: string;
  /** Its place among the checkpoints as they were given. */
  readonly index: number;
  /** Null where the name has none, or the names are not those of one run. */
  readonly step: number | null;
  /** Its name without what the others share: "step 500". */
  readonly label: string;
}

export interface Timeline {
  readonly moments: readonly Moment[];
  /** What the labels leave out: a run's name, or what all share around a "…". It is empty if they leave out nothing. */
  readonly stem: string;
}

/** As in "checkpoint-500", "global_step500", "epoch=1-step=500" and "iter_20k". */
const STEP = /^(.*)(?<![a-z])(?:checkpoint|ckpt|steps?|iter(?:ation)?)[-_= ]?(\d+)(k?)(?![a-z\d]|\.\d)/i;

const EPOCH = /epoch[-_= ]?\d+/i;

const SEPARATORS = /([-_=/\\ ()@]+)/;

const trimmed = (text: string): string => text.replace(/^[-_=/\\ ()@]+|[-_=/\\ ()@]+$/g, "");

/** Each name's step, and what stands before it. Steps count only if two or more differ and belong to one run. */
function readSteps(names: readonly string[]): { steps: (number | null)[]; run: string } | undefined {
  const found = names.map((name) => STEP.exec(name));
  const steps = found.map((match) => match && Number(match[2]) * (match[3] ? 1000 : 1));
  const runs = found.flatMap((match) => match?.[1]?.replace(EPOCH, "").replace(/global_$/, "") ?? []);
  const differ = new Set(steps.filter((step) => step !== null)).size === runs.length;
  return runs.length > 1 && differ && new Set(runs).size === 1 ? { steps, run: runs[0]! } : undefined;
}

/** Drops the whole words with which all names start or end, unless that would leave one of them empty. */
function withoutShared(names: readonly string[]): { labels: string[]; stem: string } {
  const parts = names.map((name) => name.split(SEPARATORS));
  // Words and separators alternate, so an even count ends at the edge of a word.
  const sharedBy = (lists: readonly string[][]) =>
    Math.min(...lists.map((list) => Math.min(sharedLength(list, lists[0]!), list.length - 1))) & ~1;
  const start = sharedBy(parts);
  const end = sharedBy(parts.map((list) => list.slice(start).reverse()));
  const labels = parts.map((list) => list.slice(start, list.length - end).join(""));
  if (start + end === 0 || labels.includes("")) return { labels: [...names], stem: "" };
  const first = parts[0]!;
  return { labels, stem: `${first.slice(0, start).join("")}…${first.slice(first.length - end).join("")}` };
}

/** A run's other checkpoints lose its name too, where that leaves something: "run-final" becomes "final". */
function withinRun(names: readonly string[], { steps, run }: NonNullable<ReturnType<typeof readSteps>>) {
  const labels = names.map((name, index) =>
    steps[index] === null ? (name.startsWith(run) && name.slice(run.length)) || name : `step ${steps[index]}`,
  );
  return { labels: new Set(labels).size === names.length ? labels : names, stem: trimmed(run) };
}

/** Those with a step are sorted by it, as a shell puts 1000 before 200. The others keep the places that they were given. */
export function timelineOf(names: readonly string[]): Timeline {
  const read = readSteps(names);
  const { labels, stem } = read ? withinRun(names, read) : withoutShared(names);
  const given = names.map((name, index) => ({
    name,
    index,
    step: read?.steps[index] ?? null,
    label: labels[index]!,
  }));
  const byStep = given.filter(({ step }) => step !== null).sort((a, b) => a.step! - b.step!);
  return { moments: given.map((moment) => (moment.step === null ? moment : byStep.shift()!)), stem };
}

export const listed = (items: readonly string[]): string =>
  items.length > 1 ? `${items.slice(0, -1).join(", ")} and ${items.at(-1)}` : items.join("");

/** The unbroken stretches of the moments for which `holds` is true. */
export function stretchesOf<T>(moments: readonly T[], holds: (moment: T) => boolean): T[][] {
  const stretches: T[][] = [];
  for (const [at, moment] of moments.entries()) {
    if (!holds(moment)) continue;
    if (at === 0 || !holds(moments[at - 1]!)) stretches.push([]);
    stretches.at(-1)!.push(moment);
  }
  return stretches;
}

/** Some of the checkpoints in few words: "step 100 to step 400 and step 900". */
export function labelsText(moments: readonly Moment[], names: readonly string[]): string {
  if (moments.length > 2 && moments.every(({ name }) => names.includes(name)))
    return `all ${moments.length} checkpoints`;
  return listed(
    stretchesOf(moments, ({ name }) => names.includes(name)).flatMap((stretch) => {
      const labels = stretch.map(({ label }) => label);
      return labels.length > 2 ? `${labels[0]} to ${labels.at(-1)}` : labels;
    }),
  );
}
