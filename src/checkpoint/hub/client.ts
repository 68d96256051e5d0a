// Requests to a Hugging Face hub: which hub, which token it may be sent, and what a failure means.
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { messageOf, UserError } from "../../base/user-error.js";

export interface HubSettings {
  readonly endpoint: string;
  readonly cache: string;
  readonly offline: boolean;
  /** The token that this endpoint may be sent. */
  readonly token?: string;
  /** Why a token that the user has is kept from this endpoint, with the remedy. */
  readonly withheld?: string;
}

const HUGGING_FACE = "https://huggingface.co";
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

/** The saved login goes only to Hugging Face. HF_TOKEN goes to a mirror too, but never across a network in clear. */
function tokenFor(endpoint: string, tokenFile: string): Pick<HubSettings, "token" | "withheld"> {
  const url = URL.canParse(endpoint) ? new URL(endpoint) : undefined;
  const given = process.env.HF_TOKEN?.trim();
  const token = given || (existsSync(tokenFile) ? readFileSync(tokenFile, "utf8").trim() : "");
  if (!token || !url) return {};
  if (!given && url.origin !== HUGGING_FACE) {
    return {
      withheld: `Your saved login goes only to ${HUGGING_FACE}, so put a mirror's token in HF_TOKEN.`,
    };
  }
  if (url.protocol !== "https:" && !LOOPBACK.test(url.hostname)) {
    return { withheld: "HF_TOKEN is not sent over plain HTTP, so give an https address in HF_ENDPOINT." };
  }
  // The error of fetch for such a header would quote the token.
  if (/[^!-~]/.test(token)) {
    return {
      withheld: `The token in ${given ? "HF_TOKEN" : tokenFile} holds a space or a character outside ASCII, so correct it.`,
    };
  }
  return { token };
}

/** The variables and defaults of Python's huggingface_hub, so that both share one cache and one login. */
export function hubSettings(): HubSettings {
  const { env } = process;
  const expand = (path: string) => path.replace(/^~(?=$|\/)/, homedir());
  const home = expand(env.HF_HOME || join(env.XDG_CACHE_HOME || "~/.cache", "huggingface"));
  const endpoint = (env.HF_ENDPOINT || HUGGING_FACE).replace(/\/+$/, "");
  return {
    endpoint,
    cache: expand(env.HF_HUB_CACHE || join(home, "hub")),
    offline: /^(1|on|yes|true)$/i.test(env.HF_HUB_OFFLINE ?? ""),
    ...tokenFor(endpoint, expand(env.HF_TOKEN_PATH || join(home, "token"))),
  };
}

/** The header that carries the token. `fetch` drops it when a redirect leaves the endpoint's origin. */
export const authorization = ({ token }: HubSettings): Record<string, string> =>
  token ? { authorization: `Bearer ${token}` } : {};

const noteOn = ({ withheld }: HubSettings): string => (withheld ? ` No token was sent. ${withheld}` : "");

export const gated = (id: string, settings: HubSettings): UserError =>
  new UserError(
    `${id}: this model is gated. Accept its terms at ${settings.endpoint}/${id}, and set HF_TOKEN to a token of that account.${noteOn(settings)}`,
  );

export function refusal(id: string, status: number, settings: HubSettings): UserError {
  const { endpoint, token } = settings;
  const login = token
    ? "check that your token (HF_TOKEN) is valid and has access"
    : "set HF_TOKEN to a token of your account";
  return new UserError(
    [401, 403, 404].includes(status)
      ? `${id}: no such folder, and ${endpoint} answered ${status}. Check the spelling. If the model is private or gated, accept its terms at ${endpoint}/${id} and ${login}.${noteOn(settings)}`
      : `${id}: ${endpoint} answered ${status}. Try again later.`,
  );
}

export const unreachable = (id: string, error: unknown, { endpoint }: HubSettings): UserError =>
  new UserError(
    `${id}: the connection to ${endpoint} failed (${messageOf((error as Error).cause ?? error)}). Check the network and HF_ENDPOINT, then run the command again.`,
  );
