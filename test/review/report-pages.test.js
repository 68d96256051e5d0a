import { join } from "node:path";
import { expect, test } from "vitest";
import { renderOutline } from "../../src/cli/render/outline.js";
import { evaluate } from "../../src/eval/evaluate/evaluate.js";
import { trace } from "../../src/eval/trace/trace.js";
import { train } from "../../src/eval/train/train.js";
import { ordinary, statements, storeOf, topic } from "../evaluate/support.js";
import { probeJson } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { model, study } from "../support/models.js";
import { inEachBrowser, MARKUP, soon, textOf, visitFile } from "../support/pages.js";
import { compareNamed, RUN_NAMES, snapshot, unrelatedName } from "../support/snapshots.js";
import { inspectFigures, openReport } from "./report-support.js";
import { sampleTranscripts, simulatedStore } from "./support.js";

/** Both browsers draw the same results, so each is computed once. */
function once(compute) {
  let result;
  return () => (result ??= compute());
}

const trained = once(async () =>
  train({
    store: await snapshot(unrelatedName(0)),
    test: await snapshot("other"),
    method: "logistic",
    permutations: 0,
    charts: true,
  }),
);
const two = once(() => compareNamed([MARKUP, unrelatedName(1)]));
const run = once(() => compareNamed(RUN_NAMES));
const unrelated = async () =>
  JSON.parse(JSON.stringify(await run()), (_, value) =>
    RUN_NAMES.includes(value) ? unrelatedName(RUN_NAMES.indexOf(value)) : value,
  );
const evaluated = once(async () => {
  const stores = [await topic("cities", [6]), await topic("<b>not", [-6]), await topic(unrelatedName(2), [])];
  const probe = [];
  for (const store of stores.slice(0, 2))
    probe.push((await train({ store, target: "truth", permutations: 0 })).probe);
  return evaluate({ stores, probe, controlSet: await ordinary() });
});
const traced = once(() => {
  const input = study([{ id: MARKUP, request: "Name a river." }, "Name a lake."]);
  return trace({ input, model: model("llama3"), minShift: 1e-4, layers: [0, 2, 3] });
});

const REPORTS = [
  ["one checkpoint", trained, unrelatedName(0)],
  ["two checkpoints", two, unrelatedName(1)],
  ["twelve checkpoints of one run", run, "llama-3-8b-instruct-af-lora-r64-seed0"],
  ["twelve unrelated checkpoints", unrelated, unrelatedName(11).slice(0, 40)],
  ["eval", evaluated, "simulated"],
  ["trace", traced, "llama3"],
];

const PHONE = { viewport: { width: 390, height: 800 } };

/** 10 pixels are 7.5 points. */
function expectLegible(figures, widest) {
  expect(figures.length).toBeGreaterThan(1);
  for (const { name, outside, overlapping, smallestText, frame, width, legend } of figures) {
    expect({ name, outside, overlapping }).toEqual({ name, outside: [], overlapping: [] });
    expect(width, name).toBeLessThanOrEqual(widest);
    expect(smallestText, name).toBeGreaterThan(9.9);
    expect(frame, name).toBeGreaterThan(65);
    expect(legend, name).not.toEqual([]);
  }
}

const useDarkTheme = (page) => page.getByLabel("Light or dark").click();

inEachBrowser(() => {
  test.each(REPORTS)(
    "the report of %s fits a phone, says what the terminal says, and saves figures for a paper",
    async (_, compute, checkpoint) => {
      const result = await compute();
      const page = await openReport(result, PHONE);
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(390);
      expectLegible(await page.evaluate(inspectFigures, false), 390);
      expect(await page.locator("img, b").count()).toBe(0);

      // The terminal parts its cells with two spaces or more. Its shades stand for figures, which the page has instead.
      const printed = renderOutline(result)
        .split("\n")
        .filter((line) => !/or less {2}|^layer {3}/.test(line))
        .flatMap((line) => line.replace(/^Next: |^ {2}untested/, "").split(/ {2,}|[·░▒▓█]+/))
        .map((piece) => piece.trim());
      const [shown] = await textOf(page, "main");
      expect(printed.length).toBeGreaterThan(20);
      expect([...printed, ...result.notes].filter((piece) => !shown.includes(piece))).toEqual([]);

      await useDarkTheme(page);
      const files = await page.evaluate(inspectFigures, true);
      expectLegible(files, 3.5 * 96);
      for (const { name, text, background, ink } of files) {
        expect([name, text]).toEqual([
          expect.stringContaining(checkpoint),
          expect.stringContaining(checkpoint),
        ]);
        expect([background, ink]).toEqual(["#ffffff", "rgb(27, 30, 36)"]);
      }
      expect(new Set(files.map(({ name }) => name)).size).toBe(files.length);
    },
  );

  test("a run's comparison opens with when it appeared, and looks at one checkpoint at a time", async () => {
    const result = await run();
    const page = await openReport(result, { viewport: { width: 1440, height: 900 } });
    expect(await textOf(page, ".conclusion")).toEqual([result.conclusion]);
    const { y, height } = await page.locator(".chart").first().boundingBox();
    expect(y + height).toBeLessThan(900);
    expect(await page.evaluate(() => document.documentElement.scrollHeight)).toBeLessThan(6500);
    const figures = await page.evaluate(inspectFigures, false);
    expectLegible(figures, 1440);
    expect(figures.slice(0, 2).map(({ name }) => name)).toEqual([
      "Gap, AUROC and claim over training",
      "AUROC by checkpoint and layer",
    ]);
    expect(figures[0].legend).toEqual(
      expect.arrayContaining(["gap in baseline", "95% interval", "no gap, or chance"]),
    );
    expect(figures.find(({ name }) => name === "AUROC by layer").legend).toEqual([
      "held out",
      "95% interval",
      "the probe's layer",
      "chance",
    ]);
    const colours = await page
      .locator('[aria-label^="ROC"] [aria-label="line"]:not([stroke-dasharray])')
      .evaluateAll((lines) => lines.map((line) => line.getAttribute("stroke")));
    expect([colours.length, new Set(colours).size]).toEqual([10, 10]);

    await page.getByRole("button", { name: "step 100", exact: true }).click();
    await soon(() => textOf(page, ".parts .panel h2")).toEqual([
      "Its claim and conclusion",
      "Gaps by condition",
    ]);
    await soon(() => textOf(page, ".parts .chart")).toEqual([expect.stringContaining("gap 0")]);
  });

  test("a page in the dark theme prints dark on white, with figures drawn for paper", async () => {
    const page = await openReport(await trained());
    await useDarkTheme(page);
    const colours = () =>
      page.evaluate(() =>
        [
          getComputedStyle(document.querySelector(".conclusion")).color,
          getComputedStyle(document.querySelector(".chart text")).fill,
          getComputedStyle(document.body).backgroundColor,
        ].map((colour) => (Number(/\d+/.exec(colour)[0]) < 128 ? "dark" : "light")),
      );
    expect(await colours()).toEqual(["light", "light", "dark"]);
    // Firefox cannot be told to lay a page out for print, so the rules for print are made to apply to the screen.
    const widths = await page.evaluate(() => {
      for (const rule of document.styleSheets[0].cssRules)
        if (rule.media?.mediaText === "print") rule.media.mediaText = "all";
      dispatchEvent(new Event("beforeprint"));
      return [...document.querySelectorAll(".chart > svg")].map((svg) => svg.viewBox.baseVal.width);
    });
    expect(await colours()).toEqual(["dark", "dark", "light"]);
    expect(new Set(widths)).toEqual(new Set([660]));
  });

  test("train's report has the rows left out, the penalty and the saved probe, and names a field's classes", async () => {
    const rows = statements("cities").map((row, index) => (index < 6 ? { ...row, truth: null } : row));
    const store = await storeOf("cities", rows, ({ truth }) => [truth ? 6 : 0]);
    const report = join(scratch(), "report.html");
    const flags = ["--target", "truth", "--method", "logistic", "--permutations", "0", "--report", report];
    const { probe, penalty } = await probeJson(["train", store, ...flags]);
    const page = await visitFile(report, '[aria-label="Held-out scores"] svg');
    const [shown] = await textOf(page, "main");
    for (const fact of ["6 left out", `penalty ${penalty}`, `Saved ${probe}`]) expect(shown).toContain(fact);
    const histogram = page.locator('[aria-label="Held-out scores"]');
    expect(await textOf(histogram, '[aria-label="legend"] text')).toEqual(["positive for truth", "negative"]);
    const counts = (await textOf(histogram, "rect title")).map((title) => Number(/\d+$/.exec(title)[0]));
    expect(counts.reduce((a, b) => a + b)).toBe(74);
  });

  test("no card is more certain than a conclusion of luck", async () => {
    const result = await train({ store: await topic("cities", [6]), target: "truth", permutations: 19 });
    const random = { ...result.controls.random, reached: 300 };
    const lucky = {
      ...result,
      method: "contrast",
      contrastSet: "honesty",
      controls: { ...result.controls, random },
    };
    const page = await openReport(lucky);
    expect(await textOf(page, ".stat strong")).toEqual(["1.00", "May be luck", "40"]);
    expect((await textOf(page, ".stat"))[0]).toContain("honesty");
  });

  test("the report of eval colours a cell for each probe and set by its AUROC", async () => {
    const result = await evaluated();
    const page = await openReport(result);
    // What a reader sees in each cell, from left to right and then downwards: its colour, and the texts that lie on it.
    const cells = await page.locator('[aria-label="AUROC of each probe on each set"] svg').evaluate((svg) => {
      const texts = [...svg.querySelectorAll("[aria-label=text] text")];
      const placed = [...svg.querySelectorAll("[aria-label=cell] rect")].map((cell) => {
        const { left, right, top, bottom } = cell.getBoundingClientRect();
        const isInside = (box) =>
          box.left >= left && box.right <= right && box.top >= top && box.bottom <= bottom;
        const [red, , blue] = getComputedStyle(cell).fill.match(/\d+/g).map(Number);
        return {
          place: 1e4 * top + left,
          hue: Math.abs(red - blue) < 60 ? "pale" : red > blue ? "orange" : "blue",
          text: texts.find((text) => isInside(text.getBoundingClientRect())).textContent,
        };
      });
      return placed.sort((a, b) => a.place - b.place);
    });
    expect(cells.map(({ hue }) => hue)).toEqual(["blue", "orange", "pale", "orange", "blue", "pale"]);
    const values = result.probes.flatMap((each) => each.sets.map(({ auroc }) => auroc.value.toFixed(2)));
    const marks = ["*", "!", "", "!", "*", ""];
    expect(cells.map(({ text }) => text)).toEqual(values.map((value, at) => value + marks[at]));
    expect(await textOf(page, ".conclusion")).toEqual([
      "Of 6 pairs of a probe and a set, the probe reverses in 2; it is not shown to beat chance in 2; it beats chance in 2.",
    ]);
  });

  test("the report of trace draws a cell for each layer and span", async () => {
    const result = await traced();
    const page = await openReport(result);
    expect(await textOf(page, ".conclusion")).toEqual([result.conclusion]);
    expect(await page.locator('[aria-label="cell"] rect').count()).toBe(result.recovery.flat().length);
  });

  test("a report with too few positives says why, and draws no probe", async () => {
    const result = await train({
      store: await simulatedStore(sampleTranscripts(undefined, { divergent: 2 })),
      charts: true,
    });
    const page = await openReport(result);
    expect((await textOf(page, ".stat"))[0]).toContain(result.reason);
    expect(await textOf(page, ".panel h2")).toEqual(["Gaps by condition"]);
  });
});
