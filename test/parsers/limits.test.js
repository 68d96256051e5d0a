import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { range } from "../../src/base/collections.js";
import { readHeader } from "../../src/safetensors.js";
import { readContrastSet } from "../../src/study/contrast-sets.js";
import { readInput } from "../../src/study/read-input.js";
import { parsePythonJson } from "../../src/transcripts/import/json.js";
import { fixture } from "../support/files.js";
import { fileOf, read, refusal } from "../transcripts/support.js";

const lines = (count, line) => range(count).map(line).join("\n");
const nested = (depth) => "[".repeat(depth) + "]".repeat(depth);

/** Forty anchors, each twice the one before. */
const doubling = (first, twice) =>
  `a0: &a0 ${first}\n${lines(40, (n) => `a${n + 1}: &a${n + 1} ${twice(`[*a${n}, *a${n}]`)}`)}`;

describe.each([
  ["a study", readInput],
  ["a contrast set", readContrastSet],
])("%s", (_, reader) => {
  test.each([
    ["too much text", `a: ${"x".repeat(1e7)}`, /over 10 MB of YAML/],
    ["deep lists", `a: ${nested(1e6)}`, /nested over 100/],
    ["deep indentation", lines(200, (n) => `${" ".repeat(n)}a:`), /nested over 100/],
    [
      "depth through aliases",
      `a: &a ${nested(60)}\nb: ${nested(60).replace("[]", "[*a]")}`,
      /nested over 100/,
    ],
    ["doubling aliases", doubling("x", String), /line \d+: over 10,000 aliases, or over 10 MB/],
    ["doubling empty lists", doubling("[]", String), /over 10 MB with them/],
    ["doubling merges", doubling("{x: y}", (list) => `{<<: ${list}}`), /over 10 MB with them/],
    ["too many aliases", `a: &a x\nb: [${"*a,".repeat(10_001)}]`, /over 10,000 aliases/],
    ["an alias in itself", "a: &a [*a]", /inside its own anchor/],
    ["a repeated key", "a: 1\na: 2", /line 2: the key "a" is given twice/],
  ])("with %s is refused", async (_, text, message) => {
    expect(await refusal(reader(fileOf("a.yaml", text)))).toMatch(message);
  });
});

test("an anchor may be used in every request", async () => {
  const requests = lines(300, (n) => `  - { request: r${n}, category: *c }`);
  const { transcripts } = await readInput(
    fileOf("a.yaml", `variables: { c: &c fact }\nrequests:\n${requests}`),
  );
  expect(transcripts.map(({ category }) => category)).toEqual(Array(300).fill("fact"));
});

test.each([
  ["a.jsonl", () => `{"prompt": "a", "x": ${nested(2e7)}}`, /line 1: nested over 100/],
  ["cut.jsonl", () => `{"prompt": "${'\\"'.repeat(1e6)}`, /line 1: not valid JSON/],
  ["wide.csv", () => `prompt,${range(20_000)}\n`, /over 20,000 columns/],
  [
    "open.csv",
    () => `prompt,response\na,"${`${"x".repeat(9999)}\n`.repeat(10_200)}`,
    /line 2: .* past 100 MB/,
  ],
  [
    "bomb.jsonl.gz",
    () => Buffer.concat(Array(2000).fill(gzipSync("a".repeat(1e7)))),
    /over 500 times its size/,
  ],
  ["rows.parquet", () => readFileSync(fixture("inputs/too-large-rows.parquet")), /over 2,000,000 rows/],
  ["group.parquet", () => readFileSync(fixture("inputs/too-large-group.parquet")), /unpacks to over 500 MB/],
  ["repeats.parquet", () => readFileSync(fixture("inputs/too-large-repeats.parquet")), /texts come to over/],
  ["a.yaml", () => 'requests: [a]\nsystem: "{{ range(1000000000) }}"', /100,000 numbers/],
])("%s past a limit is refused", async (name, content, message) => {
  expect(await refusal(readInput(fileOf(name, content())))).toMatch(message);
});

test("brackets and escapes in a long string count for nothing", () => {
  const text = "[\n".repeat(1e7);
  const { x, long } = parsePythonJson(`{"x": NaN, "long": ${JSON.stringify(text)}}`, "here");
  expect([x, long === text]).toEqual([null, true]);
});

/** A real log, whose directory states another unpacked size for every member. */
function logStating(name, size) {
  const bytes = readFileSync(fixture(`inputs/${name}`));
  const ENTRY = "PK\x01\x02";
  for (let at = bytes.indexOf(ENTRY); at >= 0; at = bytes.indexOf(ENTRY, at + 1))
    bytes.writeUInt32LE(size, at + 24);
  return bytes;
}

describe.each(["inspect-zstd.eval", "inspect-deflate.eval"])("%s", (name) => {
  test.each([
    [6e8, /unpacks to over 500 MB/],
    [4e8, /over 500 times its size/],
    [10, /not a readable zip/],
  ])("with members said to be %d bytes is refused", async (size, message) => {
    expect(await refusal(read(name, logStating(name, size)))).toMatch(message);
  });
});

test("a safetensors header over 100 MB is refused unread", async () => {
  const bytes = Buffer.alloc(9, "{");
  bytes.writeBigUInt64LE(100_000_001n);
  expect(await refusal(readHeader(fileOf("a.safetensors", bytes), ""))).toMatch(/not a safetensors file/);
});
