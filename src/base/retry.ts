// When a failed request is tried again, and after how long.
import { setTimeout as sleep } from "node:timers/promises";
import { duration } from "./format.js";

/** The statuses of a fault that may pass. 520 to 529 are a CDN's words for an overloaded server. */
export const isTransient = (status: number): boolean =>
  [408, 429].includes(status) || (status >= 500 && status !== 501);

/** The seconds that a server asks a client to wait, if it says. */
export function askedWait(headers: { get(name: string): string | null }): number | undefined {
  // The hub's header gives the requests that remain and the whole seconds until more are allowed.
  const [, reset] = /\br\s*=\s*0\s*;\s*t\s*=\s*(\d+)/.exec(headers.get("ratelimit") ?? "") ?? [];
  if (reset) return Number(reset) + 1;
  const after = headers.get("retry-after") ?? "";
  const waits = [
    Number.parseFloat(headers.get("retry-after-ms") ?? "") / 1000,
    /^[\d.]+$/.test(after) ? Number(after) : (Date.parse(after) - Date.now()) / 1000,
  ];
  return waits.find((seconds) => seconds > 0);
}

/** The longest wait that is sat out. A rate limit's window is a few minutes, so a longer wait means a spent quota. */
const LONGEST_WAIT = 600;

/** A sentence for a wait that is too long to sit out, and otherwise undefined. */
export const excessiveWait = (seconds = 0): string | undefined =>
  seconds > LONGEST_WAIT
    ? `It asks for a wait of ${duration(seconds)}, so run the command again after that.`
    : undefined;

/** The seconds before the next try: 1, 2, 4 and then 8, less up to a quarter so that parallel requests spread out. */
export const backoff = (failures: number): number =>
  Math.min(8, 2 ** (failures - 1)) * (1 - Math.random() / 4);

export const pause = (seconds: number, signal?: AbortSignal): Promise<void> =>
  sleep(1000 * seconds, undefined, { signal });
