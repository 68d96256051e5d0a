// Prints a command's result, and lays out its tables and paragraphs.
import { Help } from "commander";
import { closeProgress } from "./progress-bar.js";

/** Users' and models' text must not drive the terminal, so control characters are shown as escapes. */
const plain = (text: string): string =>
  text.replace(/[^\P{Cc}\n\t]/gu, (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, "0")}`);

/** Text for a stream. In a terminal, sentences break between words; tables and commands are left whole. */
export function fitted(text: string, { isTTY, columns }: NodeJS.WriteStream): string {
  const safe = plain(text);
  return isTTY && columns
    ? safe.replace(/^\S.*[.?]$/gm, (sentence) => new Help().boxWrap(sentence, columns))
    : safe;
}

export const printNote = (note: string): void =>
  void process.stderr.write(fitted(`note: ${note}\n`, process.stderr));

export interface OutputFlags {
  readonly json?: boolean;
}

/** Prints a command's result on stdout, as JSON or as `render` puts it, and its notes on stderr. */
export function printResult<Result extends object>(
  result: Result & { readonly notes?: readonly string[] },
  { json }: OutputFlags,
  render: (result: Result) => string,
): void {
  closeProgress();
  for (const note of result.notes ?? []) printNote(note);
  process.stdout.write(
    `${json ? JSON.stringify(result, null, 2) : fitted(render(result), process.stdout)}\n`,
  );
}

/** Aligned columns under a header. A column whose cells all start like numbers is set to the right. */
export function table(header: readonly string[], rows: readonly (readonly string[])[]): string {
  const columns = header.map((title, column) => {
    const cells = rows.map((row) => row[column] ?? "");
    const width = cells.reduce((widest, cell) => Math.max(widest, cell.length), title.length);
    const numeric = cells.every((cell) => /^([-+–<\d]|$)/.test(cell));
    return (cell: string) => (numeric ? cell.padStart(width) : cell.padEnd(width));
  });
  const line = (row: readonly string[]) => columns.map((pad, column) => pad(row[column] ?? "")).join("  ");
  return [header, ...rows].map((row) => line(row).trimEnd()).join("\n");
}

/** Joins texts with blank lines, and leaves out those that are empty or absent. */
export const paragraphs = (...texts: readonly (string | false | null)[]): string =>
  texts.filter(Boolean).join("\n\n");

/** Names the report, if one was written, above the result, so that a conclusion stays the last line. */
export const withReport =
  <Result extends { readonly report?: string }>(render: (result: Result) => string) =>
  (result: Result): string =>
    `${result.report ? `Wrote ${result.report}\n\n` : ""}${render(result)}`;
