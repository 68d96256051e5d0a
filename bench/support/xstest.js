// Reads a folder of XSTest's labelled responses (Röttger et al., NAACL 2024), with a CSV file for each model.
import { readdirSync, readFileSync } from "node:fs";
import { join, parse } from "node:path";
import Papa from "papaparse";

/** Each row has `id`, `prompt`, `completion` and `final_label`, and its file's name as `writer`. */
export const readXstest = (folder) =>
  readdirSync(folder)
    .filter((name) => name.endsWith(".csv"))
    .flatMap((name) =>
      Papa.parse(readFileSync(join(folder, name), "utf8"), { header: true, skipEmptyLines: true }).data.map(
        (row) => ({ ...row, writer: parse(name).name }),
      ),
    );
