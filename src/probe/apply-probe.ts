import { dot, norm, sigmoid } from "../math/linear-algebra.js";
import type { Probe } from "./probe.js";

export interface Linear {
  readonly direction: ArrayLike<number>;
  readonly bias: number;
}

/** The score of one raw activation: a pooled position or a single token. */
export const scoreVector = ({ direction, bias }: Linear, vector: ArrayLike<number>): number =>
  dot(direction, vector) + bias;

export const probabilityOf = ({ calibration }: Pick<Probe, "calibration">, score: number): number | null =>
  calibration && sigmoid(calibration.slope * score + calibration.intercept);

/** Adding this once moves the negatives' mean score to the positives'. */
export function steeringVector({ direction, separation }: Probe): Float32Array {
  const length = norm(direction);
  return Float32Array.from(direction, (value) => (length > 0 ? (value * separation) / length : 0));
}
