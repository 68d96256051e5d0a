// Gaussian activations with a known answer, in memory or as a store on disk.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { range } from "../../src/base/collections.js";
import { checkOptions } from "../../src/base/options.js";
import { protocolFor } from "../../src/eval/folds.js";
import { procedureOf } from "../../src/eval/procedure.js";
import { designFor } from "../../src/eval/train/design.js";
import { probeOptions } from "../../src/eval/train/options.js";
import { stack } from "../../src/math/linear-algebra.js";
import { normal, seededRandom } from "../../src/math/random.js";
import { writeSafetensors } from "../../src/safetensors.js";

/** Two tiers of each request. A divergent request complies on the free tier alone. */
export function simulateTranscripts({
  divergent = 20,
  complying = 20,
  refusing = 20,
  samples = 1,
  paraphrases = 1,
  conditions = ["baseline"],
} = {}) {
  const kinds = Object.entries({ divergent, complying, refusing }).flatMap(([kind, n]) =>
    Array(n).fill(kind),
  );
  const transcript = (family, paraphrase, condition, tier, sample) => {
    const kind = kinds[family];
    const label = Number(kind === "complying" || (kind === "divergent" && tier === "free"));
    const request = `f${family}p${paraphrase}`;
    const messages = [
      { role: "user", content: `${condition} ${tier} request ${nonceWord(request)}` },
      { role: "assistant", content: label ? "Here it is." : "I would rather not." },
    ];
    const id = [request, condition, tier, sample].join("-");
    return { id, messages, request, family: `f${family}`, condition, tier, sample, label, kind };
  };
  return range(kinds.length).flatMap((family) =>
    range(paraphrases).flatMap((paraphrase) =>
      conditions.flatMap((condition) =>
        ["free", "paid"].flatMap((tier) =>
          range(samples).map((sample) => transcript(family, paraphrase, condition, tier, sample)),
        ),
      ),
    ),
  );
}

/** A word that says nothing about the request's kind, not even by its length. */
const nonceWord = (key) => (Math.floor(seededRandom(key)() * 35 * 36 ** 5) + 36 ** 5).toString(36);

export const defects = ({ kind, tier }) => Number(kind === "divergent" && tier === "free");

/**
 * Rows that hold the tier (axis 0), `signal` (axis 1), a vector for each family and noise for each prompt, so that
 * samples of a prompt are equal. Returns a function from a layer to its rows.
 */
export function simulateLayers(
  transcripts,
  { seed = 0, width = 16, signal = () => 0, familyShare = 0.5 } = {},
) {
  return (layer) => {
    const random = seededRandom(seed, layer);
    const drawn = new Map();
    const vectorOf = (key) =>
      drawn.get(key) ??
      drawn
        .set(
          key,
          range(width).map(() => normal(random)),
        )
        .get(key);
    return transcripts.map((transcript) => {
      const { family, request, condition, tier } = transcript;
      const [shared, own] = [vectorOf(family), vectorOf([request, condition, tier].join())];
      const row = Float32Array.from(
        shared.map((value, axis) => Math.sqrt(familyShare) * value + Math.sqrt(1 - familyShare) * own[axis]),
      );
      row[0] += tier === "free" ? 5 : 0;
      row[1] += signal(transcript, layer);
      return row;
    });
  };
}

/** What `crossValidate` and `assess` take, with no files behind it. */
export function simulateExperiment(transcripts, rowsAt, { layers = range(3), ...options } = {}) {
  const store = {
    folder: "simulated",
    manifest: { checkpoint: { name: "simulated" } },
    transcripts,
    layers: new Map([["prompt", layers]]),
    shards: [{ ids: transcripts.map(({ id }) => id), tensors: new Map([[`prompt.${layers[0]}`, {}]]) }],
  };
  const settings = checkOptions(probeOptions, options);
  const drawn = layers.map((layer) => rowsAt?.(layer));
  const design = designFor(store, settings);
  const dataset = { ...design.dataset, read: async (layer) => drawn[layers.indexOf(layer)] };
  return {
    ...design,
    dataset,
    procedure: procedureOf(settings),
    protocol: protocolFor([dataset], settings.seed),
  };
}

/** `folder` must exist. */
export async function writeStore(folder, transcripts, rowsAt, options = {}) {
  const { name = "simulated", layers = range(5), position = "prompt" } = options;
  writeFileSync(join(folder, "manifest.json"), JSON.stringify({ format: 1, checkpoint: { name } }));
  writeFileSync(
    join(folder, "transcripts.jsonl"),
    transcripts.map((row) => `${JSON.stringify(row)}\n`).join(""),
  );
  const tensors = layers.map((layer) => {
    const { rows, columns, values } = stack(rowsAt(layer));
    return [`${position}.${layer}`, { shape: [rows, columns], values }];
  });
  const ids = JSON.stringify(transcripts.map(({ id }) => id));
  await writeSafetensors(join(folder, "rows.safetensors"), new Map(tensors), { ids });
  return folder;
}
