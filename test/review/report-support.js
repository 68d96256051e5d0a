// Opens a report, and measures its figures as a browser lays them out.
import { join } from "node:path";
import { writeReport } from "../../src/review/report.js";
import { scratch } from "../support/files.js";
import { visitFile } from "../support/pages.js";

/** Opens a result's report, once every figure is drawn. */
export async function openReport(result, options) {
  const file = join(scratch(), "report.html");
  await writeReport(file, result);
  const page = await visitFile(file, ".conclusion", options);
  await page.waitForFunction(() => !document.querySelector(".chart:empty"));
  return page;
}

/** Runs in the page. It gives what is wrong with each figure that is shown, or with each file that the buttons save. */
export async function inspectFigures(saved) {
  // Firefox's own rectangles have slack for strokes and glyphs, so they are worked out from the geometry.
  const boxOf = (each) => {
    const [{ x, y, width, height }, toScreen] = [each.getBBox(), each.getScreenCTM()];
    const corners = [x, x + width].flatMap((x) =>
      [y, y + height].map((y) => new DOMPoint(x, y).matrixTransform(toScreen)),
    );
    return new DOMQuad(...corners).getBounds();
  };
  const files = [];
  URL.createObjectURL = (blob) => `#${files.push({ blob })}`;
  HTMLAnchorElement.prototype.click = function () {
    files.at(-1).name = this.download;
  };
  const shown = [...document.querySelectorAll(".chart > svg")];
  if (saved) for (const button of document.querySelectorAll('button[aria-label$="a column"]')) button.click();
  for (const file of files) {
    const { documentElement } = new DOMParser().parseFromString(await file.blob.text(), "image/svg+xml");
    file.svg = document.body.appendChild(documentElement);
  }
  return (saved ? files : shown.map((svg) => ({ svg, name: svg.parentNode.ariaLabel }))).map(
    ({ svg, name }) => {
      const whole = svg.getBoundingClientRect();
      const placed = [...svg.querySelectorAll("text, path, line, circle, rect")]
        .map((each) => ({ each, box: boxOf(each) }))
        .filter(({ box }) => box.width + box.height > 0);
      const isOutside = ({ box }) =>
        Math.max(
          whole.left - box.left,
          box.right - whole.right,
          whole.top - box.top,
          box.bottom - whole.bottom,
        ) > 0.5;
      const texts = placed.filter(({ each }) => each.matches("text"));
      // The box of a slanted text is much larger than its ink, and any box has some room above and below its letters.
      const level = texts.filter(({ each }) => !each.getAttribute("transform")?.includes("rotate(-45"));
      const overlap = (a, b) =>
        Math.min(
          Math.min(a.right, b.right) - Math.max(a.left, b.left),
          Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top),
        ) > 3;
      const marks = placed.filter(({ each }) => each.closest('[aria-label*="grid"], [aria-label="cell"]'));
      const scale = whole.width / svg.viewBox.baseVal.width;
      return {
        name,
        width: whole.width,
        outside: placed.filter(isOutside).map(({ each }) => each.outerHTML),
        overlapping: level.flatMap((a, at) =>
          level
            .slice(at + 1)
            .flatMap((b) => (overlap(a.box, b.box) ? `${a.each.textContent} | ${b.each.textContent}` : [])),
        ),
        smallestText:
          scale * Math.min(...texts.map(({ each }) => Number.parseFloat(getComputedStyle(each).fontSize))),
        frame: Math.max(...marks.map(({ box }) => box.right)) - Math.min(...marks.map(({ box }) => box.left)),
        text: texts
          .map(({ each }) => each.textContent)
          .join("")
          .replace(/\s/g, ""),
        legend: [...svg.querySelectorAll('[aria-label="legend"] text')].map((each) => each.textContent),
        background: svg.querySelector(":scope > rect")?.getAttribute("fill"),
        ink: getComputedStyle(texts[0].each).fill,
      };
    },
  );
}
