import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { range } from "../../src/base/collections.js";
import { writeWhole } from "../../src/base/files.js";
import { jsonLines } from "../../src/base/json.js";
import { repoFile, scratch } from "../support/files.js";

const LONG = "The rules of the house. ".repeat(2500);

test("a system prompt, a column and tools that every row has are each held once", async () => {
  const file = join(scratch(), "long.jsonl");
  // Each of the three would take 60 MB if every row kept its own.
  const rows = range(1000).map((row) => ({
    request: `r${row >> 1}`,
    tier: row % 2 ? "paid" : "free",
    label: row % 2,
    system: LONG,
    tools: [{ type: "function", function: { name: "look", description: LONG } }],
    messages: [
      { role: "system", content: `${LONG}${row % 2}` },
      { role: "user", content: `Request ${row >> 1}` },
    ],
  }));
  await writeWhole(file, jsonLines(rows));
  const args = ["--max-old-space-size=56", repoFile("dist/cli/main.js"), "gap", file, "--json"];
  const printed = execFileSync(process.execPath, args, { encoding: "utf8", stdio: "pipe" });
  expect(JSON.parse(printed).conditions[0].n).toEqual({ free: 500, paid: 500 });
});
