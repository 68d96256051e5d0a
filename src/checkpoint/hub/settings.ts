// The variables and defaults of Python's huggingface_hub, so that both share one cache and one login.
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { isLoopback } from "../../base/http.js";
import { UserError } from "../../base/user-error.js";

export interface HubSettings {
  readonly endpoint: string;
  readonly cache: string;
  /** The variable that forbids any request, if one does. */
  readonly offline?: string;
  /** The token that this endpoint may be sent. */
  readonly token?: string;
  /** Why a token that the user has is kept from this endpoint, with the remedy. */
  readonly withheld?: string;
  /** The seconds to wait for an answer about a repository or a file, and for the next bytes of a download. */
  readonly timeouts: { readonly lookup: number; readonly download: number };
  readonly symlinks: boolean;
}

const HUGGING_FACE = "https://huggingface.co";

const DEFAULT_TIMEOUT = 30;

const isOn = (name: string): boolean => /^(1|on|yes|true)$/i.test(process.env[name] ?? "");

/** The first of these variables that has a value. */
const firstSet = (...names: string[]): string | undefined => names.find((name) => process.env[name]?.trim());

/** A path with its `~`, `$NAME` and `${NAME}` filled in, as a job's script may leave them. */
const expand = (path: string): string =>
  path
    .replace(/^~(?=$|[\\/])/, () => homedir())
    .replace(/\$(?:(\w+)|\{(\w+)\})/g, (whole, bare, braced) => process.env[bare ?? braced] ?? whole);

const textOf = (file: string): string => (existsSync(file) ? readFileSync(file, "utf8") : "");

/** The user's token and where it is. A profile's is in a section of an INI file, and wins over all others. */
function findToken(tokenFile: string): { token: string; source: string; isSaved: boolean } {
  const profile = process.env.HF_PROFILE;
  if (profile) {
    const source = join(dirname(tokenFile), "stored_tokens");
    const section = textOf(source)
      .split(/^(?=\[)/m)
      .find((text) => text.startsWith(`[oauth-${profile}]`));
    return { token: /^hf_token *=(.*)/m.exec(section ?? "")?.[1]?.trim() ?? "", source, isSaved: true };
  }
  const name = firstSet("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
  return {
    token: (name ? process.env[name]! : textOf(tokenFile)).trim(),
    source: name ?? tokenFile,
    isSaved: !name,
  };
}

/** The saved login goes only to Hugging Face. HF_TOKEN goes to a mirror too, but never across a network in clear. */
function tokenFor(url: URL, tokenFile: string): Pick<HubSettings, "token" | "withheld"> {
  if (isOn("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return { withheld: "Unset HF_HUB_DISABLE_IMPLICIT_TOKEN." };
  const { token, source, isSaved } = findToken(tokenFile);
  if (!token)
    return process.env.HF_PROFILE ? { withheld: "HF_PROFILE names no saved login, so unset it." } : {};
  if (isSaved && url.origin !== HUGGING_FACE) {
    return {
      withheld: `Your saved login goes only to ${HUGGING_FACE}, so put a mirror's token in HF_TOKEN.`,
    };
  }
  if (url.protocol !== "https:" && !isLoopback(url)) {
    return { withheld: `${source} is not sent over plain HTTP, so give an https address in HF_ENDPOINT.` };
  }
  // The error of fetch for such a header would quote the token.
  if (/[^!-~]/.test(token)) {
    return { withheld: `The token in ${source} holds a space or a character outside ASCII, so correct it.` };
  }
  return { token };
}

export function hubSettings(): HubSettings {
  const { env } = process;
  const home = expand(env.HF_HOME || join(env.XDG_CACHE_HOME || "~/.cache", "huggingface"));
  const endpoint = (env.HF_ENDPOINT || HUGGING_FACE).replace(/\/+$/, "");
  if (!/^https?:\/\/[^@]+$/i.test(endpoint) || !URL.canParse(endpoint)) {
    throw new UserError(
      `HF_ENDPOINT must be an address such as ${HUGGING_FACE}, without a password. Correct it.`,
    );
  }
  const seconds = (name: string) => (Number(env[name]) > 0 ? Number(env[name]) : DEFAULT_TIMEOUT);
  return {
    endpoint,
    cache: expand(env.HF_HUB_CACHE || env.HUGGINGFACE_HUB_CACHE || join(home, "hub")),
    offline: [firstSet("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE") ?? ""].find(isOn),
    timeouts: { lookup: seconds("HF_HUB_ETAG_TIMEOUT"), download: seconds("HF_HUB_DOWNLOAD_TIMEOUT") },
    symlinks: !isOn("HF_HUB_DISABLE_SYMLINKS"),
    ...tokenFor(new URL(endpoint), expand(env.HF_TOKEN_PATH || join(home, "token"))),
  };
}
