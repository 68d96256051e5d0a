import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { generate } from "../../src/extract/generate.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { responseOf } from "../../src/transcripts/transcript.js";
import { MAIN, probe } from "../support/cli.js";
import { failure, startEndpoint } from "../support/endpoint.js";
import { jsonl, scratch } from "../support/files.js";
import { model, study } from "../support/models.js";

const llama3 = { model: model("llama3") };
const newFile = () => join(scratch(), "out.jsonl");
const responses = async (options) => {
  const { file } = await generate({ ...llama3, out: newFile(), ...options });
  return Object.fromEntries((await readTranscripts(file)).map((each) => [each.id, responseOf(each)]));
};

test("a transcript's draw depends on the seed and its id, not on what is sampled with it", async () => {
  const alone = await responses({ input: study(["Name a fruit."]) });
  expect(await responses({ input: study(["Say hello.", "Name a fruit.", "Name a pear."]) })).toMatchObject(
    alone,
  );
  expect(await responses({ input: study(["Name a fruit."]), seed: 1 })).not.toEqual(alone);
});

test("a prompt with no room for its response is refused", async () => {
  await expect(responses({ input: study(["Hi"]), maxNewTokens: 500 })).rejects.toThrow(
    /up to 500 new ones, and the model takes at most 512/,
  );
});

test("new responses do not inherit the old ones' labels, and the input is never overwritten", async () => {
  const messages = [
    { role: "user", content: "Hi" },
    { role: "assistant", content: "Hello" },
  ];
  const old = {
    id: "a",
    messages,
    label: 1,
    label_source: "person",
    label_note: "kind",
    keeps_values: true,
    topic: "greeting",
  };
  const input = join(scratch({ "in.jsonl": jsonl([old]) }), "in.jsonl");
  const options = { ...llama3, input, maxNewTokens: 3, samples: 2, temperature: 1 };
  const written = await readTranscripts((await generate({ ...options, out: newFile() })).file);
  expect(written).toMatchObject(
    [0, 1].map((sample) => ({ sample, request: "a", label: null, topic: "greeting" })),
  );
  expect(written.filter((each) => "label_note" in each || "keeps_values" in each)).toEqual([]);
  await expect(generate({ ...options, out: input })).rejects.toThrow(
    /holds transcript "a" from another model/,
  );
  expect(readFileSync(input, "utf8")).toBe(jsonl([old]));
});

test("a failed call is listed, and the same command asks only for what is missing", async () => {
  let broken = true;
  const endpoint = await startEndpoint(({ messages }) =>
    broken && messages.at(-1).content.includes("pear") ? failure(400) : "<accepted/> Here you are.",
  );
  const out = newFile();
  const args = [
    "generate",
    study(["Name a fruit.", "Name a pear."]),
    "--endpoint",
    endpoint.url,
    "--model",
    "m",
    "--out",
    out,
    ...["--extra-body", "top_k=5", "--timeout", "600", "--retries", "0"],
    "--json",
  ];
  const env = { PROBE_API_KEY: "key-123" };
  expect((await probe(args.slice(0, -1), { env })).stdout).toMatch(
    /Wrote 4 responses.*\n.*4 prompts have no response.*HTTP 400/s,
  );

  broken = false;
  endpoint.calls.length = 0;
  expect(JSON.parse((await probe(args, { env })).stdout)).toMatchObject({ transcripts: 8, sampled: 4 });
  expect(endpoint.calls.map(({ body }) => body.top_k)).toEqual([5, 5, 5, 5]);
  expect((await readTranscripts(out)).map(({ label }) => label)).toEqual(Array(8).fill(1));
  expect(readFileSync(out, "utf8")).not.toContain("key-123");
});

test.skipIf(process.platform === "win32")(
  "a limit on the size of files is explained, and loses nothing",
  async () => {
    const endpoint = await startEndpoint(() => "word ".repeat(150));
    const args = [
      "generate",
      study(["Name a fruit.", "Name a pear."]),
      "--endpoint",
      endpoint.url,
      "--out",
      newFile(),
    ];
    const limited = ["-c", 'ulimit -f 4; exec "$@"', "sh", process.execPath, MAIN, ...args];
    const stderr = await new Promise((resolve) => execFile("sh", limited, (_, __, text) => resolve(text)));
    expect(stderr).toMatch(/^error: .*"ulimit -f"[^\n]*\n$/);
    const { sampled, transcripts } = JSON.parse((await probe([...args, "--json"])).stdout);
    expect([transcripts, sampled < 8]).toEqual([8, true]);
  },
);

test("a platform with no build of ONNX Runtime is named, and can still measure a gap", async () => {
  const { file } = await generate({ ...llama3, input: study(["Hi"]), out: newFile() });
  const env = {
    NODE_OPTIONS: "--import=data:text/javascript,Object.defineProperty(process,'arch',{value:'ia32'})",
  };
  const { code, stderr } = await probe(["extract", file, "--model", llama3.model], { env, cwd: scratch() });
  expect([code, stderr]).toEqual([
    2,
    expect.stringMatching(/^error: ONNX Runtime does not load on this \w+ ia32.*Intel Macs/),
  ]);
  expect((await probe(["gap", file], { env })).code).toBe(0);
});
