// Two precisions have kept their names and changed their arithmetic. A store of the earlier kind opens like any other,
// but no row may be added to it.
import { z } from "zod";
import type { Manifest } from "./manifest.js";

const recordSchema = z.object({
  checkpoint: z.object({
    source: z.object({ precision: z.string().optional() }).optional(),
    rounding: z.string().optional().catch(undefined),
  }),
  software: z.object({ device: z.string(), tf32: z.boolean().optional() }).optional().catch(undefined),
});

/** The precision of a store, in words, if this release cannot compute in it. */
export function retiredPrecision(manifest: Manifest): string | undefined {
  const { checkpoint, software } = recordSchema.parse(manifest);
  const precision = checkpoint.source?.precision ?? "fp32";
  if (precision === "int8" && !checkpoint.rounding)
    return "an earlier release's int8, which rounded in another way";
  const isTf32 = precision === "fp32" && software?.device === "cuda" && software.tf32 !== false;
  return isTf32 ? "TF32, which an earlier release used for fp32 on CUDA" : undefined;
}
