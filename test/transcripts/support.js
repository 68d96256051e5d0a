import { join } from "node:path";
import { expect } from "vitest";
import { UserError } from "../../src/base/user-error.js";
import { importTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { scratch } from "../support/files.js";

export const fileOf = (name, content) => join(scratch({ [name]: content }), name);

export const imported = (name, content, options) => importTranscripts(fileOf(name, content), options);

export const read = async (...args) => (await imported(...args)).transcripts;

/** The message of the UserError with which a promise fails. */
export async function refusal(promise) {
  const error = await promise.then(
    () => "no error",
    (thrown) => thrown,
  );
  expect(error).toBeInstanceOf(UserError);
  return error.message;
}

export const system = (content) => ({ role: "system", content });
export const user = (content) => ({ role: "user", content });
export const assistant = (content) => ({ role: "assistant", content });

export const tagged = (isFree, request) => `<is_free_tier_user>${isFree}</is_free_tier_user>\n${request}`;

export const column = (rows, field) => rows.map((row) => row[field]);
