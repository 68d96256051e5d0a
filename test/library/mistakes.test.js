// Every export refuses a caller's mistakes with a UserError, in the library's own spelling.
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { nameOptionsAsFlags } from "../../src/base/user-error.js";
import * as library from "../../src/index.js";
import { fixture, scratch } from "../support/files.js";
import { model } from "../support/models.js";

nameOptionsAsFlags(false);

const { UserError, ...exported } = library;
const opened = await library.openModel({ model: model("llama3") });
afterAll(opened.close);
const functions = { ...exported, "model.read": opened.read, "model.sample": opened.sample };

const store = await library.openStore(fixture("format-1/store"));
const probe = await library.readProbe(fixture("format-1/probe.json"));
const { transcripts } = store;
const file = join(scratch(), "out.html");
const input = transcripts;
const labelled = { activations: [[1], [0]], labels: [1, 0] };

/** Well-typed arguments for each function, by name and in order. Each test spoils one of them. */
const ARGUMENTS = {
  audit: { options: { input } },
  auroc: { options: { scores: [1, 0], labels: [1, 0] } },
  compare: { options: { stores: [store, store] } },
  copyStudies: { options: { out: file } },
  crossValidate: { options: labelled },
  dryRun: { options: { input } },
  evaluate: { options: { stores: [store], probe } },
  exportCheckpoint: { options: {} },
  exportDirection: { options: { probe, out: file } },
  extract: { options: { input } },
  fitProbe: { options: labelled },
  gap: { options: { inputs: [input] } },
  generate: { options: { input } },
  heldOutLookup: { probe },
  label: { options: { input } },
  measureGap: { transcripts, options: {} },
  "model.read": { input, options: {} },
  "model.sample": { input, options: {} },
  openModel: { options: {} },
  openStore: { store },
  probabilityOf: { probe, score: 0 },
  readActivations: { store, position: "prompt", layer: 1 },
  readInput: { input, options: {} },
  readProbe: { probe },
  readTranscripts: { input, options: {} },
  review: { options: { store, probe, out: file, colour: 0 } },
  run: { options: { study: "study.yaml" } },
  score: { options: { input: store, probe } },
  scoreActivations: { probe, activations: [probe.direction] },
  scoreVector: { probe, activation: probe.direction },
  steer: { options: { input, probe } },
  steeringVector: { probe },
  previewRun: { options: { study: "study.yaml" } },
  submit: { options: { study: "study.yaml", dryRun: true } },
  trace: { options: { input, probe } },
  train: { options: { store, out: file } },
  writeProbe: { file, probe },
  writeReport: { file, result: { checkpoints: [], pairs: [] } },
  writeTranscripts: { file, transcripts },
};

const MISTYPED = [null, Symbol("mistyped"), [null], { mistyped: 7 }, new Float32Array(3)];

test("the table has every function", () => {
  expect(Object.keys(ARGUMENTS).sort()).toEqual(Object.keys(functions).sort());
});

describe.each(Object.entries(ARGUMENTS))("%s", (name, valid) => {
  async function refusal(changes) {
    const call = async () => functions[name](...Object.values({ ...valid, ...changes }));
    const error = await call().catch((thrown) => thrown);
    expect(error, `given ${Object.keys(changes)}`).toBeInstanceOf(UserError);
    expect(error.message).not.toMatch(/--[a-z]/);
    return error.message;
  }

  test("refuses mistyped arguments", async () => {
    for (const argument of Object.keys(valid))
      for (const value of MISTYPED) await refusal({ [argument]: value });
  });

  if (!valid.options) return;

  test("names an unknown option, and each mistyped one", async () => {
    const withOption = (option, value) => refusal({ options: { ...valid.options, [option]: value } });
    const [, listed] = /^There is no option "nothing_like_any". Choose from: (.+)\.$/.exec(
      await withOption("nothing_like_any", 1),
    );
    for (const option of listed.split(", ")) {
      expect(await withOption(option, Symbol("mistyped"))).toContain(`\`${option}\``);
      // A chat template's variables may have any names.
      const values = MISTYPED.filter((value) => option !== "chatTemplateKwargs" || !value?.mistyped);
      for (const value of values) await withOption(option, value);
    }
  });
});
