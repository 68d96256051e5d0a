// A timed process imports this first, and so ends its stderr with what it used.
import { existsSync, readFileSync } from "node:fs";

const STATUS = "/proc/self/status";

process.on("exit", () => {
  const usage = process.resourceUsage();
  // On Linux, maxRSS starts from the size of the benchmark that started this process. VmHWM is its own.
  if (existsSync(STATUS)) usage.maxRSS = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(STATUS, "utf8"))[1]);
  console.error(`\n${JSON.stringify(usage)}`);
});
