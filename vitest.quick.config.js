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

/** Points our code's paths into dist at a folder that does not exist, so that no test can pass on a stale build. */
const hideDist = {
  name: "hide-dist",
  transform: (code, file) =>
    file.includes("/node_modules/") ? null : code.replace(/(?<=["'`/])dist(?=\/)/g, "no-dist-in-quick-tests"),
};

export default mergeConfig(everything, {
  plugins: [hideDist],
  test: {
    // The review's pages and its worker exist only in dist, and a calibration simulates hundreds of studies.
    exclude: [...startProcesses, "test/review/**", "**/calibration.test.js"],
  },
});
