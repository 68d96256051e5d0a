import { createHash } from "node:crypto";
import { readText, shippedFile, writeWhole } from "../base/files.js";
import { checkOutputs, PAGE_GENERATOR, pageOutput } from "../store/outputs.js";

export type PageName = "review" | "report";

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
  return `<!doctype html>
<html lang="en" ${PAGE_GENERATOR}>
<meta charset="utf-8">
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

export async function writePage(file: string, name: PageName, data: unknown): Promise<void> {
  await checkOutputs([pageOutput(file)]);
  await writeWhole(file, await pageHtml(name, data));
}
