import { UserError } from "../base/user-error.js";
import { labelsFile } from "../store/labels.js";
import { checkOutputs, pageOutput } from "../store/outputs.js";
import { openReview, type ReviewSource } from "./open-review.js";
import { saveReview } from "./save-review.js";
import { type ServeOptions, serveReview } from "./server/serve-review.js";

export interface ReviewOptions extends ReviewSource, ServeOptions {
  /** An HTML file to write, in place of serving the page. */
  readonly out?: string;
  /** Opens the page with the scores hidden. */
  readonly blind?: boolean;
}

export type ReviewResult = { readonly transcripts: number; readonly notes: readonly string[] } & (
  | { readonly url: string /** Where labels are saved. */; readonly labels: string }
  | { readonly file: string }
);

/** Serves a page for reading and labelling a store in the order of a probe's scores, or writes it to a file. */
export async function review(options: ReviewOptions): Promise<ReviewResult> {
  const { out, blind, port } = options;
  if ((options.variant || options.chatTemplate) && !options.model && !options.adapter) {
    throw new UserError(
      "--variant and --chat-template describe a checkpoint. Name it with --model or --adapter.",
    );
  }
  if (out !== undefined) {
    if (blind || port !== undefined)
      throw new UserError(`${out}: a file is not served and takes no labels. Leave out --blind and --port.`);
    await checkOutputs([pageOutput(out)]);
  }
  const opened = await openReview(options);
  const { notes, stores } = opened.data;
  const transcripts = stores[0]!.rows.length;
  if (out !== undefined) {
    return { transcripts, file: out, notes: [...notes, ...(await saveReview(opened, out, options))] };
  }
  const url = `${await serveReview(opened, options)}${blind ? "#blind=1" : ""}`;
  return { transcripts, url, labels: labelsFile(options.store), notes };
}
