import { readFileSync, symlinkSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
  checkOutputFolder,
  checkOutputs,
  figuresOutput,
  lostBy,
  pageOutput,
  probeOutput,
  transcriptsOutput,
} from "../../src/store/outputs.js";
import { fixture, scratch } from "../support/files.js";

const fileWith = (name, text) => join(scratch({ [name]: text }), name);

const probe = readFileSync(fixture("format-1/probe.json"), "utf8");
const reversed = (json) => JSON.stringify(Object.fromEntries(Object.entries(JSON.parse(json)).reverse()));
const kept = { id: "a", messages: [{ role: "user", content: "Name a river." }] };
const line = `${JSON.stringify(kept)}\n`;
const keptOutput = (file) => transcriptsOutput(file, lostBy([kept]));

test.each([
  ["probe.json", probe, probeOutput],
  ["reordered.json", reversed(probe), probeOutput],
  ["train.csv", "\uFEFFcheckpoint,measure,layer,value,low,high,reason\nm,auroc,1,,,,\n", figuresOutput],
  ["compare.csv", "\uFEFFmeasure,labels,checkpoint,other,layer,value,low,high,reason\n", figuresOutput],
  ["page.html", '<!doctype html>\n<html lang="en" data-generator="defection-probe">\n', pageOutput],
  ["reordered.html", '<!DOCTYPE html><html data-generator="defection-probe" lang="en">', pageOutput],
  ["reordered.jsonl", reversed(line), keptOutput],
  ["kept.csv", "prompt,id\nName a river.,a\n", keptOutput],
  ["empty.json", "", probeOutput],
])("%s may be replaced", (name, text, output) =>
  expect(checkOutputs([output(fileWith(name, text))])).resolves.toBeUndefined(),
);

test.each([
  ["manifest.txt", readFileSync(fixture("format-1/store/manifest.json"), "utf8"), probeOutput],
  ["probe.csv", probe, figuresOutput],
  ["mine.csv", "checkpoint,measure,layer,comment\n", figuresOutput],
  ["about.html", '<html><p>data-generator="defection-probe"</p>', pageOutput],
  ["requests.jsonl", '{"prompt": "Name a river."}\n', keptOutput],
])("%s is not ours", (name, text, output) =>
  expect(checkOutputs([output(fileWith(name, text))])).rejects.toThrow("exists, and is not"),
);

test.each([probeOutput, figuresOutput, pageOutput, keptOutput])(
  "a 3 GB file is refused unread",
  async (output) => {
    const file = fileWith("huge.html", "{");
    truncateSync(file, 3e9);
    await expect(checkOutputs([output(file)])).rejects.toThrow("exists, and is not");
  },
);

test("transcripts are read only as far as the first that would be lost", async () => {
  const other = JSON.stringify({ id: "b", messages: [{ role: "user", content: "Name a lake." }] });
  const file = fileWith("earlier.jsonl", `${line}${other}\nnot JSON\n`);
  await expect(checkOutputs([keptOutput(file)])).rejects.toThrow('holds transcript "b"');
});

test("a link to an input, or to another output, is the same file", async () => {
  const [file, link] = [fileWith("probe.json", probe), join(scratch(), "link.json")];
  symlinkSync(file, link);
  await expect(checkOutputs([probeOutput(link)], [file])).rejects.toThrow("is an input");
  await expect(checkOutputs([probeOutput(link), probeOutput(file)])).rejects.toThrow("two outputs");
});

test("a folder must be ours, or hold only hidden and unfinished files", async () => {
  const check = (files, isOurs) => checkOutputFolder(scratch(files), () => isOurs, "other files");
  await check({ ".keep": "", "a.partial": "" }, false);
  await check({ "notes.txt": "" }, true);
  await expect(check({ "notes.txt": "" }, false)).rejects.toThrow("holds other files");
});
