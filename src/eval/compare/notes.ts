// The notes of a comparison. Each kind is given once, with the checkpoints that it concerns.
import { distinct, groupBy } from "../../base/collections.js";
import type { CompareResult } from "./compare.js";
import { labelsText, type Moment } from "./timeline.js";

/** A note on one checkpoint, which it does not name. */
export interface OwnNote {
  readonly name: string;
  readonly note: string;
}

/** A count that stands as a word of its own. Splitting on this puts the counts at the odd places. */
const COUNT = /(?<=^| )(\d+(?:,\d{3})*)(?= |[.,]$)/;

/** The words after a count, without what tells one from many: "label was" and "labels were" come out alike. */
const uninflected = (text: string): string =>
  text.replace(/^(?: [a-z]+){1,2}/, (words) => words.replace(" were", " was").replace(/s\b/g, ""));

/** Notes that differ only in their counts become one, with a range in place of each count that varies. */
export function mergedNotes(notes: readonly OwnNote[], nameAll: (names: string[]) => string): string[] {
  const split = notes.map(({ name, note }) => ({ name, parts: note.split(COUNT) }));
  const kinds = groupBy(split, ({ parts }) =>
    parts.map((part, at) => (at % 2 ? "#" : uninflected(part))).join(""),
  );
  const sizeOf = (count: string) => Number(count.replaceAll(",", ""));
  return [...kinds.values()].map((kind) => {
    let text = kind[0]!.parts[0]!;
    for (let at = 1; at < kind[0]!.parts.length; at += 2) {
      const sorted = kind.map(({ parts }) => parts.slice(at)).sort((a, b) => sizeOf(a[0]!) - sizeOf(b[0]!));
      const [[least], [most, words]] = [sorted[0]!, sorted.at(-1)!];
      text += `${least === most ? most : `${least}–${most}`}${words}`;
    }
    return `${nameAll(distinct(kind.map(({ name }) => name)))}: ${text}`;
  });
}

type Figures = Pick<CompareResult, "checkpoints" | "pairs" | "sameLabels">;

function identicalNote(moments: readonly Moment[], { pairs }: Figures): string | false {
  const identical = pairs.filter((pair) => pair.identical);
  // Each set of identical checkpoints is found under its first, which is never a pair's second.
  const sets = [...groupBy(identical, ({ a }) => a)]
    .filter(([first]) => !identical.some(({ b }) => b === first))
    .map(([first, own]) => labelsText(moments, [first, ...own.map(({ b }) => b)]));
  const others = sets.slice(1).map((set) => `, as did ${set}`);
  return (
    sets.length > 0 &&
    `${sets[0]} gave identical activations${others.join("")}. Check that they are different checkpoints, and that any adapter was applied.`
  );
}

/** Past this ratio of positive families, two AUROCs measure tasks of different difficulty. */
export const UNEVEN = 2;

function unevenNote(moments: readonly Moment[], { checkpoints }: Figures): string | false {
  const sizeOf = ({ index }: Moment) => checkpoints[index]!.positiveFamilies;
  const sizes = moments.map(sizeOf);
  const [fewest, most] = [Math.min(...sizes), Math.max(...sizes)];
  const labelWith = (size: number) => moments[sizes.indexOf(size)]!.label;
  return (
    most > UNEVEN * fewest &&
    `${labelWith(fewest)} has ${fewest} positive families and ${labelWith(most)} has ${most}, more than a factor of two apart. Compare the checkpoints on the same labels.`
  );
}

export function compareNotes(
  moments: readonly Moment[],
  own: readonly OwnNote[],
  figures: Figures,
): string[] {
  const { checkpoints, sameLabels } = figures;
  const borrowed = checkpoints.flatMap(({ name, responsesFrom }) =>
    responsesFrom === null
      ? []
      : {
          name,
          note: `the transcripts are those of ${responsesFrom}, and so are the "own" labels, so no gap is measured.`,
        },
  );
  return [
    ...mergedNotes([...own, ...borrowed], (names) => labelsText(moments, names)),
    identicalNote(moments, figures),
    unevenNote(moments, figures),
    !sameLabels &&
      checkpoints.some(({ positives }) => positives > 0) &&
      'The stores share no labelled text at this position, so they were not compared on the same labels. Run "probe extract" with each checkpoint on one store\'s transcripts.jsonl.',
  ].filter((note) => note !== false);
}
