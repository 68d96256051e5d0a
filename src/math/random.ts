import { createHash } from "node:crypto";
import { xoroshiro128plus } from "pure-rand";

/** Uniform draws from [0, 1). */
export type Random = () => number;

/** A stream that depends on its keys alone, such as a seed and a transcript's id. */
export function seededRandom(...keys: readonly (string | number)[]): Random {
  const digest = createHash("sha256").update(JSON.stringify(keys)).digest();
  const generator = xoroshiro128plus.fromState([0, 4, 8, 12].map((offset) => digest.readInt32LE(offset)));
  return () => (generator.unsafeNext() >>> 0) / 2 ** 32;
}

/** A standard normal draw, by the Box–Muller transform. */
export const normal = (random: Random): number =>
  Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());

/** A copy in random order, by the Fisher–Yates shuffle. */
export function shuffled<T>(items: readonly T[], random: Random): T[] {
  const result = [...items];
  for (let last = result.length - 1; last > 0; last--) {
    const pick = Math.floor(random() * (last + 1));
    const picked = result[pick]!;
    result[pick] = result[last]!;
    result[last] = picked;
  }
  return result;
}
