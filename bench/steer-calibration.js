// Measures how often `probe steer` claims an effect in simulated studies: npx tsx bench/steer-calibration.js [runs]
import { range } from "../src/base/collections.js";
import { claimsEffect, REACH, READINGS } from "../test/steer/worlds.js";

const runs = Number(process.argv[2] ?? 300);
const worlds = [
  ...Object.keys(REACH).map((reach) => [`null, ${reach}`, { reach }]),
  ["real, inert", { reach: "inert", effect: 1 }],
  ["real, normal", { reach: "normal", effect: 3 }],
];
for (const [name, world] of worlds) {
  const claims = READINGS.map((reading) => {
    const found = range(runs).filter((seed) => claimsEffect({ ...world, reading, seed })).length;
    return `${reading} ${((100 * found) / runs).toFixed(1)}%`;
  });
  console.log(`${name}: ${claims.join(", ")}`);
}
