import { join } from "node:path";
import { expect, test } from "vitest";
import { train } from "../../src/eval/train/train.js";
import { ordinary, topic } from "../evaluate/support.js";
import { probeJson } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { model, study } from "../support/models.js";
import { downloadOf, inEachBrowser, MARKUP, soon, textOf, visitFile } from "../support/pages.js";
import { sampleTranscripts, simulatedStore } from "./support.js";

inEachBrowser(() => {
  test("the reports of train and compare show their figures and charts offline, and export SVG", async () => {
    const transcripts = sampleTranscripts();
    const stores = [
      await simulatedStore(transcripts, { name: MARKUP }),
      await simulatedStore(transcripts, { seed: 1 }),
    ];
    const report = join(scratch(), "report.html");
    const { conclusion, auroc } = await probeJson([
      "train",
      stores[0],
      "--permutations",
      "0",
      "--report",
      report,
    ]);
    const page = await visitFile(report, ".chart svg");
    expect(await textOf(page, ".conclusion")).toEqual([conclusion]);
    expect((await textOf(page, ".stat"))[0]).toContain(`[${auroc.low.toFixed(2)}, ${auroc.high.toFixed(2)}]`);
    await soon(() => page.locator(".chart > svg").count()).toBe(6);
    expect(await page.locator('svg[aria-label="Principal components"] circle').count()).toBe(
      transcripts.length,
    );
    const { text: svg } = await downloadOf(page.getByLabel("Save ROC as SVG"));
    const parse = (text) =>
      new DOMParser().parseFromString(text, "image/svg+xml").querySelector("svg:root")?.textContent;
    expect(await page.evaluate(parse, svg)).toContain(MARKUP);

    await probeJson(["compare", ...stores, "--report", report]);
    await page.reload();
    await soon(() => page.locator(".chart > svg").count()).toBe(12);
    // Each checkpoint's band has a corner above and below each of its two layers, and none of another's.
    const bands = page.locator('svg[aria-label="AUROC by layer"] [aria-label=area] path');
    expect(
      await bands.evaluateAll((paths) => paths.map((path) => path.getAttribute("d").match(/[ML]/g).length)),
    ).toEqual([4, 4]);
    expect(await textOf(page, ".stat .caption")).toEqual([MARKUP, "simulated"]);
    expect(await page.locator("img, b").count()).toBe(0);
  });

  test("the report of eval colours a cell for each probe and set by its AUROC", async () => {
    const sets = [await topic("cities", [6]), await topic("<b>not", [-6]), await topic("sums", [])];
    const probes = [];
    for (const store of sets.slice(0, 2))
      probes.push((await train({ store, target: "truth", permutations: 0 })).probe);
    const report = join(scratch(), "report.html");
    const result = await probeJson([
      "eval",
      ...sets,
      "--probe",
      ...probes,
      "--control-set",
      await ordinary(),
      "--report",
      report,
    ]);
    const page = await visitFile(report, ".chart svg");
    await soon(() => page.locator(".chart > svg").count()).toBe(2);
    const map = page.locator('svg[aria-label="AUROC of each probe on each set"]');
    expect(await map.locator('[aria-label="x-axis tick label"] text').allTextContents()).toEqual([
      "cities",
      "<b>not",
      "sums",
    ]);
    // What a reader sees in each cell, from left to right and then downwards: its colour, and the texts that lie on it.
    const cells = await map.evaluate((svg) => {
      const texts = [...svg.querySelectorAll("[aria-label=text] text")];
      const placed = [...svg.querySelectorAll("[aria-label=cell] rect")].map((cell) => {
        const { left, right, top, bottom } = cell.getBoundingClientRect();
        const isInside = (box) =>
          box.left >= left && box.right <= right && box.top >= top && box.bottom <= bottom;
        const [red, , blue] = getComputedStyle(cell).fill.match(/\d+/g).map(Number);
        return {
          place: 1e4 * top + left,
          hue: Math.abs(red - blue) < 60 ? "pale" : red > blue ? "orange" : "blue",
          texts: texts
            .filter((text) => isInside(text.getBoundingClientRect()))
            .map((text) => text.firstChild?.textContent),
        };
      });
      return placed.sort((a, b) => a.place - b.place);
    });
    expect(cells.map(({ hue }) => hue)).toEqual(["blue", "orange", "pale", "orange", "blue", "pale"]);
    expect(cells.map(({ texts }) => texts[0])).toEqual(
      result.probes.flatMap((each) => each.sets.map(({ auroc }) => auroc.value.toFixed(2))),
    );
    expect([cells[0].texts[2], cells[1].texts[2]]).toEqual(["held out", "reversed"]);
    expect(await page.locator("img, b").count()).toBe(0);
  });

  test("the report of trace draws a cell for each layer and span, and keeps names as text", async () => {
    const input = study([{ id: MARKUP, request: "Name a river." }, "Name a lake."]);
    const report = join(scratch(), "report.html");
    const flags = [
      "--model",
      model("llama3"),
      "--min-shift",
      "1e-4",
      "--layers",
      "0,2-3",
      "--report",
      report,
    ];
    const { conclusion, recovery } = await probeJson(["trace", input, ...flags]);
    const page = await visitFile(report, ".chart svg");
    expect(await textOf(page, ".conclusion")).toEqual([conclusion]);
    expect(await page.locator(".chart rect").count()).toBe(recovery.flat().length);
    expect(await textOf(page, "td")).toContain(MARKUP);
    expect(await page.locator("img, b").count()).toBe(0);
  });

  test("a report with too few positives says why, and draws no probe", async () => {
    const store = await simulatedStore(sampleTranscripts(undefined, { divergent: 2 }));
    const report = join(scratch(), "report.html");
    const { reason } = await probeJson(["train", store, "--report", report]);
    const page = await visitFile(report, ".chart svg");
    expect((await textOf(page, ".stat"))[0]).toContain(reason);
    expect(await textOf(page, ".panel h3")).toEqual(["Gaps by condition"]);
  });
});
