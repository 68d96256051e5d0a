import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { planRun } from "../../src/cluster/plan-run.js";
import { run } from "../../src/cluster/run.js";
import { scratch } from "../support/files.js";
import { model } from "../support/models.js";
import { BASE, runnable } from "./support.js";

const LIGHT = { extract: { contrast: false, ask: false, layers: 2 }, train: { permutations: 0 } };

/** A folder that holds a copy of a fixture at each path. */
function saved(fixture, paths) {
  const folder = scratch();
  for (const path of paths) cpSync(model(fixture), join(folder, path), { recursive: true });
  return folder;
}

const namesOf = ({ checkpoints }) => checkpoints.map(({ name }) => name);

test("a pattern gives folders in step order, as models or adapters", async () => {
  const steps = ["1000", "final", "500", "90"].map((step) => `a [1]/checkpoint-${step}`);
  const folder = saved("lora", [...steps, "a [1]/tmp-checkpoint-2000", "b/step_10/lora", "b/step_2/lora"]);
  writeFileSync(join(folder, "a [1]/checkpoint-7.zip"), "");
  const checkpoints = [
    BASE,
    "a [1]/checkpoint-*/",
    { name: "b", model: BASE.model, adapter: "b/step_*/lora" },
  ];
  const plan = await planRun(runnable({ checkpoints }, folder));
  expect(namesOf(plan).join(" ")).toBe(
    "base checkpoint-90 checkpoint-500 checkpoint-1000 checkpoint-final b-2 b-10",
  );
  expect(plan.checkpoints[1].source).toEqual({ model: join(folder, "a [1]/checkpoint-90") });
  expect(plan.checkpoints[6].source).toEqual({ model: BASE.model, adapter: join(folder, "b/step_10/lora") });
});

test.each([
  ["is empty", (path) => [rmSync(path, { recursive: true }), mkdirSync(path)], /has no weights/],
  [
    "has half its weights",
    (path) => truncateSync(join(path, "adapter_model.safetensors"), 9000),
    /truncated/,
  ],
  ["has no config", (path) => rmSync(join(path, "adapter_config.json")), /has no adapter_config\.json/],
  [
    "has no template",
    (path) => rmSync(join(path, "chat_template.jinja")),
    /no chat_template\.jinja, which .*-1 has/,
  ],
])("a folder that %s yet is named, and the others go on", async (_, undo, lack) => {
  const folder = saved("lora", ["checkpoint-1", "checkpoint-2"]);
  for (const step of [1, 2]) writeFileSync(join(folder, `checkpoint-${step}/chat_template.jinja`), "");
  undo(join(folder, "checkpoint-2"));
  const { study, out } = runnable({ checkpoints: ["checkpoint-*"] }, folder);
  const plan = await planRun({ study, out });
  expect(namesOf(plan)).toEqual(["checkpoint-1"]);
  expect(plan.faults.get("checkpoint-2")).toMatch(lack);
  await expect(run({ study, out, checkpoint: "checkpoint-2" })).rejects.toThrow(
    /half-written.* If training is still/,
  );
});

test.each([
  ["run/step-*", /no folder fits/],
  ["./absent/checkpoint-*", /there is no .*absent/],
  ["*/checkpoint-*", /more than one/],
  ["owner/name@step*", /not for revisions/],
  ["owner/name-*", /there is no .*owner/],
  [{ model: "run/checkpoint-*", adapter: "run/checkpoint-1" }, /one base/],
  [["run/checkpoint-*", "run/checkpoint-1"], /"checkpoint-1" is taken/],
])("%j is refused, with its line", async (entry, message) => {
  const study = runnable({ checkpoints: [entry].flat() }, saved("lora", ["run/checkpoint-1"]));
  const refusal = await planRun(study).catch((error) => error);
  expect(refusal.message).toMatch(message);
  expect(refusal.message).toMatch(/study\.yaml, line \d+: /);
});

test("a pattern on the hub keeps its revision, and a run covers the folders that are whole", async () => {
  const files = readdirSync(model("lora")).flatMap((name) =>
    [1000, 500].map((step) => `sft/checkpoint-${step}/${name}`),
  );
  const siblings = [...files, "sft/checkpoint-1500/README.md", "sft/checkpoint-7.zip"].map((rfilename) => ({
    rfilename,
  }));
  let lookups = 0;
  const server = createServer((request, response) => {
    const name = /\/resolve\/.*\/(.*)$/.exec(request.url)?.[1];
    lookups += Number(!name);
    if (!name) return response.end(JSON.stringify({ id: "org/run", sha: "a".repeat(40), siblings }));
    const bytes = readFileSync(join(model("lora"), name));
    return response.writeHead(200, { etag: `"${bytes.length}"`, "content-length": bytes.length }).end(bytes);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void [server.close(), vi.unstubAllEnvs()]);
  vi.stubEnv("HF_HUB_OFFLINE", "");
  vi.stubEnv("HF_HOME", scratch());
  vi.stubEnv("HF_ENDPOINT", `http://127.0.0.1:${server.address().port}`);

  const checkpoints = [{ model: BASE.model, adapter: "org/run/sft/checkpoint-*@v2" }];
  const { study, out } = runnable({ checkpoints, run: LIGHT });
  expect((await planRun({ study, out })).checkpoints[0].source.adapter).toBe("org/run/sft/checkpoint-500@v2");
  lookups = 0;
  const { compare, failures } = await run({ study, out });
  expect(lookups).toBe(1);
  expect(compare.checkpoints.map(({ name }) => name)).toEqual(["checkpoint-500", "checkpoint-1000"]);
  expect(failures).toEqual([expect.stringMatching(/^checkpoint-1500: .*@v2: looks half-written/)]);
});
