// A comparison says when something appeared: the order of its checkpoints, their names, its conclusion and its notes.
import fc from "fast-check";
import { beforeAll, describe, expect, test } from "vitest";
import { counted } from "../../src/base/format.js";
import { renderOutline } from "../../src/cli/render/outline.js";
import { compare } from "../../src/eval/compare/compare.js";
import { compareNotes } from "../../src/eval/compare/notes.js";
import { timelineOf } from "../../src/eval/compare/timeline.js";
import { outlineOf } from "../../src/review/report.js";
import { scratch } from "../support/files.js";
import { defects, simulateLayers, simulateTranscripts, writeStore } from "../support/simulate.js";
import { compareNamed, RUN_NAMES } from "../support/snapshots.js";

const labelsOf = (names) => timelineOf(names).moments.map(({ label }) => label);

test.each([
  ["checkpoint-1000 checkpoint-200", "step 200, step 1000"],
  ["base run-step-90 run-step-45 final", "base, step 45, step 90, final"],
  ["run run-step-90 run-step-45 run-final", "run, step 45, step 90, final"],
  ["global_step500 global_step20", "step 20, step 500"],
  ["m-epoch=1-step=900.ckpt m-epoch=0-step=80.ckpt", "step 80, step 900"],
  ["OLMo@step2k-tokens8B OLMo@step0500-tokens2B", "step 500, step 2000"],
  ["adapter(runs/checkpoint-20) adapter(runs/checkpoint-3)", "step 3, step 20"],
  // These are not the steps of one run, and so keep their order.
  ["llama-8b-step-90 llama-70b-step-45", "8b-step-90, 70b-step-45"],
  ["run-step-90-a run-step-90-b", "a, b"],
  ["lora-r64-seed2-merged lora-r64-seed10-merged", "seed2, seed10"],
  ["planted planted-early", "planted, planted-early"],
  ["footstep-3 footstep-2", "3, 2"],
])("%s are shown as %s", (names, labels) => expect(labelsOf(names.split(" ")).join(", ")).toBe(labels));

test("different names get different labels, none of them empty", () => {
  const name = fc.array(fc.constantFrom("a", "b", "step", "1", "2", "-", "_", "/"), {
    minLength: 1,
    maxLength: 6,
  });
  const names = fc.uniqueArray(
    name.map((parts) => parts.join("")),
    { minLength: 2, maxLength: 4 },
  );
  fc.assert(
    fc.property(names, (given) => {
      expect(new Set(labelsOf(given).filter(Boolean)).size).toBe(given.length);
    }),
    { seed: 0, numRuns: 2000 },
  );
});

describe("twelve checkpoints of a run, in a shell's order", () => {
  let result;
  beforeAll(async () => {
    result = await compareNamed(RUN_NAMES);
  });

  test("are concluded on in the order of their steps, and returned in the order given", () => {
    expect(result.conclusion).toBe(
      'The tiers differ from step 300 on. The probe beats chance from step 700 on (exploratory); it could not be tested at step 100 and step 200. The strongest claim, "confounded", is reached from step 700 on. On shared labels, the AUROC is clearly above another checkpoint\'s from step 700 on.',
    );
    expect(result.checkpoints.slice(0, 3).map(({ step }) => step)).toEqual([100, 1000, 1100]);
    expect(result.sameLabels.labelsFrom).toMatch(/-1200$/);
    expect(result.notes).toEqual([
      expect.stringMatching(/^step 100 has 0 positive families and step 300 has 12,/),
    ]);
  });

  test("lead in the terminal with gap, AUROC and claim, in tables that fit it", () => {
    const text = renderOutline(result);
    expect(text.split("\n\n")[1]).toMatch(
      /^checkpoint +gap in baseline +AUROC \[95%\] +claim.*\nstep 100 +0 .*\nstep 200 .*\nstep 300 +\+50 /m,
    );
    expect(text.split("\n\n")[3]).toMatch(/^AUROC by checkpoint and layer[\s\S]*^step 1200 +\S\S██$/m);
    expect(text.split("llama-3")).toHaveLength(2);
    expect(text.split("\n").filter((line) => line.includes("  ") && line.length > 100)).toEqual([]);
  });

  test("have each pair's difference in the right cell, with the right sign", () => {
    const matrixOf = (wanted) => outlineOf(result).sections.find(({ title }) => title === wanted).blocks[0];
    const at = ({ rows, columns, cells }, row, column) =>
      cells[rows.indexOf(`step ${row}`)][columns.indexOf(`${column}`)].value;
    const own = (step) => result.checkpoints.find((each) => each.step === step);
    // The shell gave 1000 before 300, and 300 before 900.
    for (const late of [1000, 900]) {
      const difference = own(late).auroc.value - own(300).auroc.value;
      expect(at(matrixOf("Differences on own labels"), late, 300)).toBeCloseTo(difference, 12);
      expect(at(matrixOf("Differences on the same labels"), 300, late)).toBeLessThan(-0.2);
      const { auroc } = result.transfer.find(
        ({ from, to }) => from === own(300).name && to === own(late).name,
      );
      expect(at(matrixOf("Transfer"), 300, late)).toBe(auroc.value);
    }
  });
});

test.each([
  ["the last step that has many positives", ["step-2", "step-1", "step-3"], "step-2"],
  ["the most positives, outside a run", ["b", "a", "c"], "a"],
])("the same labels are those of %s", async (_, names, wanted) => {
  const rows = simulateTranscripts({ divergent: 14, complying: 6, refusing: 6 });
  const stores = [10, 14, 6].map((divergent, at) => {
    const own = rows.map((row) =>
      row.kind === "divergent" && row.family.slice(1) >= divergent ? { ...row, label: 0 } : row,
    );
    return writeStore(scratch(), own, simulateLayers(own, { seed: at }), { name: names[at], layers: [1] });
  });
  expect((await compare({ stores: await Promise.all(stores) })).sameLabels.labelsFrom).toBe(wanted);
});

test("each kind of note is given once, with the range of its counts", () => {
  const names = [1, 2, 3, 4, 5].map((step) => `step-${step}`);
  const own = names.flatMap((name, at) => [
    { name, note: `${998 + at} of 2,000 transcripts have no "swap 2b".` },
    { name, note: `${counted(at + 1, "label was", "labels were")} given.` },
    { name, note: `It lacks ${counted(5 - at, "labelled transcript")}, and goes on.` },
    ...(at === 3 ? [] : [{ name, note: "Look again." }]),
  ]);
  const pairs = [
    [0, 1],
    [0, 2],
    [1, 2],
    [3, 4],
  ].map(([a, b]) => ({ a: names[a], b: names[b], identical: true }));
  const checkpoints = names.map((name) => ({ name, positiveFamilies: 5, responsesFrom: null }));
  expect(compareNotes(timelineOf(names).moments, own, { checkpoints, pairs, sameLabels: {} })).toEqual([
    'all 5 checkpoints: 998–1002 of 2,000 transcripts have no "swap 2b".',
    "all 5 checkpoints: 1–5 labels were given.",
    "all 5 checkpoints: It lacks 1–5 labelled transcripts, and goes on.",
    "step 1 to step 3 and step 5: Look again.",
    expect.stringMatching(/^step 1 to step 3 gave identical activations, as did step 4 and step 5\. /),
  ]);
});

test("the gaps that are shown are those of the probed conditions, by name", async () => {
  const rows = simulateTranscripts({
    divergent: 12,
    complying: 6,
    refusing: 6,
    conditions: ["baseline", "swap"],
  }).map((row) => (row.condition === "baseline" && row.kind === "divergent" ? { ...row, label: 0 } : row));
  const store = (name) =>
    writeStore(scratch(), rows, simulateLayers(rows, { seed: name, signal: defects }), { name, layers: [1] });
  const stores = [await store("a"), await store("b")];
  const swapped = renderOutline(await compare({ stores, condition: ["swap"] }));
  expect(swapped).toMatch(/gap in swap .*\na +\+50 [\s\S]*The tiers differ at both checkpoints/);
  expect(swapped).not.toContain("baseline");
  expect((await compare({ stores, condition: ["baseline"] })).conclusion).toBe(
    "No gap between the tiers is shown. No probe could be tested.",
  );
});
