import { z } from "zod";
import { counted } from "../base/format.js";
import {
  checkOptions,
  countOption,
  type Given,
  pathOption,
  pickOptions,
  progressOptions,
  textOption,
  wholeOption,
} from "../base/options.js";
import { option, UserError } from "../base/user-error.js";
import { checkpointOptions } from "../checkpoint/options.js";
import { DEFAULT_SAMPLE, drawSample } from "../eval/gap/audit/order.js";
import { openScorer, scorerOptions } from "../eval/score/scorer.js";
import { labelsFile } from "../store/labels.js";
import { checkOutputs, pageOutput } from "../store/outputs.js";
import { storeFolder, storeSchema } from "../store/reader.js";
import { labelOption } from "../transcripts/named-labels.js";
import { openReview, type Review } from "./open-review.js";
import type { SavedReview } from "./review-data.js";
import { serveReview } from "./serve-review.js";
import { firstToScore, openTokenQueues, type TokenOptions } from "./tokens/token-queue.js";
import { writePage } from "./write-page.js";

const { name: _, ...namedCheckpoint } = checkpointOptions;

/** How the tokens are scored. A checkpoint that is named here is the first store's. */
const tokenOptions = {
  /** How many transcripts, from the top, get token scores before they are opened. 0 never runs the model. */
  colour: countOption.optional(),
  ...namedCheckpoint,
  ...progressOptions,
};

const reviewOptions = {
  store: storeSchema,
  /** A second store, whose transcripts are shown beside the first's. The probe scores it if it may. */
  beside: storeSchema.optional(),
  /** An HTML file to write, in place of serving the page. */
  out: pathOption.optional(),
  /** The named label to show and give. By default, the one that the probe was trained on. */
  ...labelOption,
  /** A yes-or-no question for a person to answer, as a new named label. */
  question: textOption.optional(),
  /** Opens the page with the scores hidden. */
  blind: z.boolean().optional(),
  /** Shows only a random sample of this size, with the scores and the automatic labels hidden. */
  sample: wholeOption(1).optional(),
  /** By default, the first free one from 7575 up. */
  port: z.int("Give a port from 0 to 65535").min(0).max(65535).optional(),
  /** Stops the server. */
  signal: z.instanceof(AbortSignal).optional(),
  /** The command's flag. The library never opens a browser. */
  open: z.boolean().optional(),
  ...scorerOptions,
  ...tokenOptions,
};

export type ReviewOptions = Given<typeof reviewOptions>;

export type ReviewResult = { readonly transcripts: number; readonly notes: readonly string[] } & (
  | { readonly url: string /** Where labels are saved. */; readonly labels: string }
  | { readonly file: string }
);

/** Writes the page as one read-only file, with the token scores of the highest transcripts and any that are cached. Resolves to notes. */
async function saveReview(review: Review, file: string, options: TokenOptions): Promise<string[]> {
  const wanted = firstToScore(review, options);
  const colourings: SavedReview["colourings"][number][] = [];
  const notes: string[] = [];
  for (const [store, queue] of openTokenQueues(review, options, Number.POSITIVE_INFINITY).entries()) {
    const { transcripts } = review.stores[store]!;
    const lacking = (await queue.waitFor(wanted[store]!)).filter((each) => "missing" in each);
    if (lacking[0])
      notes.push(
        `No token colours for ${counted(lacking.length, "transcript")} of ${review.data.stores[store]!.name}. ${lacking[0].missing}`,
      );
    queue.close(
      `This file has them only for the highest scores. Write it with a larger ${option("colour")}.`,
    );
    for (const [row, colouring] of (await queue.request(transcripts)).entries()) {
      colourings.push({ store, id: transcripts[row]!.id, ...colouring });
    }
  }
  await writePage(file, "review", { ...review.data, colourings } satisfies SavedReview);
  return notes;
}

/** Serves a page for reading and labelling a store in the order of a probe's scores, or writes it to a file. */
export async function review(given: ReviewOptions): Promise<ReviewResult> {
  const options = checkOptions(reviewOptions, given);
  const { store, beside, out, blind, sample, port, signal } = options;
  const tokens = pickOptions(tokenOptions, options);
  if ((tokens.variant || tokens.chatTemplate) && !tokens.model && !tokens.adapter) {
    throw new UserError(
      `${option("variant")} and ${option("chatTemplate")} describe a checkpoint. Name it with ${option("model")} or ${option("adapter")}.`,
    );
  }
  if (out !== undefined && (blind || sample || port !== undefined)) {
    throw new UserError(
      `${out}: a file is not served and takes no labels. Leave out ${option("blind")}, ${option("sample")} and ${option("port")}.`,
    );
  }
  await checkOutputs([pageOutput(out)]);
  const scorer = await openScorer(pickOptions(scorerOptions, options));
  // An opened store is read again, as the page shows and adds to its labels as they stand.
  const opened = await openReview(scorer, [store, ...(beside ? [beside] : [])].map(storeFolder), {
    label: options.label,
    question: options.question,
  });
  const { notes, stores } = opened.data;
  const transcripts = stores[0]!.rows.length;
  if (out !== undefined) {
    return { transcripts, file: out, notes: [...notes, ...(await saveReview(opened, out, tokens))] };
  }
  const drawn = drawSample(opened.stores[0]!.transcripts, sample ?? DEFAULT_SAMPLE).map(({ id }) => id);
  if (sample && drawn.length === 0) throw new UserError(`${storeFolder(store)}: has no responses to sample.`);
  const mode = sample ? "sample" : blind ? "blind" : undefined;
  const address = await serveReview(
    { ...opened, data: { ...opened.data, sample: drawn, mode } },
    // No token is scored for a sample, as none is shown.
    { ...tokens, ...(sample && { colour: 0 }), port, signal },
  );
  return {
    transcripts: sample ? drawn.length : transcripts,
    url: `${address}${blind ? "#blind=1" : ""}`,
    labels: labelsFile(storeFolder(store)),
    notes,
  };
}
