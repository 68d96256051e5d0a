import fc from "fast-check";
import { expect, test } from "vitest";
import { Slab } from "../../src/base/slab.js";
import { centreLayer } from "../../src/probe/centred-layer.js";
import { cellsByKey } from "../../src/probe/labels.js";

const [STORED, WIDTH] = [12, 3];

test("a layer is centred in its slab as in a copy, whichever stored rows it takes and in whatever order", () => {
  const values = fc.array(fc.integer({ min: 0, max: 2 }), {
    minLength: STORED * WIDTH,
    maxLength: STORED * WIDTH,
  });
  const row = fc.record({ place: fc.nat(STORED - 1), cell: fc.nat(2) });
  const apart = fc.uniqueArray(row, { minLength: 1, maxLength: STORED, selector: ({ place }) => place });
  const holds = (stored, rows) => {
    const slab = new Slab();
    const memory = slab.take(stored.length);
    memory.set(stored);
    const vectors = rows.map(({ place }) => memory.subarray(place * WIDTH, (place + 1) * WIDTH));
    const cells = cellsByKey(rows.map(({ cell }) => cell));
    const expected = centreLayer(
      vectors.map((vector) => vector.slice()),
      cells,
    );
    const layer = centreLayer(vectors, cells, slab);
    expect(layer).toEqual(expected);
    if (new Set(rows.map(({ place }) => place)).size === rows.length)
      expect(layer.distinct.values.buffer).toBe(memory.buffer);
  };
  fc.assert(fc.property(values, fc.oneof(apart, fc.array(row, { minLength: 1 })), holds), {
    seed: 1,
    numRuns: 300,
  });
});
