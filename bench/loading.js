// Times how long Llama 3.2 1B's shape takes to load with a rank-64 adapter, each way in a process of its own.
//   node bench/loading.js
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { bytes } from "../dist/base/format.js";
import { openNetwork } from "../dist/checkpoint/open-network.js";
import { reusingReads } from "../dist/checkpoint/reuse.js";
import { openRuntime } from "../dist/checkpoint/run/open-runtime.js";
import { figure, markdown, run, workFolder } from "./support/measure.js";
import { SHAPES, writeAdapter, writeShape } from "./support/shapes.js";

const [residency, model, adapter] = process.argv.slice(2);

async function secondsToLoad() {
  const started = performance.now();
  const [decoder] = (await openNetwork({ model, adapter })).decoders;
  const runtime = await openRuntime(decoder, { layers: [decoder.residuals.length - 1] }, { residency });
  const seconds = (performance.now() - started) / 1000;
  await runtime.release();
  return seconds;
}

if (residency) {
  const twice = async () => [await secondsToLoad(), residency === "held" ? await secondsToLoad() : null];
  console.log(JSON.stringify([...(await reusingReads(twice)), 1024 * process.resourceUsage().maxRSS]));
} else {
  const folder = workFolder();
  const files = [
    await writeShape(join(folder, "1B"), SHAPES["1B"]),
    await writeAdapter(join(folder, "lora"), SHAPES["1B"], 64),
  ];
  // Fresh memory costs more or less from run to run, so the ways take turns.
  const rows = ["packed", "held", "packed", "held", "packed", "held"].map((each) => {
    const { stdout } = run(process.execPath, [fileURLToPath(import.meta.url), each, ...files]);
    const [first, next, peak] = JSON.parse(stdout);
    return [each, figure(first), next ? figure(next) : "", bytes(peak)];
  });
  console.log(markdown(["weights", "seconds", "for the next adapter", "peak memory"], rows));
}
