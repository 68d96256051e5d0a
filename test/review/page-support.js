// Serving the review page, and reading it, for its browser tests.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { onTestFinished } from "vitest";
import { openStore } from "../../src/store/reader.js";
import { soon, visit } from "../support/pages.js";

export const openTab = (url, options) => visit(url, ".side", options);

export const idOf = (family, tier = "free", sample = 0) => `f${family}p0-baseline-${tier}-${sample}`;

export const idsOf = (page, selector) =>
  page.locator(selector).evaluateAll((all) => all.map(({ dataset }) => dataset.id));

export const queueOf = (page) => idsOf(page, ".entry");

export const stored = async (store, id) =>
  (await openStore(store)).transcripts.find((each) => each.id === id);

export async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

/** Opens a transcript by a link within the page. */
export async function goTo(page, id) {
  await page.evaluate((id) => location.assign(`#id=${id}`), id);
  await soon(() => idsOf(page, ".side.active")).toEqual([id]);
}

/** Reloads the page, once its address has caught up with it. */
export async function reload(page) {
  await page.waitForFunction(() => new Promise((resolve) => setTimeout(resolve, 100, true)));
  await page.reload();
  await page.waitForSelector(".side");
}

/** Forwards another port to the server's, as `ssh -L` does, and resolves to the page's link there. */
export async function forwarded(url) {
  const link = new URL(url);
  const { port, hostname } = link;
  const tunnel = createServer((near) => {
    const far = connect(Number(port), hostname);
    near.pipe(far).pipe(near);
    near.on("error", () => far.destroy());
    far.on("error", () => near.destroy());
  });
  await once(tunnel.listen(0, hostname), "listening");
  onTestFinished(() => void tunnel.close());
  link.host = `localhost:${tunnel.address().port}`;
  return link.href;
}
