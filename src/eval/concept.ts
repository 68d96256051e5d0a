// From a field's values to the concept that `erase` removes.
import { option, UserError } from "../base/user-error.js";
import type { Concept } from "../probe/erase.js";
import { LEFT_OUT } from "../probe/labels.js";
import type { Dataset } from "./dataset.js";
import { clusterName } from "./grouping.js";

/** Each value costs a direction, and a solve in every fit. */
const MOST_VALUES = 50;

/**
 * Numbers are one quantity. Any other values are categories, of which having no value is one. Only rows with a label
 * are ever fitted on, so only they count.
 */
export function conceptOf({ labels, transcripts, erased, source }: Dataset, field: string): Concept {
  const values = erased ?? transcripts!.map((transcript) => clusterName(transcript, field));
  const held = new Set(values.filter((_, row) => labels[row] !== LEFT_OUT));
  const given = [...held].filter((value) => value !== undefined);
  const fault = (text: string) => new UserError(`${source.place}: ${text}`);
  if (given.length === 0) {
    const fields = [...new Set(transcripts!.flatMap(Object.keys))].filter((name) => name !== "messages");
    throw fault(
      `no labelled transcript has a "${field}". Set ${option("erase")} to one of: ${fields.join(", ")}.`,
    );
  }
  if (held.size === 1)
    throw fault(
      `every labelled row has the same "${field}", so there is nothing to erase. Leave out ${option("erase")}.`,
    );
  if (given.length > 2 && given.every((value) => Number.isFinite(Number(value)))) {
    if (!held.has(undefined)) return [values.map((value) => Number(value) || 0)];
    const { id } = transcripts!.find((_, row) => labels[row] !== LEFT_OUT && values[row] === undefined)!;
    throw fault(`"${field}" is a number, and transcript "${id}" lacks it. Give it one, or leave it out.`);
  }
  if (held.size > MOST_VALUES)
    throw fault(
      `"${field}" has ${held.size} values, and ${option("erase")} takes up to ${MOST_VALUES}. Erase a coarser field.`,
    );
  return [...held].slice(1).map((own) => values.map((value) => Number(value === own)));
}
