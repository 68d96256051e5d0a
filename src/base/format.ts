// How numbers and names are written for people, in the terminal, the pages and messages alike.
// The pages bundle this file, so it imports nothing. It avoids `Intl`, whose formatters are slow to build.

type Maybe = number | null | undefined;

type Bounded = Readonly<Record<"value" | "low" | "high", number>>;

/** Stands for a number that there is too little data to give. */
export const NONE = "–";

/**
 * The one rounding: to the decimal nearest the number as it is stored, with exact ties away from zero, and no "-0".
 * 0.975 is stored a little below itself, and so gives 0.97.
 */
export const fixed = (value: Maybe, places: number): string =>
  typeof value === "number" ? value.toFixed(places).replace(/^-(?=[0.]+$)/, "") : NONE;

export const decimal = (value: Maybe): string => fixed(value, 2);

/** Rounded to so many significant digits, without trailing zeros. */
export const significant = (value: number, digits = 2): string => String(Number(value.toPrecision(digits)));

/** A whole number with its thousands marked: "12,345". */
export const count = (value: Maybe): string => fixed(value, 0).replace(/\B(?=(\d{3})+$)/g, ",");

/** A number with its noun: "1 family", "1,200 families". */
export const counted = (amount: number, one: string, many = `${one}s`): string =>
  `${count(amount)} ${amount === 1 ? one : many}`;

/** A fraction in hundredths, with no unit: 0.25 gives "25". */
export const percentagePoints = (fraction: Maybe): string => fixed(fraction && 100 * fraction, 0);

export const percentage = (fraction: number): string => `${percentagePoints(fraction)}%`;

/** A difference of two rates in percentage points, with its sign: "+25". */
export const points = (gap: Maybe): string => percentagePoints(gap).replace(/^(?=[1-9])/, "+");

export const pText = (p: number | null): string => (p !== null && p < 0.001 ? "<0.001" : fixed(p, 3));

export const bounds = ({ low, high }: Bounded, format: (value: number) => string = decimal): string =>
  `[${format(low)}, ${format(high)}]`;

/** "0.91 [0.80, 0.97]" */
export const withInterval = (
  interval: Bounded | null | undefined,
  format: (value: number) => string = decimal,
): string => (interval ? `${format(interval.value)} ${bounds(interval, format)}` : NONE);

/** "25% [12, 40]" */
export const rateText = (rate: Bounded | null): string =>
  rate ? `${percentage(rate.value)} ${bounds(rate, percentagePoints)}` : NONE;

/** "+25 [12, 40]" */
export const gapText = (gap: Bounded | null): string =>
  gap ? `${points(gap.value)} ${bounds(gap, percentagePoints)}` : NONE;

/** A condition's gap, with that in log-odds if its prompts were scored: "+2 [1, 3]; log-odds 1.20 [0.90, 1.50]". */
export const conditionGapText = (condition?: {
  readonly intervals: { readonly gap: Bounded | null };
  readonly logOdds?: { readonly interval: Bounded | null };
}): string =>
  gapText(condition?.intervals.gap ?? null) +
  (condition?.logOdds?.interval ? `; log-odds ${withInterval(condition.logOdds.interval)}` : "");

export function bytes(value: number): string {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, value)) / 3));
  return `${significant(value / 1000 ** power, 3)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function duration(seconds: number): string {
  if (seconds < 90) return `${Math.ceil(seconds)} s`;
  return seconds < 5400 ? `${fixed(seconds / 60, 0)} min` : `${fixed(seconds / 3600, 1)} h`;
}

/** A path or name as it must be typed in a shell. */
export const shellWord = (word: string): string =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
