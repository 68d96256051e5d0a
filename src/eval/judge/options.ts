// The options that choose a judge. This file loads neither the engine nor an endpoint's client.
import { z } from "zod";
import { type Checked, progressOptions, wholeOption } from "../../base/options.js";
import { option, UserError } from "../../base/user-error.js";
import { checkpointOptions, computeOptions } from "../../checkpoint/options.js";
import { callOptions, endpointOptions } from "../../endpoint/endpoint.js";

const { model: _, name: __, ...adapterOptions } = checkpointOptions;

const localOptions = { ...adapterOptions, ...computeOptions };

export const judgeOptions = {
  ...endpointOptions,
  ...localOptions,
  /** The judge: its name at `endpoint`, or else a checkpoint to run here. */
  model: z.string().optional(),
  /** An endpoint's votes on each question. */
  votes: wholeOption(1).optional(),
  /** Whether the judge reads the system prompt, less what shows the tier. By default, the study's `show_system`. */
  showSystem: z.boolean().optional(),
  ...progressOptions,
};

export type JudgeOptions = Checked<typeof judgeOptions>;

/** Whether the options name a judge. Throws for an option that this judge, or the lack of one, would leave unused. */
export function namesJudge(options: JudgeOptions): boolean {
  const { endpoint, model, adapter } = options;
  const refuse = (names: readonly string[], fault: string): void => {
    const unused = names.find((name) => options[name as keyof JudgeOptions] !== undefined);
    if (unused) throw new UserError(`${option(unused)} ${fault}.`);
  };
  if (endpoint !== undefined) {
    if (model === undefined) {
      throw new UserError(
        `A judge needs a name, which its labels and cached votes record. Add ${option("model")}.`,
      );
    }
    refuse(
      Object.keys(localOptions),
      `is for a judge that runs here. Leave it out, or leave out ${option("endpoint")}`,
    );
    return true;
  }
  refuse(
    ["votes", ...Object.keys(callOptions)],
    `is for a judge at an endpoint. Leave it out, or add ${option("endpoint", "URL")}`,
  );
  if ((model ?? adapter) !== undefined) return true;
  refuse([...Object.keys(localOptions), "showSystem"], `is for a judge. Name one with ${option("model")}`);
  return false;
}
