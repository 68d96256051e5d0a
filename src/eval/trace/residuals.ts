import { sum } from "../../base/collections.js";
import { fingerprint } from "../../base/json.js";
import type { Span } from "../../extract/engine/schedule.js";
import type { Job } from "../../extract/model/job.js";
import type { Model } from "../../extract/model/model.js";
import { lengthOf } from "./align.js";

/** A span's vectors at one layer, [tokens, hidden]. It can be called once they have been read. */
export type Vectors = (layer: number) => Float32Array;

/** The unpatched residuals of some spans. A span that several requests share, as in a system prompt, is held once. */
export class Residuals {
  private readonly jobs = new Map<string, Job>();
  private readonly found = new Map<Job, Float32Array>();

  /** `layers` are those that the model taps. */
  constructor(private readonly layers: readonly number[]) {}

  /** How many tokens' vectors have been asked for. */
  get tokens(): number {
    return sum([...this.jobs.values()].map(({ spans }) => lengthOf(spans[0]!)));
  }

  want(id: string, all: Int32Array, span: Span): Vectors {
    if (lengthOf(span) === 0) return () => new Float32Array();
    const tokens = all.subarray(0, span.end);
    const key = fingerprint([tokens.join(), span.start]);
    const job = this.jobs.get(key) ?? {
      id,
      tokens,
      promptLength: span.end,
      spans: [{ ...span, eachToken: true }],
    };
    this.jobs.set(key, job);
    return (layer) => {
      const values = this.found.get(job)!;
      const [size, place] = [values.length / this.layers.length, this.layers.indexOf(layer)];
      return values.subarray(place * size, (place + 1) * size);
    };
  }

  async read(model: Model): Promise<void> {
    for await (const { sequence, means } of model.run([...this.jobs.values()], { task: "Reading the tiers" }))
      this.found.set(sequence, means[0]!);
  }
}
