import { existsSync } from "node:fs";
import { cp, readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { shippedFile } from "../base/files.js";
import { checkOptions, type Given } from "../base/options.js";
import { explainFileError, UserError } from "../base/user-error.js";
import { isStudyFile } from "./study.js";

const copyOptions = {
  /** A new or empty folder. */
  out: z.string().min(1, "Give the path of a folder"),
};

export interface CopyResult {
  readonly folder: string;
  readonly studies: readonly string[];
}

const ADAPTER = /\.\.\/(checkpoints\/[\w-]+)/g;

/** The shipped adapters lie outside the studies' folder, so a copied study gets its own. */
async function bringAdapters(study: string, out: string): Promise<void> {
  const text = await readFile(study, "utf8");
  for (const [, path] of text.matchAll(ADAPTER))
    await cp(shippedFile(path!), join(out, path!), { recursive: true });
  await writeFile(study, text.replaceAll("../checkpoints", "checkpoints"));
}

/** Copies the shipped studies, with their prompts, requests and adapters, to a new folder. */
export async function copyStudies(options: Given<typeof copyOptions>): Promise<CopyResult> {
  const { out } = checkOptions(copyOptions, options);
  try {
    if (existsSync(out) && (await readdir(out)).length > 0) {
      throw new UserError(`${out}: holds files already. Give a new folder.`);
    }
    await cp(shippedFile("studies"), out, { recursive: true });
    const studies = (await readdir(out)).filter(isStudyFile).map((name) => join(out, name));
    for (const study of studies) await bringAdapters(study, out);
    return { folder: out, studies };
  } catch (error) {
    throw explainFileError(error, out);
  }
}
