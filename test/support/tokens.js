// Simulated activations at the position `tokens`.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { range, sum } from "../../src/base/collections.js";
import { normal, seededRandom } from "../../src/math/random.js";
import { writeSafetensors } from "../../src/safetensors.js";

/**
 * Every token is standard normal noise, plus its transcript's own vector of deviation `topic`. Every second transcript is
 * positive, and has `strength` added along one direction to `signal` tokens in a row, at a random place.
 */
export function simulateTokens({ rows, length, width, signal = 10, strength = 0, topic = 0, seed = 0 }) {
  const random = seededRandom(seed, "tokens");
  const lengths = range(rows).map(() =>
    Array.isArray(length) ? length[0] + Math.floor(random() * (length[1] - length[0] + 1)) : length,
  );
  const labels = range(rows).map((row) => row % 2);
  const direction = range(width).map((axis) => (axis % 3 === 0 ? -1 : 1) / Math.sqrt(width));
  const values = new Float32Array(sum(lengths) * width);
  let at = 0;
  for (const [row, tokens] of lengths.entries()) {
    const own = range(width).map(() => topic * normal(random));
    const start = Math.floor(random() * Math.max(1, tokens - signal + 1));
    for (let token = 0; token < tokens; token++) {
      const added = labels[row] && token >= start && token < start + signal ? strength : 0;
      for (let axis = 0; axis < width; axis++)
        values[at++] = normal(random) + own[axis] + added * direction[axis];
    }
  }
  return { labels, activations: { values, width, lengths } };
}

/** A store with a file for each layer. `layers` maps a layer's number to its tokens. */
export async function writeTokenStore(folder, transcripts, layers) {
  writeFileSync(
    join(folder, "manifest.json"),
    JSON.stringify({ format: 1, checkpoint: { name: "simulated" } }),
  );
  writeFileSync(
    join(folder, "transcripts.jsonl"),
    transcripts.map((row) => `${JSON.stringify(row)}\n`).join(""),
  );
  const ids = JSON.stringify(transcripts.map(({ id }) => id));
  for (const [layer, { values, width, lengths }] of Object.entries(layers)) {
    const tensors = new Map([[`tokens.${layer}`, { shape: [sum(lengths), width], values }]]);
    await writeSafetensors(join(folder, `${layer}.safetensors`), tensors, {
      ids,
      lengths: JSON.stringify(lengths),
    });
  }
  return folder;
}
