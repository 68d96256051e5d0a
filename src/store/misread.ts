// Refuses the activations that release 0.1 took from another conversation than the one in the transcript.
import { basename, dirname, resolve } from "node:path";
import { count } from "../base/format.js";
import { UserError } from "../base/user-error.js";
import { messagesAt, responseOf, type Transcript } from "../transcripts/transcript.js";
import type { Store } from "./reader.js";

/** Whether a template ends every prompt in `<think>`, as R1's does. */
function opensReasoning(template: unknown): boolean {
  const ending = String(template).split("add_generation_prompt").at(-1)!;
  return /<think>(\\n|\n)?['"]/.test(ending) && !/<\/think>|\bif\b/.test(ending);
}

export function checkReading({ folder, manifest, transcripts, shards }: Store, position: string): void {
  // Another program's shards, which have no `texts`, were read in its own way.
  if (manifest.reading !== undefined || !shards.every(({ texts }) => texts)) return;
  // A study's responses were sampled inside the block, and so belong there.
  const mayBeInside =
    position !== "prompt" && !manifest.study && opensReasoning(manifest.checkpoint.chatTemplate);
  function faultOf(transcript: Transcript): string | undefined {
    const messages = messagesAt(transcript, position);
    if (transcript.tools?.length) return "without its tools";
    if (messages.some(({ tool_calls }) => tool_calls)) return "without its tool calls";
    if (messages.some(({ role }) => role === "developer"))
      return "without its developer message as the system prompt";
    if (position !== "prompt" && messages.at(-1)?.reasoning_content) return 'without its "reasoning_content"';
    const isPlain = transcript.finish !== "length" && !/<\/?think>/.test(responseOf(transcript) ?? "<think>");
    return mayBeInside && isPlain ? "inside an unclosed <think>" : undefined;
  }
  const misread = transcripts.filter(faultOf);
  const [first] = misread;
  if (!first) return;
  // A file's tools and calls now go into its ids, so only the store's own transcripts have the ids of its rows and labels.
  const isContrast = basename(dirname(resolve(folder))) === "contrast";
  const command = isContrast
    ? 'the "probe extract" that made it again'
    : `"probe extract ${folder} --out ${folder}"`;
  throw new UserError(
    `${folder}: release 0.1 misread ${count(misread.length)} of its ${count(transcripts.length)} transcripts, such as "${first.id}" ${faultOf(first)}. Run ${command}, which computes only those anew.`,
  );
}
