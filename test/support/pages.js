// Runs a page's tests in each browser, in tabs that fail their test on a script error or a stray request.
import { pathToFileURL } from "node:url";
import { afterAll, beforeAll, describe, expect, onTestFinished } from "vitest";
import { BROWSERS } from "./browser.js";

let browser;

/** Declares the tests once for each browser, whose name `declare` is given. Only CI insists on having them all. */
export function inEachBrowser(declare) {
  for (const { name, path, variable, launch } of BROWSERS) {
    const skipped = !path && !process.env.CI;
    if (skipped)
      process.stderr.write(`Skipping ${name}: it is not on the PATH, and ${variable} is not set.\n`);
    describe.skipIf(skipped)(`in ${name}`, () => {
      beforeAll(async () => {
        if (!path) throw new Error(`CI runs the browser tests, so it needs ${name} on the PATH.`);
        browser = await launch();
      });
      afterAll(() => browser?.close());
      declare(name);
    });
  }
}

/**
 * Opens a tab, and waits for the selector `ready`. The tab has a profile of its own, made with Playwright's `options`,
 * unless `context` is that of another tab.
 */
export async function visit(url, ready, { context, ...options } = {}) {
  const profile = context ?? (await browser.newContext(options));
  const page = await profile.newPage();
  const faults = [];
  const isOwn = (request) => [url.split("#")[0], "data:", "blob:"].some((start) => request.startsWith(start));
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (request) => isOwn(request.url()) || faults.push(request.url()));
  onTestFinished(async () => {
    await (context ? page : profile).close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  await page.waitForSelector(ready);
  return page;
}

export const visitFile = (file, ready, options) => visit(pathToFileURL(file).href, ready, options);

export const soon = (read) => expect.poll(read, { timeout: 20_000, interval: 30 });

export const textOf = (page, selector) => page.locator(selector).allTextContents();

/** Text that would change a page if it were taken for markup, or for a pattern of replacement. */
export const MARKUP = '</script><!--<img src=x onerror="document.title=1"><b>bold</b> &amp; $& {{x}}';
