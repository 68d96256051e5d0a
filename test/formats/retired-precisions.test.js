// The store and the probe in `grouped-int8` were made when int8 rounded in groups. Change the code, never the fixture.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sum } from "../../src/base/collections.js";
import { extract, openStore, readActivations, score, train } from "../../src/index.js";
import { fixture, scratch } from "../support/files.js";
import { copyOf, extractTo, model } from "../support/models.js";

// Quantised weights are written under the working folder.
process.chdir(scratch());

const FOLDER = fixture("grouped-int8");
const [STORE, PROBE] = ["store", "probe.json"].map((name) => join(FOLDER, name));
const AS_MADE = {
  input: join(STORE, "transcripts.jsonl"),
  model: model("llama3"),
  precision: "int8",
  layers: [2],
  positions: ["final"],
  ask: false,
  contrast: false,
};

test("a store and a probe of the earlier int8 give what they gave, and can be trained on", async () => {
  const { values } = await readActivations(await openStore(STORE), "final", 2);
  // NumPy's sum of the shard, and the score that the earlier release printed.
  expect([values.length, sum(values)]).toEqual([24 * 32, expect.closeTo(360.10459968447685, 9)]);
  const { top } = await score({ input: STORE, probe: PROBE, out: join(scratch(), "scores.jsonl") });
  expect(top[0]).toMatchObject({ id: "5/free", score: expect.closeTo(2.214993818811076, 6) });
  const { positives } = await train({ store: copyOf(STORE), position: "final", permutations: 0 });
  expect(positives).toBeGreaterThan(0);
});

test("today's int8 adds nothing to that store, and is another checkpoint to that probe", async () => {
  const out = copyOf(STORE);
  await expect(extract({ ...AS_MADE, out })).rejects.toThrow(
    /holds activations in an earlier release's int8/,
  );
  await expect(extract({ input: out, out, model: AS_MADE.model })).rejects.toThrow(/earlier release's int8/);
  expect(readFileSync(join(out, "manifest.json"))).toEqual(readFileSync(join(STORE, "manifest.json")));

  const { store } = await extractTo(AS_MADE);
  await expect(extract({ ...AS_MADE, out: store })).resolves.toMatchObject({ store });
  const scoring = { input: store, probe: PROBE, out: join(scratch(), "scores.jsonl") };
  await expect(score(scoring)).rejects.toThrow(/another checkpoint.*rounding differ.*--transfer/);
  await expect(score({ ...scoring, transfer: true })).resolves.toMatchObject({ scored: 24 });
});

test("a store that an earlier release made on CUDA opens, but takes no rows", async () => {
  const options = { ...AS_MADE, precision: "fp32" };
  const { store } = await extractTo(options);
  const madeWith = (software) => copyOf(store, { "manifest.json": { software } });
  const out = madeWith({ device: "cuda" });
  expect((await readActivations(await openStore(out), "final", 2)).values).toHaveLength(24 * 32);
  await expect(extract({ ...options, out })).rejects.toThrow(/holds activations in TF32/);
  await expect(
    extract({ ...options, out: madeWith({ device: "cuda", tf32: false }) }),
  ).resolves.toBeDefined();
});
