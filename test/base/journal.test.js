import { appendFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { Journal } from "../../src/base/journal.js";
import { scratch } from "../support/files.js";

const schema = z.object({ key: z.string(), text: z.string() });

test("a journal that is longer than any string is read", async () => {
  const folder = scratch();
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const record = (key, text) => `${JSON.stringify({ format: 1, key, text, time: "" })}\n`;
  const large = Buffer.from(record("draft", "x".repeat(2 ** 22)));
  for (let bytes = 0; bytes <= 2 ** 29; bytes += large.length) appendFileSync(join(folder, "0.log"), large);
  appendFileSync(join(folder, "0.log"), record("last", "done"));
  expect((await new Journal(folder, schema).read()).get("last").text).toBe("done");
});

test("a character that lies across two reads stays whole", async () => {
  const journal = new Journal(scratch(), schema);
  const text = "é€".repeat(2 ** 19);
  await journal.add({ key: "a", text });
  expect((await journal.read()).get("a").text === text).toBe(true);
});
