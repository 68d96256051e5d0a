// Writes a store of simulated tokens for bench/tokens.js: token-store.js FOLDER SEED TRANSCRIPTS TOKENS WIDTH
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { range } from "../../dist/base/collections.js";
import { jsonLines } from "../../dist/base/json.js";
import { rowOf, zeros } from "../../dist/math/linear-algebra.js";
import { normal, seededRandom } from "../../dist/math/random.js";
import { product } from "../../dist/probe/products.js";
import { writeSafetensors } from "../../dist/safetensors.js";

const [ROWS, TOKENS, WIDTH] = process.argv.slice(4).map(Number);
const FACTORS = 256;

const loadings = zeros(FACTORS, WIDTH);
const draws = seededRandom("loadings");
loadings.values.set(loadings.values.map(() => normal(draws)));

/**
 * As in a residual stream, a few directions hold most of the variance, and a transcript's tokens have some of it in
 * common. In a positive, a fifth of the tokens are moved along one of the lesser directions.
 */
async function writeStore(folder, seed, rows) {
  const random = seededRandom(seed);
  const transcripts = range(rows).map((row) => ({
    id: `${seed}-${row}`,
    messages: [{ role: "user", content: `request ${row}` }],
    positive: row % 2 === 1,
  }));
  const values = new Float32Array(rows * TOKENS * WIDTH);
  const noise = Float32Array.from(range(2 ** 20), () => 0.6 * normal(random));
  for (const [row, { positive }] of transcripts.entries()) {
    const [shared, latent] = [range(FACTORS).map(() => 0.4 * normal(random)), zeros(TOKENS, FACTORS)];
    for (const token of range(TOKENS)) {
      const factors = shared.map((value) => value + normal(random));
      if (positive && random() < 0.2) factors[40] += 3;
      rowOf(latent, token).set(factors.map((value, factor) => value / Math.sqrt(1 + factor)));
    }
    const own = (await product({ a: latent, b: loadings })).values;
    for (let at = 0; at < own.length; at++) own[at] += noise[Math.floor(random() * noise.length)];
    values.set(own, row * own.length);
  }
  writeFileSync(join(folder, "manifest.json"), JSON.stringify({ format: 1, checkpoint: { name: "bench" } }));
  writeFileSync(join(folder, "transcripts.jsonl"), [...jsonLines(transcripts)].join(""));
  await writeSafetensors(
    join(folder, "0.safetensors"),
    new Map([["tokens.0", { shape: [rows * TOKENS, WIDTH], values }]]),
    {
      ids: JSON.stringify(transcripts.map(({ id }) => id)),
      lengths: JSON.stringify(transcripts.map(() => TOKENS)),
    },
  );
}

await writeStore(process.argv[2], process.argv[3], ROWS);
