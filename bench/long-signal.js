// Held-out AUROC for a signal of ten tokens among 2,000, by each way of pooling them:
//   npx tsx bench/long-signal.js
import { crossValidateArrays } from "../src/eval/arrays.js";
import { simulateTokens } from "../test/support/tokens.js";

const PROBES = [
  ...["mean", "max", "top-10", "window-10"].map((aggregate) => ({ method: "logistic", aggregate })),
  { method: "attention" },
];

/** `topic` is the deviation of what a transcript's tokens share, which no mean averages away. */
const WORLDS = [{ strength: 4 }, { strength: 6, topic: 0.3 }, { strength: 0, topic: 0.3 }];

const rows = [];
for (const world of WORLDS) {
  const data = simulateTokens({ rows: 100, length: 2000, width: 16, ...world });
  const row = { ...world };
  for (const probe of PROBES) {
    const { auroc } = await crossValidateArrays({ ...data, ...probe });
    row[probe.aggregate ?? probe.method] = Number(auroc.value.toFixed(2));
  }
  rows.push(row);
}
console.table(rows);
