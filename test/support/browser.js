// Real browsers and a real server process, for the tests and for bench/review.js.
// Playwright is held at 1.64, as later versions send a command that Firefox ESR lacks.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium, firefox } from "playwright-core";
import { MAIN } from "./cli.js";

/** The program that the environment's variable names, or else the first of `names` on the PATH. */
const findProgram = (variable, names) => ({
  variable,
  path:
    process.env[variable] ??
    names
      .flatMap((name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name)))
      .find(existsSync),
});

const CHROMIUM = findProgram("CHROMIUM", ["chromium", "chromium-browser", "google-chrome"]);
const FIREFOX = findProgram("FIREFOX", ["firefox-esr", "firefox"]);

export const launchChromium = () =>
  chromium.launch({ executablePath: CHROMIUM.path, args: ["--disable-gpu", "--disable-quic"] });

/** This channel drives a stock Firefox over WebDriver BiDi. Playwright after 1.64 sends a command that Firefox 153 lacks. */
const launchFirefox = () => firefox.launch({ executablePath: FIREFOX.path, channel: "moz-firefox" });

export const BROWSERS = [
  { name: "Chromium", ...CHROMIUM, launch: launchChromium },
  { name: "Firefox", ...FIREFOX, launch: launchFirefox },
];

/** Runs `probe review` until `kill`, which gives it no chance to tidy up. */
export async function startReview(args, env) {
  const server = spawn(process.execPath, [MAIN, "review", ...args], { env: { ...process.env, ...env } });
  const exited = once(server, "exit");
  let output = "";
  const url = await new Promise((resolve, reject) => {
    server.stderr.on("data", (chunk) => {
      output += chunk;
    });
    server.stdout.on("data", (chunk) => resolve(/http:\S+/.exec(chunk)?.[0]));
    exited.then(() => reject(new Error(`probe review stopped:\n${output}`)));
  });
  return { url, port: new URL(url).port, kill: () => server.kill("SIGKILL") && exited };
}
