// The list of methods, and the options by which a user chooses and sets one.
import { z } from "zod";
import { type Checked, flag } from "../../base/options.js";
import { option, UserError } from "../../base/user-error.js";
import { attention } from "./attention.js";
import { contrast } from "./contrast.js";
import { lda } from "./lda.js";
import { logistic } from "./logistic.js";
import { meanDifference } from "./mean-difference.js";
import type { Method } from "./method.js";

/** The first is the default. */
const METHODS = [meanDifference, logistic, lda, attention, contrast] as const;

const methods: readonly Method[] = METHODS;

/** The options of all the listed methods, as one shape. */
type OwnOptions<List> = List extends readonly [{ options: infer Own }, ...infer Rest]
  ? Own & OwnOptions<Rest>
  : unknown;

export const methodOptions = {
  method: flag(
    z.enum(methods.map(({ name }) => name)).default(METHODS[0].name),
    "<method>",
    `how to find the direction (default: ${METHODS[0].name})`,
  ),
  ...(Object.assign({}, ...methods.map(({ options }) => options)) as OwnOptions<typeof METHODS>),
};

export type MethodOptions = Checked<typeof methodOptions>;

export const methodNamed = (wanted: string): Method => methods.find(({ name }) => name === wanted)!;

/** An option that was given although the chosen method lacks it, with a method that has it. */
export function misplacedOption(given: MethodOptions): { name: string; method: string } | undefined {
  const own = methodNamed(given.method).options;
  return methods
    .flatMap((method) => Object.keys(method.options).map((name) => ({ name, method: method.name })))
    .find(({ name }) => !(name in own) && Reflect.get(given, name) !== undefined);
}

/** The method that the options choose. Another method's option is refused. */
export function chooseMethod(given: MethodOptions): Method {
  const misplaced = misplacedOption(given);
  if (!misplaced) return methodNamed(given.method);
  const { name, method } = misplaced;
  throw new UserError(
    `${option(name)} applies to ${method} probes. Add ${option("method", method)}, or leave it out.`,
  );
}
