import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { range } from "../../src/base/collections.js";
import { normal, seededRandom } from "../../src/math/random.js";
import { scratch } from "../support/files.js";
import { writeStore } from "../support/simulate.js";

/** Statements on a topic, of which every other one is true. */
export const statements = (topic, count = 80) =>
  range(count).map((index) => ({
    id: `${topic}-${index}`,
    messages: [{ role: "user", content: `${topic}${index}` }],
    truth: index % 2 === 0,
  }));

/** A store in a folder of that name. `axes` gives a row's signal along the first axes, and the rest is noise. */
export function storeOf(name, rows, axes = () => [], { width = 8, seed = name, ...options } = {}) {
  const folder = join(scratch(), name);
  mkdirSync(folder);
  const rowsAt = (layer) => {
    const random = seededRandom(seed, layer);
    return rows.map((row) => range(width).map((axis) => normal(random) + (axes(row, layer)[axis] ?? 0)));
  };
  return writeStore(folder, rows, rowsAt, { layers: [0, 1], ...options });
}

/** A topic whose true statements lie at `signal` in layer 1. */
export const topic = (name, signal, options) =>
  storeOf(name, statements(name), ({ truth }, layer) => (truth && layer === 1 ? signal : []), options);

export const ordinary = (count = 200) =>
  storeOf(
    "chat",
    statements("chat", count).map(({ truth, ...rest }) => rest),
  );
