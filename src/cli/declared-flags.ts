// Makes a command's flags from the library's declarations of its options.
import { type Command, InvalidArgumentError, Option } from "commander";
import { z } from "zod";
import { flags, fromText, innerSchema, type Shape } from "../base/options.js";
import { flagOf } from "../base/user-error.js";

const parserFor = (schema: z.ZodType) => (text: string) => {
  const { data, error } = schema.safeParse(fromText(schema, text));
  if (error) throw new InvalidArgumentError(`${error.issues[0]!.message}.`);
  return data;
};

export function addFlags(command: Command, shape: Shape): void {
  for (const [name, schema] of Object.entries(shape)) {
    const declared = flags.get(schema);
    if (!declared) continue;
    const [flag, inner] = [
      new Option(`${flagOf(name)} ${declared.value}`.trim(), declared.help),
      innerSchema(schema),
    ];
    if (inner instanceof z.ZodBoolean) command.addOption(flag);
    else
      command.addOption(
        inner instanceof z.ZodEnum
          ? flag.choices(inner.options.map(String))
          : flag.argParser(parserFor(schema)),
      );
  }
}
