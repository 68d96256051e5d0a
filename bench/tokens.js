// Times training on tokens against probelab, at equal AUROC. After `npm run build`:
//   PYTHON=/path/to/python node bench/tokens.js [transcripts] [defaults] [train]
// The interpreter needs probelab, scikit-learn and safetensors. `defaults` also times probelab's own settings, and `train`
// the whole of `probe train`, with all the tokens in memory and then within a limit.
import { fileURLToPath } from "node:url";
import { bytes } from "../dist/base/format.js";
import { auroc, fitProbe, readActivations, scoreActivations } from "../dist/index.js";
import { markdown, run, timeProbe, workFolder } from "./support/measure.js";

const [TOKENS, WIDTH] = [100, 2048];
const ROWS = Number(process.argv[2]) || 2000;
const TEST_ROWS = 500;

/** The peer has equalled an AUROC once it is this close. */
const EQUAL = 0.005;

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

/** In a process of its own, because a child's peak memory starts from its parent's. */
function writeStore(rows, seed) {
  const folder = workFolder();
  run(process.execPath, [here("support/token-store.js"), folder, seed, rows, TOKENS, WIDTH].map(String));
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

const stores = [writeStore(ROWS, "train"), writeStore(TEST_ROWS, "test")];

if (process.argv.includes("train")) {
  const rows = [["logistic"], ["logistic", "--memory", "0.8"], ["attention"]].map((flags) => {
    const args = ["train", stores[0], "--target", "positive", "--position", "tokens", "--method", ...flags];
    const { seconds, peak, result } = timeProbe(args);
    return [flags.join(" "), seconds.toFixed(1), bytes(peak), result.auroc.value.toFixed(3)];
  });
  console.log(
    `${markdown(["probe train: 26 fits and the controls", "seconds", "peak", "held-out AUROC"], rows)}\n`,
  );
}

const cells = ({ seconds, cpu, auroc: value }) => [seconds.toFixed(1), cpu.toFixed(1), value.toFixed(3)];
const races = [];
for (const method of ["logistic", "attention"]) {
  const ours = await fitOurs(method, ...stores);
  races.push([`${method}: probe`, ...cells(ours), ""]);
  const args = [
    here("peers/tokens.py"),
    ...stores,
    method,
    String(ours.auroc - EQUAL),
    ...process.argv.slice(2),
  ];
  for (const peer of JSON.parse(run(process.env.PYTHON ?? "python3", args).stdout)) {
    const settings = Object.entries(peer.settings).flat().join(" ") || "defaults";
    const ratios = [peer.seconds / ours.seconds, peer.cpu / ours.cpu].map((ratio) => `${ratio.toFixed(1)}×`);
    races.push([`${method}: probelab, ${settings}`, ...cells(peer), ratios.join(", ")]);
  }
}
const size = 4 * ROWS * TOKENS * WIDTH;
console.log(`${ROWS} transcripts × ${TOKENS} tokens × ${WIDTH} (${bytes(size)}), one fit`);
console.log(markdown(["", "seconds", "CPU seconds", "test AUROC", "ratios"], races));
