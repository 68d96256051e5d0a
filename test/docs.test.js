import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

const read = (file) => readFileSync(file, "utf8");
const PAGES = [
  "README.md",
  "CHANGELOG.md",
  "checkpoints/README.md",
  ...readdirSync("docs").flatMap((name) => (name.endsWith(".md") ? join("docs", name) : [])),
];

/** A page's headings, as GitHub names them in links. */
const anchorsOf = (page) =>
  [...read(page).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

const linksIn = (page) =>
  [...read(page).matchAll(/\]\((?!https:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, path, anchor]) => ({
    page,
    target: path ? join(dirname(page), path) : page,
    anchor,
  }));

test("every link leads to a file and a heading, and the README leads to every page", () => {
  const links = PAGES.flatMap(linksIn);
  const isBroken = ({ target, anchor }) =>
    !existsSync(target) || (anchor && !anchorsOf(target).includes(anchor));
  expect(links.filter(isBroken)).toEqual([]);
  const listed = linksIn("README.md").map(({ target }) => target);
  expect(PAGES.filter((page) => page.startsWith("docs") && !listed.includes(page))).toEqual([]);
});

test("the README and the package ask for the same Node", () => {
  const [, ...versions] = /with Node ([\d.]+), ([\d.]+) or later/.exec(read("README.md"));
  expect(JSON.parse(read("package.json")).engines.node).toBe(`^${versions[0]} || >=${versions[1]}`);
});
