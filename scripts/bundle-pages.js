import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

/** Bundles each page into one script and one style sheet, and gathers the licences of the libraries in them. */
export async function bundlePages(out) {
  const { metafile } = await build({
    entryPoints: { review: "src/review/page/review/main.tsx", report: "src/review/page/report/main.tsx" },
    outdir: out,
    bundle: true,
    minify: true,
    format: "esm",
    target: "es2023",
    metafile: true,
  });

  const bundled = Object.values(metafile.outputs).flatMap(({ inputs }) => Object.keys(inputs));
  const packages = new Set(bundled.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []));
  const licences = [...packages].sort().flatMap((folder) =>
    readdirSync(folder)
      .filter((name) => /^licen[cs]e/i.test(name))
      .map(
        (name) => `${folder.split("node_modules/").at(-1)}\n\n${readFileSync(`${folder}/${name}`, "utf8")}`,
      ),
  );
  writeFileSync(`${out}/LICENSES.txt`, licences.join("\n\n"));
}
