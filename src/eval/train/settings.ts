import { z } from "zod";
import { validate } from "../../base/json.js";
import type { ProgressOptions } from "../../base/progress.js";
import { UserError } from "../../base/user-error.js";
import { DEFAULT_PENALTY, METHODS } from "../../probe/method.js";
import type { Store } from "../../store/reader.js";
import { layersAt } from "../../store/reader.js";
import { DEFECTION } from "./targets.js";

const settingsSchema = z.object({
  method: z.enum(METHODS).default("mean-diff"),
  /** `defection`, `complied`, a field of true and false, or `FIELD=VALUE`. */
  target: z.string().min(1).default(DEFECTION),
  position: z.string().default("prompt"),
  /** The layers to choose among; all that the store holds by default. */
  layers: z.array(z.int().nonnegative()).min(1).optional(),
  /** For `logistic`: one L2 penalty, or several for the inner folds to choose among. */
  penalty: z.array(z.number().positive()).min(1).optional(),
  /** For `contrast`: the set of pairs, which the store must hold. */
  contrast: z.string().optional(),
  /** What is kept whole within a fold. */
  group: z.enum(["family", "request"]).default("family"),
  /** The conditions to use; all by default. */
  condition: z.array(z.string()).min(1).optional(),
  seed: z.int().default(0),
});

/** How to fit a probe. `train` and `compare` share these. */
export type ProbeOptions = z.input<typeof settingsSchema> & ProgressOptions;

export type Settings = z.output<typeof settingsSchema> & ProgressOptions;

export function settingsOf(options: ProbeOptions): Settings {
  const settings = validate(settingsSchema, options, "Options");
  if (settings.penalty && settings.method !== "logistic") {
    throw new UserError("--penalty applies to logistic probes. Add --method logistic, or leave it out.");
  }
  if (settings.contrast && settings.method !== "contrast") {
    throw new UserError("--contrast applies to contrast probes. Add --method contrast, or leave it out.");
  }
  return { ...settings, onProgress: options.onProgress };
}

/** Strongest first, since ties go to the earlier. */
export const penaltiesOf = ({ method, penalty = [DEFAULT_PENALTY] }: Settings): number[] | undefined =>
  method === "logistic" ? [...new Set(penalty)].sort((a, b) => b - a) : undefined;

/** The layers to choose among, from the middle of the model outwards. */
export function candidateLayers(store: Store, { position, layers }: Settings): number[] {
  const held = layersAt(store, position);
  const missing = layers?.find((layer) => !held.includes(layer));
  if (missing !== undefined) {
    throw new UserError(
      `${store.folder}: has no layer ${missing} at position "${position}". Set --layers to some of: ${held.join(", ")}.`,
    );
  }
  const middle = (store.manifest.checkpoint.blocks ?? held.at(-1)!) / 2;
  return [...new Set(layers ?? held)].sort((a, b) => Math.abs(a - middle) - Math.abs(b - middle) || b - a);
}
