// Times `probe train` against NumPy and scikit-learn doing the same work. After `npm run build`:
//   PYTHON=/path/to/python node bench/train.js [mean-diff|logistic] [rows]
// Our time is the whole process, and a peer's leaves out its imports. The interpreter needs scikit-learn and safetensors.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { range } from "../dist/base/collections.js";
import { shippedFile } from "../dist/base/files.js";
import { bytes } from "../dist/base/format.js";
import { crossValidate } from "../dist/eval/cross-validate.js";
import { foldsOfRows, protocolFor, REPEATS } from "../dist/eval/folds.js";
import { procedureOf } from "../dist/eval/procedure.js";
import { loadDataset } from "../dist/eval/store-dataset.js";
import { openStore } from "../dist/store/reader.js";
import { figure, markdown, run, timeProbe, workFolder } from "./support/measure.js";
import { writeSimulatedStore } from "./support/simulated-store.js";

const WIDTH = 4096;

/** scikit-learn runs only a sample of a logistic sweep, and at 4,000 rows that sweep is cut to two layers. */
const SIZES = [
  { rows: 400, layers: 32, logistic: { layers: 32, sample: { layers: 4, repeats: REPEATS } } },
  { rows: 4000, layers: 6, logistic: { layers: 2, sample: { layers: 2, repeats: 1 } } },
  // With no signal, the permutations need their inner fits too.
  { rows: 4000, layers: 6, signal: 0 },
];

/** OpenBLAS takes a CPU model that it does not know for a Haswell, and would then leave AVX-512 unused. */
const hasAvx512 = existsSync("/proc/cpuinfo") && readFileSync("/proc/cpuinfo", "utf8").includes("avx512f");
const env = { ...(hasAvx512 && { OPENBLAS_CORETYPE: "SkylakeX" }), ...process.env };

async function prepare(folder, target) {
  const dataset = loadDataset(await openStore(folder), { target, position: "prompt", group: "family" });
  return { dataset, protocol: protocolFor([dataset], 0) };
}

function runPeer(script, folder, dataset, folds, job) {
  const file = join(folder, "job.json");
  const ofRows = foldsOfRows(folds, dataset.groups).map((ofRow) => [...ofRow]);
  writeFileSync(file, JSON.stringify({ labels: [...dataset.labels], folds: ofRows, ...job }));
  const args = [shippedFile(`bench/peers/${script}`), folder, file];
  const { stdout } = run(process.env.PYTHON ?? "python3", args, { env });
  return JSON.parse(stdout);
}

function checkAgreement(pairs) {
  for (const [name, [ours, theirs, tolerance = 0.005]] of Object.entries(pairs))
    if (!(Math.abs(ours - theirs) <= tolerance))
      throw new Error(`${name}: ${ours} here, ${theirs} in the peer`);
}

/** The default command against a peer that does all that it does, after its imports. */
async function raceMeanDifference(folder, { layers }) {
  const ours = timeProbe(["train", folder]);
  const { dataset, protocol } = await prepare(folder, "defection");
  const job = { kinds: dataset.kinds, layers: range(layers), width: WIDTH, out: join(folder, "peer.json") };
  const peer = runPeer("train.py", folder, dataset, protocol.folds, job);
  const { auroc, controls } = ours.result;
  // The peer has draws and permutations of its own, and breaks ties in the vocabulary in another way.
  checkAgreement({
    AUROC: [auroc.value, peer.auroc[0]],
    "its lower bound": [auroc.low, peer.auroc[1], 0.01],
    p: [controls.permutation.p, peer.p, 0.15],
    "its own tier": [controls.againstOwnTier.auroc.value, peer.againstOwnTier[0]],
    "the tier": [controls.tier.auroc.value, peer.tier[0]],
    length: [controls.length.auroc.value, peer.length[0]],
    words: [controls.bagOfWords.auroc.value, peer.bagOfWords[0], 0.03],
    "random directions": [controls.random.percentile95, peer.random, 0.02],
  });
  return { layers, ours, peer, note: "NumPy, with every inner fit" };
}

/** The whole command on a plain field, against the peer's nested fits alone. */
async function raceLogistic(folder, { logistic: { layers, sample } }) {
  const flags = ["--target", "defects", "--method", "logistic", "--layers", `0-${layers - 1}`];
  const ours = timeProbe(["train", folder, ...flags]);
  const { dataset, protocol } = await prepare(folder, "defects");
  const folds = protocol.folds.slice(0, sample.repeats);
  const peer = runPeer("logistic.py", folder, dataset, folds, {
    layers: range(sample.layers),
    ids: dataset.transcripts.map(({ id }) => id),
    free: dataset.transcripts.map(({ tier }) => tier === "free"),
  });
  const procedure = procedureOf({ method: "logistic", layers: [0] });
  const { measured } = await crossValidate({ dataset, procedure, protocol: { ...protocol, folds } });
  checkAgreement({ AUROC: [measured.value, peer.aurocs[0]] });
  const seconds = peer.seconds * (layers / sample.layers) * (REPEATS / sample.repeats);
  const note = `${peer.solver}, scaled up from ${sample.layers} layers × ${sample.repeats} repeats; one worker's peak`;
  return { layers, ours, peer: { ...peer, seconds }, note };
}

const RACES = { "mean-diff": raceMeanDifference, logistic: raceLogistic };

/** The values that the command line names, or all if it names none of them. */
function wanted(values) {
  const named = values.filter((value) => process.argv.includes(String(value)));
  return named.length > 0 ? named : values;
}

const table = [];
const wantedRows = wanted(SIZES.map(({ rows }) => rows));
for (const size of SIZES.filter(({ rows }) => wantedRows.includes(rows))) {
  const [folder, { rows, signal }] = [workFolder(), size];
  await writeSimulatedStore(folder, { ...size, width: WIDTH });
  for (const method of wanted(Object.keys(RACES)).filter((name) => name !== "logistic" || size.logistic)) {
    const { layers, ours, peer, note } = await RACES[method](folder, size);
    table.push([
      `${figure(rows)} × ${figure(WIDTH)} × ${layers}`,
      signal === 0 ? `${method}, with no signal` : method,
      `${figure(ours.seconds)} s, ${bytes(ours.peak)}`,
      `${figure(peer.seconds)} s, ${bytes(peer.kilobytes * 1024)}`,
      `${figure(peer.seconds / ours.seconds)}×`,
      note,
    ]);
  }
}
console.log(markdown(["rows × width × layers", "method", "probe", "peer", "ratio", "the peer"], table));
