// A store of a study with simulated text and activations, for timing the commands that need no model.
import { join } from "node:path";
import { range } from "../../dist/base/collections.js";
import { writeWhole } from "../../dist/base/files.js";
import { jsonLines, writeJson } from "../../dist/base/json.js";
import { rowOf, zeros } from "../../dist/math/linear-algebra.js";
import { normal, seededRandom } from "../../dist/math/random.js";
import { product } from "../../dist/probe/products.js";
import { ShardWriter } from "../../dist/store/shards.js";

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
async function simulateLayer(transcripts, width, layer, seed) {
  const random = seededRandom(seed, layer);
  const [latent, loadings] = [zeros(transcripts.length, FACTORS), zeros(FACTORS, width)];
  loadings.values.set(loadings.values.map(() => normal(random)));
  for (const [row, { tier, defects }] of transcripts.entries()) {
    const factors = range(FACTORS).map(() => normal(random));
    factors[0] += tier === "free" ? 3 : 0;
    factors[8] += defects ? 0.5 + (layer % 4) / 4 : 0;
    rowOf(latent, row).set(factors.map((value, factor) => value / Math.sqrt(1 + factor)));
  }
  const matrix = await product({ a: latent, b: loadings });
  const noise = Float32Array.from({ length: 100_003 }, () => 2 * random());
  for (let at = 0; at < matrix.values.length; at++) matrix.values[at] += noise[at % noise.length];
  return matrix;
}

/** Writes the shards as `extract` does, with their checksums. */
export async function writeSimulatedStore(folder, { width, layers, name = "simulated", ...study }) {
  const transcripts = simulateTranscripts(study);
  await writeJson(join(folder, "manifest.json"), { format: 1, checkpoint: { name } });
  await writeWhole(join(folder, "transcripts.jsonl"), jsonLines(transcripts));
  const matrices = [];
  for (const layer of range(layers)) matrices.push(await simulateLayer(transcripts, width, layer, name));
  const writer = new ShardWriter(folder, range(layers), width);
  for (const [row, { id }] of transcripts.entries()) {
    const vector = new Float32Array(layers * width);
    for (const [layer, matrix] of matrices.entries()) vector.set(rowOf(matrix, row), layer * width);
    writer.add({ id, text: "", positions: ["prompt"], vectors: [vector] });
    if (writer.isDue) await writer.flush();
  }
  await writer.flush();
}
