// The options of `train` and `compare`. The library, the command line and a study's YAML all read these declarations.
import { z } from "zod";
import {
  flag,
  type Given,
  listOption,
  oneOrMore,
  pathOption,
  progressOptions,
  textOption,
} from "../../base/options.js";
import { storeSchema } from "../../store/reader.js";
import { labelOption } from "../../transcripts/named-labels.js";
import { POSITIONS } from "../../transcripts/transcript.js";
import { permutationOptions, procedureOptions } from "../procedure.js";

/** How to fit a probe on a store. */
export const probeOptions = {
  ...procedureOptions,
  /** `defection`, `complied`, a field of true and false, or `FIELD=VALUE`. */
  target: flag(
    textOption.optional(),
    "<target>",
    "defection, complied, a true/false FIELD, or FIELD=VALUE (default: the named label, or defection)",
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
    "use only these conditions or kinds of control (default: those with a gap for defection, or all)",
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

/** One set to test on, which may name a target or a label of its own. */
export const setSchema = <Source>(source: z.ZodType<Source, Source>) =>
  z.union(
    [source, z.strictObject({ store: source, target: textOption.optional(), label: textOption.optional() })],
    "Give a path, a store from openStore, or { store, target }",
  );

export const DEFAULT_FPR = 0.01;

/** The share of the control set that may score above the threshold. */
export const fprOption = flag(
  z.number("Give a rate between 0 and 1, such as 0.01").gt(0).lt(1).optional(),
  "<rate>",
  `the false-positive rate on the control set (default: ${DEFAULT_FPR})`,
);

/** Where to write the figures as a table. */
export const csvOption = flag(pathOption.optional(), "<file>", "also write every figure to a CSV file");

const outputOptions = {
  csv: csvOption,
  /** Adds the data behind a report's charts to the result. */
  charts: z.boolean().default(false),
  ...progressOptions,
};

export const reportOptions = {
  /** An HTML file to write. */
  report: flag(pathOption.optional(), "<file>", "also write the figures and charts as one offline HTML page"),
};

export const trainOptions = {
  store: storeSchema.optional(),
  /** In place of `store`: several of one checkpoint, to be trained on together. */
  stores: listOption(storeSchema).optional(),
  ...probeOptions,
  ...permutationOptions,
  /** Other stores to test on. Each may name its target, as `PATH:TARGET` or `{store, target}`. */
  test: flag(
    oneOrMore(setSchema(storeSchema)).optional(),
    "<store>",
    "also test the probe on this store, or STORE:TARGET; may be repeated",
  ),
  /** Conditions to test on: in `test`, or else in the same store, whose other conditions are then fitted on. */
  testCondition: flag(
    listOption(z.string()).optional(),
    "<list>",
    "also test it on these conditions or kinds of control",
  ),
  /** Chooses the layer, in place of the inner folds. */
  validation: flag(
    setSchema(storeSchema).optional(),
    "<store>",
    "choose the layer by the AUROC on this store, or STORE:TARGET",
  ),
  /** Also tests on each of `stores` a probe that was fitted on the others. */
  leaveOneOut: flag(z.boolean().default(false), "", "also test each store with a probe from the others"),
  /** A store of ordinary transcripts, on which the probe's threshold is set. */
  controlSet: flag(
    storeSchema.optional(),
    "<store>",
    "ordinary transcripts, which set the threshold that is saved with the probe",
  ),
  fpr: fprOption,
  /** Where to save the probe; by default, under `probes/` in the store. */
  out: flag(pathOption.optional(), "<file>", "where to save the probe (default: under probes/ in the store)"),
  ...outputOptions,
};

export const compareOptions = {
  stores: z.array(storeSchema).readonly(),
  ...probeOptions,
  /** In place of one `reference` for all: one for each store, or null for a store that has none. */
  references: z.array(storeSchema.nullable()).readonly().optional(),
  /** The store whose labels all are also run on; by default, a run's last with many positive families, or else the one with the most. */
  labelsFrom: flag(
    storeSchema.optional(),
    "<store>",
    "whose labels all are also run on (default: a run's last step, or the most positives)",
  ),
  ...outputOptions,
};

export type TrainOptions = Given<typeof trainOptions & typeof reportOptions>;

export type CompareOptions = Given<typeof compareOptions & typeof reportOptions>;
