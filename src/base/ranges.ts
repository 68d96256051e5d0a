// Lists of whole numbers written as ranges, such as "0,8-12".
import { range } from "./collections.js";

const MAX_LAYER = 9999;

export const LAYERS_REMEDY = "Give layers and ascending ranges, such as 0,8-12";

/** The layers that a text such as "0,8-12" names; undefined when it is not such a text. */
export function parseLayers(text: string): number[] | undefined {
  const layers = new Set<number>();
  for (const item of text.split(",")) {
    const [, from, to = from] = /^(\d+)(?:-(\d+))?$/.exec(item.trim()) ?? [];
    const [first, last] = [Number(from), Number(to)];
    if (!(first <= last && last <= MAX_LAYER)) return undefined;
    for (const step of range(last - first + 1)) layers.add(first + step);
  }
  return [...layers];
}

/** Ascending numbers as ranges, which `parseLayers` and Slurm both read: "0-2,5". */
export function asRanges(numbers: readonly number[]): string {
  const firsts = numbers.filter((number, index) => numbers[index - 1] !== number - 1);
  const lasts = numbers.filter((number, index) => numbers[index + 1] !== number + 1);
  return firsts.map((first, index) => (first === lasts[index] ? first : `${first}-${lasts[index]}`)).join();
}

/** What a probe reads, within a sentence: "layer 12", or "layers 8,12" for one that joins them. */
export const layerText = ({
  layer,
  layers,
}: {
  readonly layer: number;
  readonly layers?: readonly number[] | undefined;
}): string => (layers && layers.length > 1 ? `layers ${asRanges(layers)}` : `layer ${layer}`);
