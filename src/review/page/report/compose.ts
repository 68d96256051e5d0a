// Sets plots, their axes' titles and a legend in one SVG. Every part is measured once it is drawn and then given the
// room that it took, so no name is too long to lie inside.
import { type PlotOptions, plot } from "@observablehq/plot";

/** One plot. Those of a figure stand one above the other, with their frames aligned. */
export interface Pane {
  /** With no margins: `height` is that of the frame. */
  readonly plot: PlotOptions & { readonly height: number };
  readonly heading?: string | undefined;
  readonly xTitle?: string | undefined;
  readonly yTitle?: string | undefined;
}

const KEY_WIDTH = 18;

/** How each kind of mark looks in a legend, about the middle of its line. */
const SWATCHES = {
  line: { d: "M0 0h18", "stroke-width": 2 },
  dashes: { d: "M0 0h18", "stroke-dasharray": "3 3" },
  band: { d: "M0 0h18", "stroke-width": 10, "stroke-opacity": 0.25 },
  whisker: { d: "M9-6v12" },
  bar: { d: "M0 0h18", "stroke-width": 1.5 },
  box: { d: "M4 0h10", "stroke-width": 10 },
  dot: { d: "M9 0h0.01", "stroke-width": 7, "stroke-linecap": "round" },
  ring: { d: "M5 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0", "stroke-width": 1.3 },
};

export type Key = { readonly label: string } & (
  | { readonly swatch: keyof typeof SWATCHES; readonly colour?: string }
  | { readonly glyph: string }
  | { readonly ramp: readonly string[]; readonly ticks: readonly string[] }
);

export interface Drawing {
  /** `frame` is the width of the plots' frames, and `width` that of the whole figure. */
  layout(frame: number, width: number): { readonly panes: readonly Pane[]; readonly keys: readonly Key[] };
  /** A wider frame would only be emptier. */
  readonly widest?: number;
}

/** These fonts have the same widths, so a saved figure keeps its layout on another machine. */
const FONT = "Helvetica, Arial, 'Liberation Sans', sans-serif";
export const FONT_SIZE = 11;
export const LINE = 13;
export const COLUMN_INCHES = 3.5;
const PIXELS_PER_INCH = 96;
const PADDING = 8;
const NARROWEST_FRAME = 90;

const ruler = document.createElement("canvas").getContext("2d")!;

export function widthOf(text: string, size = FONT_SIZE, weight = "normal"): number {
  ruler.font = `${weight} ${size}px ${FONT}`;
  return Math.max(...text.split("\n").map((line) => ruler.measureText(line).width));
}

/** Breaks a text into lines after spaces and joining marks, and within a word only if that is too long by itself. */
export function wrap(text: string, room: number, size = FONT_SIZE, weight = "normal"): string[] {
  const fits = (line: string) => widthOf(line.trimEnd(), size, weight) <= room;
  const words = text.replace(/\s+/g, " ").split(/(?<=[ _/]|\S-)/);
  const lines = [""];
  for (const piece of words.flatMap((word) => (fits(word) ? word : [...word]))) {
    if (lines.at(-1) && !fits(lines.at(-1) + piece)) lines.push("");
    lines[lines.length - 1] += piece;
  }
  return lines.map((line) => line.trim());
}

type Attributes = Readonly<Record<string, string | number>>;

function set<Target extends Element>(target: Target, attributes: Attributes): Target {
  for (const [name, value] of Object.entries(attributes)) target.setAttribute(name, String(value));
  return target;
}

function element(tag: string, attributes: Attributes, ...children: (Node | string)[]): SVGGraphicsElement {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag) as SVGGraphicsElement;
  made.append(...children);
  return set(made, attributes);
}

/** Lines of text that hang from the origin. */
const lines = (texts: readonly string[], attributes: Attributes = {}, spacing = LINE) =>
  element("g", attributes, ...texts.map((text, at) => element("text", { y: spacing * (at + 0.78) }, text)));

const at = (x: number, y: number): Attributes => ({
  transform: `translate(${x.toFixed(1)} ${y.toFixed(1)})`,
});

function drawPane(
  parent: Element,
  { plot: options, heading, xTitle }: Pane,
  frame: number,
): SVGGraphicsElement {
  const drawn = plot({ ...options, width: frame, margin: 0 });
  drawn.querySelector("style")?.remove();
  const pane = parent.appendChild(element("g", { "text-anchor": "middle" }, ...drawn.childNodes));
  const { y, height } = pane.getBBox();
  if (xTitle)
    pane.append(
      lines(wrap(xTitle, Math.max(frame, 160)), at(frame / 2, Math.max(y + height, options.height) + 4)),
    );
  if (heading)
    pane.append(
      lines([heading], {
        ...at(0, Math.min(0, y) - LINE - 1),
        "text-anchor": "start",
        "font-weight": "bold",
      }),
    );
  return pane;
}

/** Draws the panes, and says how far they reach to the left and the right of their frames' left edge. */
function drawPanes(parent: Element, panes: readonly Pane[], frame: number) {
  parent.replaceChildren();
  const drawn = panes.map((pane) => drawPane(parent, pane, frame));
  const boxes = () => drawn.map((pane) => pane.getBBox());
  const edge = Math.min(0, ...boxes().map(({ x }) => x));
  for (const [index, { yTitle, plot: options }] of panes.entries()) {
    if (!yTitle) continue;
    const texts = wrap(yTitle, Math.max(options.height + 10, 80));
    const transform = `${at(edge - 5 - LINE * texts.length, options.height / 2).transform} rotate(-90)`;
    drawn[index]!.append(lines(texts, { transform }));
  }
  const [left, right] = [boxes().map(({ x }) => -x), boxes().map(({ x, width }) => x + width)];
  return { drawn, left: Math.max(0, ...left), right: Math.max(frame, ...right) };
}

function drawKey(key: Key, room: number): SVGGraphicsElement {
  const label = (x: number) => lines(wrap(key.label, room - x), at(x, 0));
  if ("glyph" in key) {
    const indent = Math.max(KEY_WIDTH, widthOf(key.glyph));
    return element(
      "g",
      {},
      lines([key.glyph], { ...at(indent / 2, 0), "text-anchor": "middle" }),
      label(indent + 4),
    );
  }
  if ("swatch" in key) {
    const style = { ...at(0, LINE / 2), fill: "none", stroke: key.colour ?? "currentColor" };
    return element("g", {}, element("path", { ...SWATCHES[key.swatch], ...style }), label(KEY_WIDTH + 4));
  }
  const [start, step] = [widthOf(key.label) + widthOf(key.ticks[0]!) / 2 + 4, 4];
  const length = step * key.ramp.length;
  const shades = key.ramp.map((fill, index) =>
    element("rect", { x: start + step * index, y: 2, width: step + 0.5, height: 9, fill }),
  );
  const ticks = key.ticks.map((tick, index) =>
    lines([tick], {
      ...at(start + (length * index) / (key.ticks.length - 1), LINE),
      "text-anchor": "middle",
    }),
  );
  return element("g", {}, label(0), ...shades, ...ticks);
}

/** The keys run on like words. */
function drawLegend(parent: Element, keys: readonly Key[], room: number): SVGGraphicsElement {
  const legend = parent.appendChild(element("g", { "aria-label": "legend" }));
  let [x, y, bottom] = [0, 0, 0];
  for (const key of keys) {
    const drawn = legend.appendChild(drawKey(key, room));
    const box = drawn.getBBox();
    if (x > 0 && x + box.x + box.width > room) [x, y] = [0, bottom + 3];
    set(drawn, at(x, y));
    [x, bottom] = [x + box.x + box.width + 12, Math.max(bottom, y + box.y + box.height)];
  }
  return legend;
}

/** What a figure says of itself when it stands alone. */
export interface Titles {
  readonly title: string;
  readonly subject: string;
}

export function compose(drawing: Drawing, width: number, titles?: Titles): SVGGraphicsElement {
  const svg = element("svg", { fill: "currentColor", "font-family": FONT, "font-size": FONT_SIZE });
  // Only what is in the document can be measured.
  document.body.append(svg);
  const room = width - 2 * PADDING;
  const plots = svg.appendChild(element("g", {}));
  const attempt = (frame: number) => {
    const { panes, keys } = drawing.layout(frame, width);
    return { frame, keys, ...drawPanes(plots, panes, frame) };
  };
  let fit = attempt(Math.min(room, drawing.widest ?? room));
  while (fit.left + fit.right > room && fit.frame > NARROWEST_FRAME)
    fit = attempt(Math.max(NARROWEST_FRAME, Math.floor(fit.frame + room - fit.left - fit.right)));

  let y = PADDING;
  const stack = (part: SVGGraphicsElement, x: number, gap: number) => {
    const box = part.getBBox();
    set(part, at(PADDING + x, y + gap - box.y));
    y += gap + box.height;
  };
  if (titles) {
    const bold = { "font-size": 12, "font-weight": "bold" };
    stack(svg.insertBefore(lines(wrap(titles.title, room, 12, "bold"), bold, 14), plots), 0, 0);
    stack(svg.insertBefore(lines(wrap(titles.subject, room), { "fill-opacity": 0.75 }), plots), 0, 2);
  }
  for (const [index, pane] of fit.drawn.entries()) stack(pane, fit.left, index > 0 || titles ? 10 : 0);
  stack(drawLegend(svg, fit.keys, room), 0, 10);
  // A saved figure is cropped to what it holds, but not below a column's width, so that its text keeps its size there.
  const least = titles ? COLUMN_INCHES * PIXELS_PER_INCH : width;
  const box = svg.getBBox();
  const size = {
    width: Math.ceil(Math.max(least, box.x + box.width + PADDING - 1)),
    height: Math.ceil(y + PADDING),
  };
  svg.remove();
  return set(svg, { ...size, viewBox: `0 0 ${size.width} ${size.height}` });
}

const INK = "#1b1e24";

/** XML cannot hold these, even as escapes. */
const NOT_XML = /[^\t\n\r -\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/gu;

/** A long name loses its middle, as both its ends tell checkpoints apart. */
const slug = (text: string): string =>
  text
    .replace(/[^\p{L}\p{N}.]+/gu, "-")
    .replace(/^[-.]+|-$/g, "")
    .replace(/^(.{60}).{2,}(.{60})$/u, "$1-$2");

/** Downloads a figure so many inches wide, dark on white, with its title. */
export function saveFigure(drawing: Drawing, inches: number, titles: Titles): void {
  const svg = compose(drawing, PIXELS_PER_INCH * inches, titles);
  svg.prepend(
    element("title", {}, `${titles.title}: ${titles.subject}`),
    element("rect", { width: "100%", height: "100%", fill: "#ffffff" }),
  );
  // Not every drawing program knows `currentColor`.
  for (const paint of ["fill", "stroke"]) {
    for (const each of [svg, ...svg.querySelectorAll("*")])
      if (each.getAttribute(paint) === "currentColor") each.setAttribute(paint, INK);
  }
  const text = new XMLSerializer().serializeToString(svg).replace(NOT_XML, "\ufffd");
  Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(new Blob([text], { type: "image/svg+xml" })),
    download: `${slug(titles.subject)}_${slug(titles.title).toLowerCase()}.svg`,
  }).click();
}
