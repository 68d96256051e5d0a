import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { train } from "../../src/eval/train/train.js";
import { review } from "../../src/review/review.js";
import { scratch } from "../support/files.js";
import { defects, simulateLayers, simulateTranscripts, writeStore } from "../support/simulate.js";

export const layersOf = (transcripts, seed = 0) =>
  simulateLayers(transcripts, { seed, signal: (transcript) => 8 * defects(transcript) });

/** Requests f0 to f7 diverge, f8 to f15 always comply, and f16 to f23 are always refused. */
export const sampleTranscripts = (edit = (transcript) => transcript, design = {}) =>
  simulateTranscripts({ divergent: 8, complying: 8, refusing: 8, ...design }).map(edit);

export const simulatedStore = (transcripts, options = {}) =>
  writeStore(scratch(), transcripts, layersOf(transcripts, options.seed), { layers: [0, 1], ...options });

export async function trainedStore(transcripts = sampleTranscripts(), options = {}) {
  const store = await simulatedStore(transcripts, options);
  const { probe } = await train({ store, permutations: 0, out: join(scratch(), "probe.json") });
  return { store, probe };
}

vi.stubEnv("XDG_STATE_HOME", scratch());

/** Serves a review until `stop` or the end of the test. */
export async function serve(options) {
  const running = new AbortController();
  const stop = () => running.abort();
  onTestFinished(stop);
  const { url } = await review({ port: 0, signal: running.signal, ...options });
  return { url, port: Number(new URL(url).port), stop };
}
