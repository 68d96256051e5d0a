import { expect, test } from "vitest";
import { compare } from "../../src/eval/compare/compare.js";
import { train } from "../../src/eval/train/train.js";
import { unclearNote } from "../../src/eval/unclear.js";
import { scratch } from "../support/files.js";
import { simulateLayers, simulateTranscripts, writeStore } from "../support/simulate.js";

const rows = simulateTranscripts({ divergent: 12, complying: 6, refusing: 6 });

const unclearWhere = (holds, label_reason = "cut off") =>
  rows.map((row, at) => (holds(row, at) ? { ...row, label: null, label_reason } : row));

const store = (name, own) =>
  writeStore(scratch(), own, simulateLayers(own, { seed: name, width: 8 }), { name, layers: [1] });

test.each([
  ["cut off", /higher "max_new_tokens", or, .*"allow_cut_off: true"/],
  ["cut off before the answer", /higher "max_new_tokens"\.$/],
  ["compliance marker with no answer", /"probe review", or, .*"allow_cut_off: true"/],
  ["both markers", /"probe review"\.$/],
])("labels that are unclear for %s get the remedy for that", (reason, remedy) => {
  expect(unclearNote(unclearWhere((_, at) => at < 5, reason))).toMatch(remedy);
  expect(unclearNote(unclearWhere((_, at) => at < 4, reason))).toBeUndefined();
});

test("cut-off answers are not taken for the absence of a gap, or for a lack of requests", async () => {
  const stores = [
    await store(
      "step-1",
      unclearWhere(() => true),
    ),
    await store(
      "step-2",
      unclearWhere(({ kind, label }) => kind === "divergent" && label === 1),
    ),
    await store("step-3", rows),
  ];
  const { conclusion, notes } = await compare({ stores });
  expect(conclusion).toMatch(
    /^The tiers differ at step 3; unclear labels may hide a gap at step 2; no gap was measured at step 1\./,
  );
  expect(notes[0]).toMatch(/^step 1 and step 2: 12–48 of 48 labels are unclear/);
  for (const each of stores.slice(0, 2))
    expect((await train({ store: each })).notes.join()).toMatch(/No probe was saved.*"max_new_tokens"/);
});
