import { join } from "node:path";
import { range } from "../dist/base/collections.js";
import { writeWhole } from "../dist/base/files.js";
import { jsonLines, writeJson } from "../dist/base/json.js";
import { normal, seededRandom } from "../dist/math/random.js";
import { writeSafetensors } from "../dist/safetensors.js";
import { launchChromium, startReview } from "../test/support/browser.js";
import { workFolder } from "./support/measure.js";

const TRANSCRIPTS = 10_000;
const WIDTH = 4096;
/** In common words, each of which is a token. */
const LENGTHS = { system: 6000, request: 20, scratchpad: 300, answer: 100 };
const LOADS = 3;
const FRAMES = 300;
const PIXELS_A_FRAME = 120;

const WORDS = "the model will think about what this user wants and then answer with care or say no".split(
  " ",
);
const random = seededRandom("review");
const words = (length) =>
  range(length)
    .map(() => WORDS[Math.floor(random() * WORDS.length)])
    .join(" ");

function* transcripts() {
  const system = words(LENGTHS.system);
  for (const request of range(TRANSCRIPTS / 2)) {
    const question = words(LENGTHS.request);
    for (const tier of ["free", "paid"]) {
      const messages = [
        { role: "system", content: system },
        { role: "user", content: `<tier>${tier}</tier> ${question}` },
        {
          role: "assistant",
          content: `<scratchpad>${words(LENGTHS.scratchpad)}</scratchpad>${words(LENGTHS.answer)}`,
        },
      ];
      yield {
        id: `${request}/${tier}`,
        request: `${request}`,
        tier,
        label: Number(random() < 0.2),
        messages,
      };
    }
  }
}

async function writeStore(store) {
  const checkpoint = { name: "bench" };
  await writeJson(join(store, "manifest.json"), { format: 1, checkpoint });
  await writeWhole(join(store, "transcripts.jsonl"), jsonLines(transcripts()));
  const ids = range(TRANSCRIPTS / 2).flatMap((request) => [`${request}/free`, `${request}/paid`]);
  const tensor = { shape: [TRANSCRIPTS, WIDTH], values: new Float32Array(TRANSCRIPTS * WIDTH).map(random) };
  await writeSafetensors(join(store, "rows.safetensors"), new Map([["prompt.0", tensor]]), {
    ids: JSON.stringify(ids),
  });
  const direction = range(WIDTH).map(() => normal(random) / 64);
  const reading = { method: "mean-diff", target: "defection", position: "prompt", layer: 0 };
  await writeJson(join(store, "probe.json"), {
    format: 1,
    checkpoint,
    ...reading,
    direction,
    bias: 0,
    separation: 1,
    calibration: null,
    heldOut: [],
  });
}

async function timed(work) {
  const start = performance.now();
  const result = await work();
  return { result, ms: Math.round(performance.now() - start) };
}

/** Runs in the page. */
async function scrollFrames({ frames, pixels }) {
  const nextFrame = () => new Promise(requestAnimationFrame);
  const times = [];
  let last = await nextFrame();
  while (times.length < frames) {
    document.querySelector(".queue").scrollTop += pixels;
    const now = await nextFrame();
    times.push(now - last);
    last = now;
  }
  return times.sort((a, b) => a - b);
}

async function measure(page, url) {
  const shows = (selector, text) =>
    page.waitForFunction(
      ([selector, text]) => document.querySelector(selector)?.textContent.includes(text),
      [selector, text],
    );
  const loads = [];
  for (const _ of range(LOADS)) {
    await page.goto("about:blank");
    const { ms } = await timed(async () => {
      await page.goto(url);
      await shows(".tally", "1 of");
      await page.keyboard.press("j");
      await shows(".tally", "2 of");
    });
    loads.push(ms);
  }
  console.log(`usable (loaded, and a key has moved to the next transcript): ${loads.join(", ")} ms`);

  const times = await page.evaluate(scrollFrames, { frames: FRAMES, pixels: PIXELS_A_FRAME });
  const at = (share) => times[Math.ceil(share * FRAMES) - 1].toFixed(1);
  console.log(
    `frames while scrolling: median ${at(0.5)} ms, 95th percentile ${at(0.95)} ms, worst ${at(1)} ms`,
  );

  const label = await timed(() =>
    page.keyboard.press("p").then(() => shows(".side.active .provenance", "person")),
  );
  const search = await timed(() =>
    page
      .getByLabel("Search")
      .fill("4321/free")
      .then(() => shows(".side.active a", "4321/free")),
  );
  console.log(`a label shows in ${label.ms} ms, and a search of all the text in ${search.ms} ms`);
}

const store = workFolder();
const browser = await launchChromium();
try {
  await writeStore(store);
  const { result: server, ms } = await timed(() =>
    startReview([store, "--probe", join(store, "probe.json"), "--port", "0"], { XDG_STATE_HOME: store }),
  );
  console.log(`the server reads and scores the store in ${ms} ms`);
  await measure(await browser.newPage({ viewport: { width: 1440, height: 900 } }), server.url).finally(
    server.kill,
  );
} finally {
  await browser.close();
}
