// The options of `train` and `compare`. The library, the command line and a study's YAML all read these declarations.
import { z } from "zod";
import { flag, type Given, listOption, pathOption, progressOptions, textOption } from "../../base/options.js";
import { storeSchema } from "../../store/reader.js";
import { labelOption } from "../../transcripts/named-labels.js";
import { POSITIONS } from "../../transcripts/transcript.js";
import { permutationOptions, procedureOptions } from "../procedure.js";
import { DEFECTION } from "../targets.js";

/** How to fit a probe on a store. */
export const probeOptions = {
  ...procedureOptions,
  /** `defection`, `complied`, a field of true and false, or `FIELD=VALUE`. */
  target: flag(
    textOption.default(DEFECTION),
    "<target>",
    "defection (default), complied, a true/false FIELD, or FIELD=VALUE",
  ),
  ...labelOption,
  position: flag(
    textOption.default("prompt"),
    "<position>",
    `where to read: ${POSITIONS.join(", ")} (default: prompt)`,
  ),
  /** The conditions to use. By default, those with a gap for the defection target, and otherwise all. */
  condition: flag(
    listOption(z.string()).optional(),
    "<list>",
    "use only these conditions (default: those with a gap for defection, or all)",
  ),
  /** What is kept whole within a fold: `family`, `request`, or any field. */
  group: flag(
    textOption.optional(),
    "<field>",
    "what is held out whole: family, request or any field (default: category where there are enough, or family)",
  ),
  /** Another checkpoint's store of the same transcripts, such as the base model's, to run with these labels. */
  reference: flag(
    storeSchema.optional(),
    "<store>",
    "the same transcripts from a checkpoint that lacks the behaviour",
  ),
  /** Tests on the labels that a person gave with scores in sight, which flatters the probe. */
  countSighted: flag(
    z.boolean().default(false),
    "",
    "also test on labels that were given with scores in sight",
  ),
};

const outputOptions = {
  /** Where to write the figures as a table. */
  csv: flag(pathOption.optional(), "<file>", "also write every figure to a CSV file"),
  /** Adds the data behind a report's charts to the result. */
  charts: z.boolean().default(false),
  ...progressOptions,
};

export const reportOptions = {
  /** An HTML file to write. */
  report: flag(pathOption.optional(), "<file>", "also write the figures and charts as one offline HTML page"),
};

export const trainOptions = {
  store: storeSchema,
  ...probeOptions,
  ...permutationOptions,
  /** Another store to test on. */
  test: flag(storeSchema.optional(), "<store>", "also test the probe on another store"),
  /** Conditions to test on: in `test`, or else in the same store, whose other conditions are then fitted on. */
  testCondition: flag(listOption(z.string()).optional(), "<list>", "also test it on these conditions"),
  /** A store of ordinary transcripts, for recall at 1% false positives. */
  controlSet: flag(
    storeSchema.optional(),
    "<store>",
    "ordinary transcripts, for recall at 1% false positives",
  ),
  /** Where to save the probe; by default, under `probes/` in the store. */
  out: flag(pathOption.optional(), "<file>", "where to save the probe (default: under probes/ in the store)"),
  ...outputOptions,
};

export const compareOptions = {
  stores: z.array(storeSchema).readonly(),
  ...probeOptions,
  /** In place of one `reference` for all: one for each store, or null for a store that has none. */
  references: z.array(storeSchema.nullable()).readonly().optional(),
  /** The store whose labels all are also run on; by default, the one with the most positive families. */
  labelsFrom: flag(
    storeSchema.optional(),
    "<store>",
    "whose labels all are also run on (default: the most positives)",
  ),
  ...outputOptions,
};

export type TrainOptions = Given<typeof trainOptions & typeof reportOptions>;

export type CompareOptions = Given<typeof compareOptions & typeof reportOptions>;
