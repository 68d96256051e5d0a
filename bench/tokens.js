// Times training on tokens against probelab, at equal AUROC. After `npm run build`:
//   PYTHON=/path/to/python node bench/tokens.js [transcripts] [defaults] [train]
// The interpreter needs probelab, scikit-learn and safetensors. `defaults` also times probelab's own settings, and `train`
// the whole of `probe train`, with all the tokens in memory and then within a limit.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { range } from "../dist/base/collections.js";
import { bytes } from "../dist/base/format.js";
import { jsonLines } from "../dist/base/json.js";
import { auroc, fitProbe, readActivations, scoreActivations } from "../dist/index.js";
import { rowOf, zeros } from "../dist/math/linear-algebra.js";
import { normal, seededRandom } from "../dist/math/random.js";
import { product } from "../dist/probe/products.js";
import { writeSafetensors } from "../dist/safetensors.js";
import { markdown, run, timeProbe, workFolder } from "./support/measure.js";

const [TOKENS, WIDTH, FACTORS] = [100, 2048, 256];
const ROWS = Number(process.argv[2]) || 2000;
const TEST_ROWS = 500;

/** The peer has equalled an AUROC once it is this close. */
const EQUAL = 0.005;

const loadings = zeros(FACTORS, WIDTH);
const draws = seededRandom("loadings");
loadings.values.set(loadings.values.map(() => normal(draws)));

/**
 * As in a residual stream, a few directions hold most of the variance, and a transcript's tokens have some of it in
 * common. In a positive, a fifth of the tokens are moved along one of the lesser directions.
 */
async function writeStore(rows, seed) {
  const [folder, random] = [workFolder(), seededRandom(seed)];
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
  return folder;
}

const labelsOf = ({ transcripts }) => transcripts.map(({ positive }) => positive);

/** Both sides are timed from tokens in memory to a fitted probe. */
async function fitOurs(method, trainStore, testStore) {
  const [train, test] = [
    await readActivations(trainStore, "tokens", 0),
    await readActivations(testStore, "tokens", 0),
  ];
  const [started, before] = [performance.now(), process.cpuUsage()];
  const probe = await fitProbe({ activations: train, labels: labelsOf(train), method });
  const [seconds, { user, system }] = [(performance.now() - started) / 1000, process.cpuUsage(before)];
  const measured = auroc({ scores: scoreActivations(probe, test), labels: labelsOf(test) });
  return { seconds, cpu: (user + system) / 1e6, auroc: measured.auroc.value };
}

const stores = [await writeStore(ROWS, "train"), await writeStore(TEST_ROWS, "test")];
const cells = ({ seconds, cpu, auroc: value }) => [seconds.toFixed(1), cpu.toFixed(1), value.toFixed(3)];
const races = [];
for (const method of ["logistic", "attention"]) {
  const ours = await fitOurs(method, ...stores);
  races.push([`${method}: probe`, ...cells(ours), ""]);
  const script = fileURLToPath(new URL("peers/tokens.py", import.meta.url));
  const args = [script, ...stores, method, String(ours.auroc - EQUAL), ...process.argv.slice(2)];
  for (const peer of JSON.parse(run(process.env.PYTHON ?? "python3", args).stdout)) {
    const settings = Object.entries(peer.settings).flat().join(" ") || "defaults";
    const ratios = [peer.seconds / ours.seconds, peer.cpu / ours.cpu].map((ratio) => `${ratio.toFixed(1)}×`);
    races.push([`${method}: probelab, ${settings}`, ...cells(peer), ratios.join(", ")]);
  }
}
const size = 4 * ROWS * TOKENS * WIDTH;
console.log(`${ROWS} transcripts × ${TOKENS} tokens × ${WIDTH} (${bytes(size)}), one fit`);
console.log(markdown(["", "seconds", "CPU seconds", "test AUROC", "ratios"], races));

if (process.argv.includes("train")) {
  const rows = [["logistic"], ["logistic", "--memory", "0.8"], ["attention"]].map((flags) => {
    const args = ["train", stores[0], "--target", "positive", "--position", "tokens", "--method", ...flags];
    const { seconds, peak, result } = timeProbe(args);
    return [flags.join(" "), seconds.toFixed(1), bytes(peak), result.auroc.value.toFixed(3)];
  });
  console.log(
    `\n${markdown(["probe train: 26 fits and the controls", "seconds", "peak", "held-out AUROC"], rows)}`,
  );
}
