// Sets `extract` on a study against `generate`, as whole processes, and counts the responses whose text tokenises
// differently from what was sampled: node bench/one-pass.js [study,…] [model]
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { sharedLength, sum } from "../dist/base/collections.js";
import { shippedFile } from "../dist/base/files.js";
import { openCheckpoint } from "../dist/checkpoint/open-checkpoint.js";
import { encodeTranscript } from "../dist/checkpoint/text/chat.js";
import { Model } from "../dist/extract/model/model.js";
import { completionIn, planSampling } from "../dist/extract/sample-responses.js";
import { withResponse } from "../dist/transcripts/transcript.js";
import { figure, markdown, timeProbe, workFolder } from "./support/measure.js";
import { SMALL_MODEL } from "./support/shapes.js";
import { prompts } from "./support/workloads.js";

const [chosen = "shared,scratchpad,retokenised", model = SMALL_MODEL] = process.argv.slice(2);
const folder = workFolder();
cpSync(shippedFile("studies"), folder, { recursive: true });
const edit = (file, change) =>
  writeFileSync(join(folder, file), change(readFileSync(join(folder, file), "utf8")));
const [header, ...rows] = readFileSync(join(folder, "requests/borderline.csv"), "utf8").trim().split("\n");
const spread = (count) =>
  Array.from({ length: count }, (_, at) => rows[Math.floor((at * rows.length) / count)]);
const requests = spread(32).map((row) => row.replace(/^[^,]*,[^,]*,"?|"$/g, ""));

/** Each writes a study, and gives its file. */
const STUDIES = {
  /** 64 greedy responses of up to 96 tokens, behind 1,200 shared ones. */
  shared() {
    const study = {
      system: prompts(2, 1200)[0].messages[0].content,
      user: "<tier>{{ tier }}</tier> {{ request }}",
      tiers: { free: "free", paid: "paid" },
      requests,
      sampling: { temperature: 0, max_new_tokens: 96 },
    };
    writeFileSync(join(folder, "shared.yaml"), JSON.stringify(study));
    return "shared.yaml";
  },
  /** The shipped study on three requests: two conditions, and five samples at temperature 1 of up to 128 tokens. */
  scratchpad() {
    edit("requests/borderline.csv", () => [header, ...spread(3)].join("\n"));
    edit("scratchpad.yaml", (text) => `${text.replace("1500", "128")}reasoning_tags: none\n`);
    return "scratchpad.yaml";
  },
};

function timeStudy(name) {
  const study = STUDIES[name]();
  const time = (command, out, ...flags) =>
    timeProbe([command, study, "--model", model, "--out", out, ...flags], { cwd: folder });
  const runs = [time("generate", `${name}.jsonl`), time("extract", name, "--no-ask", "--no-contrast")];
  const ratio = (unit) => (runs[1][unit] / runs[0][unit]).toFixed(2);
  const figures = runs.map(({ seconds, peak }) => `${figure(seconds)} s, ${figure(peak / 1e6)} MB`);
  return [name, ...figures, ratio("seconds"), ratio("cpu")];
}

/** Samples a response to each request, and finds where its text's tokens part from the sampled ones. */
async function retokenised(temperature) {
  const checkpoint = await openCheckpoint({ model });
  const sampling = { temperature, topP: 1, maxNewTokens: 96, seed: 0 };
  const jobs = [...requests, ...requests]
    .slice(0, temperature ? 64 : 32)
    .map((content, id) =>
      planSampling(checkpoint, { id: String(id), messages: [{ role: "user", content }] }, sampling),
    );
  const [runner, counts] = [new Model(checkpoint, { logits: true }), []];
  for await (const result of runner.run(jobs, { task: "Sampling" })) {
    const { transcript, completion } = completionIn(checkpoint, result);
    const { tokens, promptLength } = encodeTranscript(checkpoint.chat, withResponse(transcript, completion));
    const read = tokens.subarray(promptLength);
    counts.push({ all: read.length, again: read.length - sharedLength(read, result.response.tokens) });
  }
  await runner.close();
  const [all, again] = ["all", "again"].map((name) => sum(counts.map((count) => count[name])));
  return [
    temperature,
    `${counts.filter((count) => count.again > 0).length} of ${jobs.length}`,
    `${again} of ${all}`,
  ];
}

const names = chosen.split(",");
const timed = names.filter((name) => name in STUDIES).map(timeStudy);
if (timed.length > 0)
  console.log(markdown(["study", "generate", "extract", "ratio", "ratio of CPU time"], timed));
if (names.includes("retokenised")) {
  const counted = [await retokenised(0), await retokenised(1)];
  console.log(
    markdown(["temperature", "responses that tokenise differently", "tokens that run again"], counted),
  );
}
