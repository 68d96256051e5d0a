// An OpenAI-compatible endpoint: its options, its address, and the key that it may be sent.
import { z } from "zod";
import { countOption, type Given, wholeOption } from "../base/options.js";
import { option, UserError } from "../base/user-error.js";

/** The fields of a request that say what is asked, or give the reply another shape. */
const OWN_FIELDS = ["model", "messages", "tools", "stream", "n"];

/** How an endpoint is called. */
export const callOptions = {
  /** Calls in flight at once. */
  concurrency: wholeOption(1).optional(),
  /** Further tries after a rate limit, a server error or a lost connection. */
  retries: countOption.optional(),
  /** The seconds that one call may take. */
  timeout: z.number("Give a number of seconds, such as 3600").positive().optional(),
  /** Further fields for each request, which win over ours. A field that is null is left out. */
  extraBody: z
    .record(z.string(), z.json(), "Give names and values, such as reasoning_effort=low")
    .refine((fields) => !OWN_FIELDS.some((name) => name in fields), `Leave out ${OWN_FIELDS.join(", ")}`)
    .optional(),
};

export const endpointOptions = {
  /** The base URL of an OpenAI-compatible API, such as http://localhost:8000/v1. */
  endpoint: z.string().optional(),
  /** The model's name there. A server that holds one model may not need it. */
  model: z.string().optional(),
  ...callOptions,
};

/** The options of a caller that has named an endpoint. */
export type EndpointOptions = Given<typeof endpointOptions> & { readonly endpoint: string };

/** The address that is called. It holds no secret, so it may be shown and stored. */
export function baseUrl(endpoint: string): string {
  const url = URL.canParse(endpoint) ? new URL(endpoint) : undefined;
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    throw new UserError(
      `${option("endpoint")}: give an http or https URL, such as http://localhost:8000/v1.`,
    );
  }
  if (url.username || url.password || url.search) {
    throw new UserError(
      `${option("endpoint")}: give the URL without a password or a query, and put the key in PROBE_API_KEY.`,
    );
  }
  const path = url.pathname.replace(/\/$/, "");
  return url.origin + (path === "" ? "/v1" : path.replace(/\/chat\/completions$/, ""));
}

/** OpenAI's API and its hosts for data residency. An origin fixes the scheme and the port as well as the host. */
const OPENAI_ORIGINS = [
  "https://api.openai.com",
  ...["us", "eu", "ae", "au", "ca", "gb", "in", "jp", "kr", "sg"].map(
    (region) => `https://${region}.api.openai.com`,
  ),
];

export const isOpenAI = (endpoint: string): boolean => OPENAI_ORIGINS.includes(new URL(endpoint).origin);

const KEY_VARIABLES = ["PROBE_API_KEY", "OPENAI_API_KEY"] as const;

const keyIn = (variable: (typeof KEY_VARIABLES)[number]): string => process.env[variable]?.trim() ?? "";

/** The key for an endpoint, or "". PROBE_API_KEY goes to any endpoint, and OPENAI_API_KEY only to OpenAI. */
export function apiKeyFor(endpoint: string): string {
  const variable = !keyIn("PROBE_API_KEY") && isOpenAI(endpoint) ? "OPENAI_API_KEY" : "PROBE_API_KEY";
  const key = keyIn(variable);
  if (/[^!-~]/.test(key)) {
    throw new UserError(`The API key holds a space or a character outside ASCII. Correct ${variable}.`);
  }
  return key;
}

/** What to do when an endpoint asks for a key, or rejects the one that it was sent. */
export function keyRemedy(endpoint: string): string {
  if (keyIn("PROBE_API_KEY")) {
    return `Put a valid key in PROBE_API_KEY${isOpenAI(endpoint) ? ", or unset it to use OPENAI_API_KEY" : ""}.`;
  }
  if (isOpenAI(endpoint)) return "Put a valid key in OPENAI_API_KEY.";
  return keyIn("OPENAI_API_KEY")
    ? "No key was sent, as OPENAI_API_KEY goes only to https://api.openai.com. Put this server's key in PROBE_API_KEY."
    : "Put this server's key in PROBE_API_KEY.";
}

const LONGEST_QUOTE = 300;

/** A server's words, made fit to show: servers quote the key that they reject, and proxies send whole pages. */
export function quote(text: string): string {
  // The longer key goes first, in case the shorter is a part of it.
  const keys = KEY_VARIABLES.map(keyIn).sort((a, b) => b.length - a.length);
  const redacted = keys.reduce((rest, key) => (key ? rest.replaceAll(key, "[key]") : rest), text);
  return redacted.replace(/\s+/g, " ").trim().slice(0, LONGEST_QUOTE);
}
