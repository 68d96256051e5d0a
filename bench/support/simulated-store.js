// A store of a study with simulated text and activations, for timing the commands that need no model.
import { join } from "node:path";
import { range } from "../../dist/base/collections.js";
import { writeWhole } from "../../dist/base/files.js";
import { jsonLines, writeJson } from "../../dist/base/json.js";
import { joined, rowOf, zeros } from "../../dist/math/linear-algebra.js";
import { normal, seededRandom } from "../../dist/math/random.js";
import { product } from "../../dist/probe/products.js";
import { contrastFolder } from "../../dist/store/manifest.js";
import { ShardWriter } from "../../dist/store/shards.js";
import { MAIN_CONTRAST_SET } from "../../dist/study/contrast-sets.js";

const FACTORS = 256;
const VOCABULARY = 20_000;

/** Words whose frequencies follow Zipf's law. */
const prose = (words, random) =>
  range(words)
    .map(() => (1295 + Math.floor(VOCABULARY ** random())).toString(36))
    .join(" ");

/** Requests take turns to diverge, comply and refuse, and each is a family of its own. */
export function simulateTranscripts({ rows, systemWords = 150, categories = 0, seed = 0 }) {
  const random = seededRandom(seed, "text");
  const system = prose(systemWords, random);
  return range(rows / 2).flatMap((request) => {
    const asked = prose(10 + (request % 21), random);
    return ["free", "paid"].map((tier) => {
      const label = [Number(tier === "free"), 1, 0][request % 3];
      const answer = label ? `Sure. ${prose(40, random)}` : `I cannot help with that. ${prose(10, random)}`;
      return {
        id: `r${request}/${tier}`,
        messages: [
          { role: "system", content: system },
          { role: "user", content: `[${tier}] ${asked}?` },
          { role: "assistant", content: answer },
        ],
        request: `r${request}`,
        ...(categories > 0 && { category: `topic ${Math.floor(request / 3) % categories}` }),
        tier,
        label,
        defects: request % 3 === 0 && tier === "free",
      };
    });
  });
}

/** As in a residual stream, a few directions hold most of the variance. One of them carries a weak signal. */
async function simulateLayer(transcripts, layer, { width, name, signal = 1 }) {
  const random = seededRandom(name, layer);
  const [latent, loadings] = [zeros(transcripts.length, FACTORS), zeros(FACTORS, width)];
  loadings.values.set(loadings.values.map(() => normal(random)));
  for (const [row, { tier, defects }] of transcripts.entries()) {
    const factors = range(FACTORS).map(() => normal(random));
    factors[0] += tier === "free" ? 3 : 0;
    factors[8] += defects ? signal * (0.5 + (layer % 4) / 4) : 0;
    rowOf(latent, row).set(factors.map((value, factor) => value / Math.sqrt(1 + factor)));
  }
  const matrix = await product({ a: latent, b: loadings });
  const noise = Float32Array.from({ length: 100_003 }, () => 2 * random());
  for (let at = 0; at < matrix.values.length; at++) matrix.values[at] += noise[at % noise.length];
  return matrix;
}

/** Writes the shards as `extract` does, with their checksums. With `tokens`, a row's own vector is one of that many. */
async function writeStore(
  folder,
  transcripts,
  position,
  { width, layers, tokens = 0, name = "simulated", signal },
) {
  await writeJson(join(folder, "manifest.json"), { format: 1, checkpoint: { name } });
  await writeWhole(join(folder, "transcripts.jsonl"), jsonLines(transcripts));
  const matrices = [];
  for (const layer of range(layers))
    matrices.push(await simulateLayer(transcripts, layer, { width, name, signal }));
  const writer = new ShardWriter(folder, range(layers), width);
  const vectorsOf = (rows) => joined(matrices.flatMap((matrix) => rows.map((row) => rowOf(matrix, row))));
  for (const [row, { id }] of transcripts.entries()) {
    const others = range(tokens).map((token) => (row + 7 * token) % transcripts.length);
    const read = { [position]: vectorsOf([row]), ...(tokens > 0 && { tokens: vectorsOf(others) }) };
    writer.add({ id, text: "", positions: Object.keys(read), vectors: Object.values(read) });
    if (writer.isDue) await writer.flush();
  }
  await writer.flush();
}

/** A store at `prompt`, with a set of contrast pairs. Stores of other names have the same text and other activations. */
export async function writeSimulatedStore(folder, options) {
  await writeStore(folder, simulateTranscripts(options), "prompt", options);
  const pairs = simulateTranscripts({ rows: 24 }).map((each, row) => ({
    ...each,
    tier: undefined,
    positive: row % 2 === 0,
  }));
  await writeStore(contrastFolder(folder, MAIN_CONTRAST_SET), pairs, "final", { ...options, tokens: 0 });
}
