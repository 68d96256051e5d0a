// What steering does to the residual stream: at which tokens, and along the probe's direction or a matched random one.

import { range } from "../../base/collections.js";
import { ablation, addition, type Edit, type Site, unitVector } from "../../checkpoint/run/edits.js";
import type { Chat } from "../../checkpoint/text/chat.js";
import { lastMessageSpan } from "../../checkpoint/text/last-message.js";
import type { Span } from "../../extract/engine/schedule.js";
import { outsideSpan } from "../../math/linear-algebra.js";
import { normal, seededRandom } from "../../math/random.js";
import { promptOf, type Transcript } from "../../transcripts/transcript.js";
import type { SteeredPosition, Strength } from "./options.js";

/** One way to steer. */
export interface Intervention {
  /** What progress reports and written transcripts call it. */
  readonly name: string;
  readonly editsAt: (spans: readonly Span[]) => readonly Edit[];
}

/** Unit vectors at right angles to `direction`, and otherwise uniform. */
export function randomDirections(direction: ArrayLike<number>, count: number, seed: number): Float32Array[] {
  const [draws, unit] = [seededRandom(seed, "steer"), Float64Array.from(unitVector(direction))];
  return range(count).map(() =>
    unitVector(
      outsideSpan(
        unit.map(() => normal(draws)),
        [unit],
      ),
    ),
  );
}

/** The tokens to steer in a transcript, as spans that do not overlap. `decision` is the index of that token. */
export function steeredSpans(
  chat: Chat,
  transcript: Transcript,
  positions: readonly SteeredPosition[],
  { promptLength, decision }: { readonly promptLength: number; readonly decision: number },
): Span[] {
  const bounds: Record<SteeredPosition, () => [number, number]> = {
    all: () => [0, Infinity],
    input: () => [0, promptLength],
    request: () => [
      lastMessageSpan(chat, { ...transcript, messages: promptOf(transcript) }).start,
      promptLength,
    ],
    prompt: () => [promptLength - 1, promptLength],
    decision: () => [decision, decision + 1],
    response: () => [promptLength, Infinity],
  };
  const spans: { start: number; end: number }[] = [];
  for (const [start, end] of positions.map((name) => bounds[name]()).sort(([a], [b]) => a - b)) {
    const last = spans.at(-1);
    if (last && start <= last.end) last.end = Math.max(last.end, end);
    else spans.push({ start, end });
  }
  return spans;
}

/** Prompts with the same spans get the same edits, which the prefix tree then has to hash only once. */
function intervention(name: string, layers: readonly number[], editAt: (site: Site) => Edit): Intervention {
  const known = new Map<string, Edit[]>();
  const editsIn = (span: Span) => {
    const key = `${span.start} ${span.end}`;
    if (!known.has(key))
      known.set(
        key,
        layers.map((layer) => editAt({ layer, ...span })),
      );
    return known.get(key)!;
  };
  return { name, editsAt: (spans) => spans.flatMap(editsIn) };
}

export interface Steering {
  readonly direction: ArrayLike<number>;
  /** The length that strength 1 adds. */
  readonly unit: number;
  /** In ascending order. */
  readonly layers: readonly number[];
  readonly random: readonly Float32Array[];
}

/**
 * The probe's intervention at a strength, and then its controls, each of which moves every token as far along a random
 * direction. With u the probe's direction and r a random one, the control of `remove` is x ← x − (x · u) r. That leaves
 * x · u in place, so later layers read along u + r, where what has been taken already cancels and is not taken again.
 */
export function interventionsAt(strength: Strength, { direction, unit, layers, random }: Steering) {
  const own = unitVector(direction);
  return [own, ...random].map((along, index) => {
    const name = index === 0 ? `probe ${strength}` : `random ${strength}${index > 1 ? ` #${index}` : ""}`;
    const isControl = index > 0;
    return intervention(name, layers, (site) => {
      if (strength !== "remove")
        return addition(
          site,
          along.map((value) => value * strength * unit),
        );
      if (!isControl) return ablation(site, own);
      const remove = site.layer === layers[0] ? own : own.map((value, at) => value + along[at]!);
      return { ...site, remove, along };
    });
  });
}
