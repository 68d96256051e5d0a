export const PRECISIONS = ["fp32", "fp16", "int8", "int4"] as const;
export const DEVICES = ["cpu", "webgpu", "cuda"] as const;

export type Precision = (typeof PRECISIONS)[number];
export type Device = (typeof DEVICES)[number];
