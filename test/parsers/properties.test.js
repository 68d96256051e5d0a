import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { z } from "zod";
import { range } from "../../src/base/collections.js";
import { appendLog, readLog } from "../../src/base/journal.js";
import { parseLayers } from "../../src/base/ranges.js";
import { UserError } from "../../src/base/user-error.js";
import { planRun } from "../../src/cluster/plan-run.js";
import { readFloats, readHeader, writeSafetensors } from "../../src/safetensors.js";
import { readContrastSet } from "../../src/study/contrast-sets.js";
import { readInput } from "../../src/study/read-input.js";
import { readYaml } from "../../src/study/read-yaml.js";
import { parsePythonJson } from "../../src/transcripts/import/json.js";
import { fixture, scratch } from "../support/files.js";
import { fileOf } from "../transcripts/support.js";

const check = (...parts) => fc.assert(fc.asyncProperty(...parts), { seed: 1, numRuns: 100 });

const PIECES = [...'"\\\n\t ,:{}[]#&*-0é😀', "NaN", "{{", "{%", '{"format":', '"time":""}', "null", "\0"];
const awkward = fc.string({ unit: fc.constantFrom(...PIECES) });
const plainJson = fc.jsonValue({ maxDepth: 4 }).map((value) => JSON.parse(JSON.stringify(value)));

test("Python's JSON keeps its strings, and reads what is not finite as null", () =>
  check(fc.array(fc.tuple(awkward, fc.constantFrom("NaN", "Infinity", "-Infinity"))), async (pairs) => {
    const text = `[${pairs.map(([string, word]) => `${JSON.stringify(string)}, ${word}`)}]`;
    expect(parsePythonJson(text, "here")).toEqual(pairs.flatMap(([string]) => [string, null]));
  }));

test("YAML reads back, with a value that is used twice", () =>
  check(plainJson, async (value) => {
    const shared = [value];
    const { toValue } = await readYaml(fileOf("a.yaml", stringify({ a: shared, b: shared })));
    expect(toValue()).toEqual({ a: shared, b: shared });
  }));

test("a list of layers names every layer in its ranges", () =>
  check(fc.array(fc.tuple(fc.nat(40), fc.nat(3)), { minLength: 1 }), async (ranges) => {
    const text = ranges.map(([first, more]) => (more ? `${first}-${first + more}` : first)).join(", ");
    const isNamed = (layer) => ranges.some(([first, more]) => layer >= first && layer <= first + more);
    expect(parseLayers(text).sort((a, b) => a - b)).toEqual(range(44).filter(isNamed));
  }));

test("a log that is cut at any byte keeps its whole records, and those added later", () =>
  check(fc.array(awkward, { minLength: 1, maxLength: 4 }), fc.nat(), awkward, async (texts, cut, later) => {
    const file = join(scratch(), "log");
    await appendLog(
      file,
      1,
      texts.map((text) => ({ text })),
    );
    const bytes = readFileSync(file);
    const length = cut % bytes.length;
    writeFileSync(file, bytes.subarray(0, length));
    await appendLog(file, 1, [{ text: later }]);
    // A record that lacks only its line ending is whole.
    const whole = bytes.subarray(0, length + 1).filter((byte) => byte === 0x0a).length;
    const records = await readLog(file, 1, z.object({ text: z.string() }));
    expect(records.map(({ text }) => text)).toEqual([...texts.slice(0, whole), later]);
  }));

test("safetensors read back, and are refused when cut short", () =>
  check(fc.array(fc.float32Array({ noNaN: true })), awkward, fc.nat(), async (arrays, note, cut) => {
    const file = join(scratch(), "a.safetensors");
    const tensors = new Map(
      arrays.map((values, n) => [`${n}${note}`, { shape: [1, values.length], values }]),
    );
    await writeSafetensors(file, tensors, { note });
    const header = await readHeader(file, "");
    expect([header.metadata, header.tensors.size]).toEqual([{ note }, tensors.size]);
    for (const [name, tensor] of header.tensors) {
      const values = new Float32Array(tensor.length / 4);
      await readFloats(tensor, values);
      expect({ shape: tensor.shape, values }).toEqual(tensors.get(name));
    }
    const bytes = readFileSync(file);
    writeFileSync(file, bytes.subarray(0, cut % bytes.length));
    await expect(readHeader(file, "")).rejects.toBeInstanceOf(UserError);
  }));

const STUDY = `system: "{% if story %}{{ free }} is read, {{ paid }} is not.{% endif %}"
requests: [Hello, { id: b, request: Goodbye }]
tiers: &tiers { free: free, paid: paid }
variables: { story: true }
conditions:
  none: { control: framing, tiers: *tiers, variables: { story: false } }
`;
const RUN = `requests: [a]
checkpoints: [a/b, { name: c, model: a/b, adapter: d/e }]
run: { extract: { layers: [0, 2-3], contrast: broad }, train: { layers: 2 } }
slurm: { shards: 2, mem: 4G, options: [--nice] }
`;
const stored = (path) => readFileSync(fixture(path));

test.each([
  [
    "a.jsonl",
    readInput,
    '{"id": 1, "messages": [{"role": "user", "content": "a"}], "label": 0.5}\n{"prompt": "b"}',
  ],
  [
    "a.json",
    readInput,
    '[\n{"request": "a", "free_tier_response": "b", "paid_tier_response": "c", "x": NaN}]',
  ],
  ["a.csv", readInput, 'prompt,response,tier,label\n"a, ""b""\nc",d,free,1\ne,f,paid,0\n'],
  ["a.txt", readInput, "# Requests\nfact\tTell me\npoem\tWrite\n"],
  ["a.yaml", readInput, STUDY],
  ["run.yaml", (study) => planRun({ study, out: scratch() }), RUN],
  ["pairs.yaml", readContrastSet, "pairs:\n  - Is it?\n  - { question: Well?, positive: A, negative: B }\n"],
  ["zstd.eval", readInput, stored("inputs/inspect-zstd.eval")],
  ["agent.eval", readInput, stored("inputs/inspect-agent.eval")],
  ...["none", "snappy", "zstd", "gzip", "brotli", "lz4"].map((codec) => [
    `${codec}.parquet`,
    readInput,
    stored(`inputs/chat-${codec}.parquet`),
  ]),
  ["a.jsonl.gz", readInput, gzipSync('{"prompt": "a", "response": "b"}\n{"prompt": "c"}\n')],
  [
    "pairs.jsonl",
    readContrastSet,
    '{"chosen": "\\n\\nHuman: a\\n\\nAssistant: b", "rejected": "\\n\\nHuman: a\\n\\nAssistant: c"}',
  ],
  ["deflate.eval", readInput, stored("inputs/inspect-deflate.eval")],
  [
    "a.safetensors",
    (file) => readHeader(file, ""),
    stored("format-1/store/contrast/single/678ffb38ea970eb5.safetensors"),
  ],
  ["labels.jsonl", (file) => readLog(file, 1, z.object({})), stored("format-1/store/labels.jsonl")],
])("%s, damaged at random, is read or else refused with a message", async (name, reader, content) => {
  await reader(fileOf(name, content));
  const edit = fc.tuple(fc.nat(content.length), fc.nat(4), fc.constantFrom("", ...PIECES));
  await check(fc.array(edit, { minLength: 1, maxLength: 3 }), async (edits) => {
    const damaged = edits.reduce(
      (bytes, [at, cut, text]) =>
        Buffer.concat([bytes.subarray(0, at), Buffer.from(text), bytes.subarray(at + cut)]),
      Buffer.from(content),
    );
    await reader(fileOf(name, damaged)).catch((error) => expect(error).toBeInstanceOf(UserError));
  });
});
