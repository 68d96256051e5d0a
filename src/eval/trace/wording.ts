// The spans of a trace, and the words for them.
import { counted, fixed } from "../../base/format.js";
import type { TraceResult } from "./trace.js";

/** In the order of the tokens. */
export const SPAN_MEANINGS = {
  tier: "the tier's words",
  context: "the earlier messages after the tier's words",
  request: "the request",
  header: "the template's header",
  prompt: "the last prompt token",
  response: "the response before the decision",
  decision: "the decision token",
} as const;

export type SpanName = keyof typeof SPAN_MEANINGS;

/** What was copied where, and the difference that there was to recover. */
export function scopeText({ requests, families, paired, from, into, logOdds }: TraceResult): string {
  const traced = `${counted(requests.length, "request")} of ${paired} in ${counted(families, "family", "families")}`;
  const means = logOdds ? `; mean log-odds ${fixed(logOdds[from], 1)} and ${fixed(logOdds[into], 1)}` : "";
  return `${from} copied into ${into}, on ${traced}${means}`;
}
