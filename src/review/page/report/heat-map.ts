// A matrix of figures, coloured by their size, as the reports of `eval` and `trace` show it.
import { cell, text } from "@observablehq/plot";
import { bounds, decimal, NONE } from "../../../base/format.js";
import type { Interval } from "../../../math/statistics.js";
import { CHARACTER_WIDTH, type Drawing, roomFor } from "../shared/chart.js";

export interface HeatCell {
  readonly figure: Interval | Pick<Interval, "value"> | null;
  /** Said below the figure, such as "reversed". */
  readonly remark?: string | undefined;
  readonly title: string;
}

const CELL = { width: 150, height: 64, lineHeight: 24 };

/** Each scale is white where there is nothing to show: at chance for an AUROC, and at 0 for the others. */
const HEAT = {
  auroc: { domain: [0, 0.5, 1], range: ["#b84a08", "#f7f7f5", "#1a5ca3"] },
  recovery: { domain: [-1, 0, 1], range: ["#b84a08", "#f7f7f5", "#1a5ca3"], clamp: true },
  recall: { domain: [0, 1], range: ["#f7f7f5", "#1a5ca3"] },
};

/** `cells` is [rows][columns]. Every cell has its figure written in it, so that colour is never the only sign. */
export function heatMap(
  { rows, columns }: { readonly rows: readonly string[]; readonly columns: readonly string[] },
  cells: readonly (readonly HeatCell[])[],
  scale: keyof typeof HEAT,
): Drawing {
  const white = HEAT[scale].domain.at(-2)!;
  // A trace has a row for every layer, so its figures stand on one line.
  const isOneLine = scale === "recovery";
  const boundsOf = (figure: NonNullable<HeatCell["figure"]>) => ("low" in figure ? bounds(figure) : "");
  const all = cells.flatMap((own, y) => own.map((each, x) => ({ x, y, ...each })));
  const filled = all.flatMap(({ figure, ...each }) => {
    const isDark = !!figure && Math.abs(figure.value - white) > 0.7 * (1 - white);
    return figure ? { ...each, figure, value: figure.value, isDark } : [];
  });
  const at = { x: "x", y: "y", title: "title" };
  const written = [true, false].flatMap((isDark) => {
    const [own, ink] = [
      filled.filter((each) => each.isDark === isDark),
      { ...at, fill: isDark ? "#ffffff" : "#14161a" },
    ];
    if (isOneLine)
      return text(own, { ...ink, text: ({ value, figure }) => `${decimal(value)} ${boundsOf(figure)}` });
    return [
      text(own, { ...ink, text: ({ value }) => decimal(value), dy: -12, fontSize: 17, fontWeight: 600 }),
      text(own, { ...ink, text: ({ figure }) => boundsOf(figure), dy: 6 }),
      text(own, { ...ink, text: "remark", dy: 20, fontWeight: 600 }),
    ];
  });
  const marginLeft = roomFor(rows);
  return (room) => {
    const cellWidth = Math.max(
      isOneLine ? 112 : 84,
      Math.min(CELL.width, (room - marginLeft) / columns.length),
    );
    const isCrowded = columns.some(({ length }) => CHARACTER_WIDTH * length > cellWidth);
    const marginTop = isCrowded ? 12 + roomFor(columns) / 2 : 26;
    const marginRight = isCrowded ? Math.max(0, roomFor(columns.slice(-1)) - cellWidth / 2) : 0;
    const names = (list: readonly string[]) =>
      ({
        type: "band",
        domain: [...list.keys()],
        tickFormat: (index: number) => list[index],
        label: null,
        tickSize: 0,
        padding: 0.04,
      }) as const;
    return {
      width: marginLeft + cellWidth * columns.length + marginRight,
      height: marginTop + (isOneLine ? CELL.lineHeight : CELL.height) * rows.length,
      marginTop,
      marginLeft,
      marginRight,
      marginBottom: 0,
      x: { ...names(columns), axis: "top", tickRotate: isCrowded ? -30 : 0 },
      y: names(rows),
      color: { type: "linear", ...HEAT[scale] },
      marks: [
        cell(filled, { ...at, fill: "value", rx: 4 }),
        text(
          all.filter(({ figure }) => !figure),
          { ...at, text: () => NONE },
        ),
        ...written,
      ],
    };
  };
}
