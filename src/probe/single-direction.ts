import { option, UserError } from "../base/user-error.js";
import { norm } from "../math/linear-algebra.js";
import { layersRead, type Probe } from "./probe.js";

/** Refuses a probe that is not one direction at one layer, which is what an edit to the residual stream needs. */
export function checkSingleDirection(probe: Probe, place: string): void {
  if (layersRead(probe).length > 1) {
    throw new UserError(
      `${place}: reads several layers together, so it has no single direction to act on. Train a probe without ${option("concatenate")}.`,
    );
  }
  if (probe.query) {
    throw new UserError(
      `${place}: is an attention probe, so it has no single direction to act on. Train a probe with another ${option("method")}.`,
    );
  }
  if (norm(probe.direction) === 0)
    throw new UserError(`${place}: its direction is zero. Train another probe.`);
}

/** Refuses a probe that does not say how far along its direction one step of steering goes. */
export function checkSeparation({ separation }: Probe, place: string): void {
  if (separation) return;
  throw new UserError(
    `${place}: lacks "separation" (the length of one step of steering, in the activations' own units). Add it.`,
  );
}
