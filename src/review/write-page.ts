import { createHash } from "node:crypto";
import { statSync } from "node:fs";
import { readStart, readText, shippedFile, writeWhole } from "../base/files.js";
import { UserError } from "../base/user-error.js";

export type PageName = "review" | "report";

const OPENING = '<!doctype html>\n<html lang="en" data-generator="defection-probe">\n';

const asset = (name: string): Promise<string> => readText(shippedFile(`dist/review/assets/${name}`));

/** With no "<" left in it, no text can end the element that holds it. */
const embed = (data: unknown): string =>
  `<script type="application/json" id="data">${JSON.stringify(data).replaceAll("<", "\\u003c")}</script>`;

/** A page with its script and styles inside. With `data` it may fetch nothing; without, only from its server. */
export async function pageHtml(name: PageName, data?: unknown): Promise<string> {
  const [script, styles] = await Promise.all([asset(`${name}.js`), asset(`${name}.css`)]);
  const policy = [
    "default-src 'none'",
    `script-src 'sha256-${createHash("sha256").update(script).digest("base64")}'`,
    "style-src 'unsafe-inline'",
    "base-uri 'none'",
    "form-action 'none'",
    "img-src data:",
    ...(data === undefined ? ["connect-src 'self'"] : []),
  ];
  return `${OPENING}<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>probe ${name}</title>
<link rel="icon" href="data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 2 2'%3E%3Ccircle cx='1' cy='1' r='.8' fill='%23e06c1f'/%3E%3C/svg%3E">
<style>${styles}</style>
<body>
${data === undefined ? "" : embed(data)}
<script type="module">${script}</script>
`;
}

/** A page replaces only an earlier page. */
export async function checkPageFile(file: string): Promise<void> {
  if (!/\.html?$/i.test(file))
    throw new UserError(`${file}: a page is written as HTML. End the name in .html.`);
  const existing = statSync(file, { throwIfNoEntry: false });
  if (existing?.size && (await readStart(file, OPENING.length)) !== OPENING) {
    throw new UserError(`${file}: exists, and is not a page that probe wrote. Choose another name.`);
  }
}

export async function writePage(file: string, name: PageName, data: unknown): Promise<void> {
  await checkPageFile(file);
  await writeWhole(file, await pageHtml(name, data));
}
