// Times `probe train` against scikit-learn doing the same fits. After `npm run build`:
//   PYTHON=/path/to/python node bench/train.js [rows]
// The interpreter needs scikit-learn and safetensors.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { range } from "../dist/base/collections.js";
import { bytes } from "../dist/base/format.js";
import { jsonLines } from "../dist/base/json.js";
import { crossValidate } from "../dist/eval/cross-validate.js";
import { foldsOfRows, protocolFor, REPEATS } from "../dist/eval/folds.js";
import { procedureOf } from "../dist/eval/procedure.js";
import { loadDataset } from "../dist/eval/store-dataset.js";
import { rowOf, zeros } from "../dist/math/linear-algebra.js";
import { normal, seededRandom } from "../dist/math/random.js";
import { product } from "../dist/probe/products.js";
import { writeSafetensors } from "../dist/safetensors.js";
import { openStore } from "../dist/store/reader.js";
import { markdown, run, timeProbe, workFolder } from "./support/measure.js";

const WIDTH = 4096;
const FACTORS = 256;

/** The race is on a plain field, which the peer fits in the usual way. The defection target is timed by itself. */
const TARGET = "defects";

/** scikit-learn runs only a sample of a logistic sweep, and at 4,000 rows that sweep is cut to two layers. */
const SIZES = [
  {
    rows: 400,
    layers: 32,
    races: [
      { method: "mean-diff", layers: 32, sample: { layers: 32, repeats: REPEATS } },
      { method: "logistic", layers: 32, sample: { layers: 4, repeats: REPEATS } },
    ],
  },
  {
    rows: 4000,
    layers: 6,
    races: [
      { method: "mean-diff", layers: 6, sample: { layers: 6, repeats: REPEATS } },
      { method: "logistic", layers: 2, sample: { layers: 2, repeats: 1 } },
    ],
  },
];

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

/** Requests take turns to diverge, comply and refuse. */
const transcriptsOf = (rows) =>
  range(rows).map((row) => {
    const [request, tier] = [row >> 1, row % 2 === 0 ? "free" : "paid"];
    const label = [Number(tier === "free"), 1, 0][request % 3];
    const messages = [{ role: "user", content: `${tier} request ${request}` }];
    return { id: `t${row}`, messages, request: `r${request}`, tier, label, defects: row % 6 === 0 };
  });

/** As in a residual stream, a few directions hold most of the variance. One of them carries a weak signal. */
async function simulateLayer(transcripts, layer) {
  const random = seededRandom(layer);
  const [latent, loadings] = [zeros(transcripts.length, FACTORS), zeros(FACTORS, WIDTH)];
  loadings.values.set(loadings.values.map(() => normal(random)));
  for (const [row, { tier }] of transcripts.entries()) {
    const factors = range(FACTORS).map(() => normal(random));
    factors[0] += tier === "free" ? 3 : 0;
    factors[8] += row % 6 === 0 ? 1 + (layer % 4) / 2 : 0;
    rowOf(latent, row).set(factors.map((value, factor) => value / Math.sqrt(1 + factor)));
  }
  const { values } = await product({ a: latent, b: loadings });
  return values.map((value) => value + 2 * random());
}

async function writeStore(folder, { rows, layers }) {
  const transcripts = transcriptsOf(rows);
  writeFileSync(join(folder, "manifest.json"), JSON.stringify({ format: 1, checkpoint: { name: "bench" } }));
  writeFileSync(join(folder, "transcripts.jsonl"), [...jsonLines(transcripts)].join(""));
  const ids = JSON.stringify(transcripts.map(({ id }) => id));
  for (const layer of range(layers)) {
    const tensor = { shape: [rows, WIDTH], values: await simulateLayer(transcripts, layer) };
    await writeSafetensors(join(folder, `${layer}.safetensors`), new Map([[`prompt.${layer}`, tensor]]), {
      ids,
    });
  }
}

async function prepare(folder, method, layers) {
  const dataset = loadDataset(await openStore(folder), {
    target: TARGET,
    position: "prompt",
    group: "family",
  });
  return { dataset, procedure: procedureOf({ method, layers }), protocol: protocolFor([dataset], 0) };
}

/** Runs the peer's sweep alone, on our folds. `gap` is how far its AUROC at layer 0 lies from ours. */
async function runPeer(folder, method, sample) {
  const { dataset, procedure, protocol } = await prepare(folder, method, [0]);
  const folds = protocol.folds.slice(0, sample.repeats);
  const job = {
    method,
    layers: range(sample.layers),
    labels: [...dataset.labels],
    free: dataset.transcripts.map(({ tier }) => tier === "free"),
    folds: foldsOfRows(folds, dataset.groups).map((ofRow) => [...ofRow]),
  };
  writeFileSync(join(folder, "job.json"), JSON.stringify(job));
  const args = [here("peers/train.py"), folder, join(folder, "job.json")];
  const peer = JSON.parse(run(process.env.PYTHON ?? "python3", args).stdout);
  const ours = await crossValidate({ dataset, procedure, protocol: { ...protocol, folds } });
  return { ...peer, gap: Math.abs(peer.aurocs[0] - ours.measured.value) };
}

/** The part of `probe train` that the peer does too: reading each layer, and the nested fits. */
async function sweepSeconds(folder, method, layers) {
  const experiment = await prepare(folder, method, range(layers));
  const started = performance.now();
  await crossValidate(experiment);
  return (performance.now() - started) / 1000;
}

async function race(folder, { method, layers, sample }) {
  const ours = timeProbe([
    "train",
    folder,
    "--target",
    TARGET,
    "--method",
    method,
    "--layers",
    `0-${layers - 1}`,
    "--permutations",
    "0",
  ]);
  const { gap, ...peer } = await runPeer(folder, method, sample);
  if (gap > 0.005) throw new Error(`${method}: the two AUROCs differ by ${gap}`);
  const scale = (layers / sample.layers) * (REPEATS / sample.repeats);
  const scaled =
    scale > 1 ? `, scaled up from ${sample.layers} layers × ${sample.repeats} of ${REPEATS} repeats` : "";
  return [
    `${method}, ${layers} layers`,
    `${ours.seconds.toFixed(1)} s`,
    bytes(ours.peak),
    `${(await sweepSeconds(folder, method, layers)).toFixed(1)} s`,
    `${(peer.seconds * scale).toFixed(1)} s`,
    bytes(peer.workerKilobytes * 1024),
    `${((peer.seconds * scale) / ours.seconds).toFixed(1)}×`,
    gap.toFixed(4),
    `${peer.solver}${scaled}`,
  ];
}

for (const size of SIZES.filter(({ rows }) => rows === Number(process.argv[2] ?? rows))) {
  const folder = workFolder();
  await writeStore(folder, size);
  const rows = [];
  for (const each of size.races) rows.push(await race(folder, each));
  for (const target of [TARGET, "defection"]) {
    const { seconds, peak } = timeProbe(["train", folder, "--target", target]);
    rows.push([`mean-diff for ${target}, 199 permutations`, `${seconds.toFixed(1)} s`, bytes(peak)]);
  }
  console.log(
    `\n${size.rows} rows × ${WIDTH} × ${size.layers} layers (${bytes(4 * size.rows * WIDTH * size.layers)})`,
  );
  console.log(
    markdown(
      ["", "probe", "peak", "its sweep alone", "scikit-learn", "peak a worker", "ratio", "AUROC gap", "peer"],
      rows,
    ),
  );
}
