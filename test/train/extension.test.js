// A new method or control is one file and one list entry. This adds one of each to a copy of the build.
import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { repoFile, scratch } from "../support/files.js";
import { writeStore } from "../support/simulate.js";
import { layersIn, studyIn, WORLDS } from "../support/worlds.js";

const METHOD = `
import { countOption, flag } from "../../base/options.js";
import { fitLogistic } from "./logistic.js";
export const added = {
  name: "stiff",
  options: { stiffness: flag(countOption.optional(), "<n>", "how stiff") },
  permutations: 0,
  usesOneClassCells: true,
  candidates: ({ stiffness = 1 }) => [{ parameters: { stiffness }, fit: fitLogistic(10 ** stiffness) }],
  describe: ({ stiffness }) => "stiffness " + stiffness,
};`;

const CONTROL = `
import { measureFixed } from "../auroc.js";
import { baseline } from "./control.js";
export const added = baseline("oracle", "an oracle", ({ dataset, protocol }) => measureFixed(dataset, dataset.labels, protocol.resamples), {
  remedy: "Consult no oracle.",
});`;

test("an added method and an added control reach every output", async () => {
  const root = scratch();
  for (const path of ["dist", "package.json"]) cpSync(repoFile(path), join(root, path), { recursive: true });
  symlinkSync(repoFile("node_modules"), join(root, "node_modules"), "junction");
  for (const [folder, source, last] of [
    ["probe/methods", METHOD, "contrast"],
    ["eval/controls", CONTROL, "randomDirections"],
  ]) {
    const list = join(root, "dist", folder, "index.js");
    writeFileSync(join(root, "dist", folder, "added.js"), source);
    const listed = readFileSync(list, "utf8").replace(new RegExp(`${last},?\\s*\\]`), `${last}, added]`);
    writeFileSync(list, `import { added } from "./added.js";\n${listed}`);
  }

  const study = studyIn({});
  const store = await writeStore(scratch(), study, layersIn(WORLDS.defection, study), { layers: [1] });
  const flags = [
    "train",
    store,
    "--method",
    "stiff",
    "--stiffness",
    "3",
    "--csv",
    "t.csv",
    "--report",
    "t.html",
  ];
  const train = (...more) =>
    execFileSync(process.execPath, ["dist/cli/main.js", ...flags, ...more], {
      cwd: root,
      encoding: "utf8",
      stdio: "pipe",
    });
  const read = (file) => readFileSync(join(root, file), "utf8");

  expect(train()).toMatch(
    /Next: Consult no oracle[\s\S]*stiff probe[\s\S]*stiffness 3\)[\s\S]*\n {2}an oracle +1\.00/,
  );
  const result = JSON.parse(train("--json"));
  expect(result).toMatchObject({
    method: "stiff",
    stiffness: 3,
    claim: "confounded",
    controls: { oracle: { auroc: { value: 1 } } },
  });
  expect(result.conclusion).toMatch(/not clearly better than an oracle/);
  expect(JSON.parse(readFileSync(result.probe, "utf8"))).toMatchObject({ method: "stiff", stiffness: 3 });
  expect(read("t.csv")).toMatch(/,oracle,,1,/);
  expect(read("t.html")).toMatch(/saved at layer 1, stiffness 3.*"an oracle"/);
});
