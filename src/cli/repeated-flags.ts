// What a flag does when it is given twice. Commander by itself keeps the last value, and drops the others in silence.
import type { Command, Option } from "commander";
import { UserError } from "../base/user-error.js";
import { printNote } from "./terminal.js";

/** A list of numbers, such as layers, is a setting. Any other list names things. */
const namesThings = (value: unknown): value is unknown[] =>
  Array.isArray(value) && !value.some((item) => typeof item === "number");

const namesInput = ({ flags, long = "" }: Option): boolean =>
  ["--probe", "--labels"].includes(long) || (flags.endsWith("<store>") && long !== "--out");

/** Lists of names add up, and a second input is refused. A setting is replaced, so that a script's can be overridden. */
export function keepRepeats(command: Command): Command {
  for (const flag of command.options) {
    const parse: (text: string, earlier?: unknown) => unknown = flag.parseArg ?? ((text) => text);
    const mergesItself = flag.parseArg ? !flag.argChoices && parse.length > 1 : flag.variadic;
    if (!(flag.required || flag.optional) || mergesItself) continue;
    let before: string | undefined;
    flag.argParser((text, earlier: unknown) => {
      const [value, replaced] = [parse(text), before];
      before = text;
      if (replaced === undefined) return value;
      if (namesThings(earlier) && namesThings(value)) return [...new Set([...earlier, ...value])];
      if (replaced === text) return value;
      if (namesInput(flag))
        throw new UserError(
          `${flag.long}: takes one input, and was given "${replaced}" and "${text}". Give it once.`,
        );
      printNote(`${flag.long} ${text} replaces the earlier ${flag.long} ${replaced}.`);
      return value;
    });
  }
  return command;
}
