import { groupBy } from "../base/collections.js";
import { contentKeys } from "../transcripts/identity.js";
import type { Transcript } from "../transcripts/transcript.js";
import type { Probe } from "./probe.js";

export type HeldOut = Probe["heldOut"][number];

/**
 * Makes a function that finds the held-out score of a transcript that the probe was trained on. Content decides:
 * the same text under a new id is found, and new text under an old id is not.
 */
export function heldOutLookup(probe: Probe): (transcript: Transcript) => HeldOut | undefined {
  const byContent = groupBy(probe.heldOut, ({ content }) => content);
  const contentOf = contentKeys(probe.position);
  return (transcript) => {
    const matches = byContent.get(contentOf(transcript));
    return matches?.find(({ id }) => id === transcript.id) ?? matches?.[0];
  };
}
