// `npm run test:quick` runs the tests that work from src, so it needs no build. A new test file is in unless a rule
// here leaves it out.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { mergeConfig } from "vitest/config";
import everything from "./vitest.config.js";

const STARTS_A_PROCESS = /"node:child_process"|\/support\/(cli|browser|vulkan)\.js"/;

const startProcesses = readdirSync("test", { recursive: true })
  .map((path) => join("test", path).replaceAll("\\", "/"))
  .filter((path) => path.endsWith(".test.js") && STARTS_A_PROCESS.test(readFileSync(path, "utf8")));

/**
 * No test may pass on a stale build. One that asks the library for a file in dist, such as a page's script, is skipped
 * at that point. Any other path into dist is pointed at a folder that does not exist.
 */
const hideDist = {
  name: "hide-dist",
  transform: (code, file) =>
    file.includes("/node_modules/")
      ? null
      : code
          .replace(/\bshippedFile\((["`])dist\//g, "skipForLackOfDist($1")
          .replace(/(?<=["'`/])dist(?=\/)/g, "no-dist-in-quick-tests"),
};

export default mergeConfig(everything, {
  plugins: [hideDist],
  test: {
    setupFiles: ["test/support/setup-quick.js"],
    maxWorkers: "100%",
    // The review's tests need its built pages. The parsers' fuzzing and the calibrations are slow by design.
    exclude: [...startProcesses, "test/review/**", "test/parsers/**", "**/calibration.test.js"],
  },
});
