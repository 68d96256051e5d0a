// Brings tool definitions and calls, as OpenAI, Anthropic, ShareGPT and Inspect write them, into OpenAI's format.

import { UserError } from "../../base/user-error.js";
import { type Message, systemPromptOf, type Tool, type ToolCall } from "../transcript.js";
import { nestedJson } from "./json.js";
import { isBlank, isId, isObject, type Remark, type Values } from "./row.js";

function asCall(call: unknown): ToolCall | undefined {
  const outer = isObject(call) ? call : {};
  const inner = isObject(outer.function) ? outer.function : outer;
  const name = inner.name ?? outer.function;
  if (typeof name !== "string" || name === "") return undefined;
  const given = inner.arguments ?? inner.input ?? inner.args ?? inner.parameters ?? {};
  const id = outer.call_id ?? outer.id;
  return {
    ...(isId(id) && { id: String(id) }),
    type: "function",
    function: { name, arguments: typeof given === "string" ? given : JSON.stringify(given) },
  };
}

/** A call or a list of calls, which may be JSON text. It is undefined if one of them names no tool. */
export function asCalls(value: unknown): ToolCall[] | undefined {
  const calls = isBlank(value) ? [] : [nestedJson(value)].flat().map(asCall);
  return calls.every((call) => call !== undefined) ? calls : undefined;
}

export function parseCalls(value: unknown, place: string): ToolCall[] {
  const calls = asCalls(value);
  if (calls) return calls;
  throw new UserError(`${place}: a tool call has no name. Give it as {"name": …, "arguments": {…}}.`);
}

function asTool(tool: unknown): Tool | undefined {
  if (!isObject(tool)) return undefined;
  if (isObject(tool.function)) {
    return typeof tool.function.name === "string" ? ({ ...tool, type: "function" } as Tool) : undefined;
  }
  const { type: _, cache_control: __, input_schema, ...definition } = tool;
  if (typeof definition.name !== "string" || definition.name === "") return undefined;
  const parameters = input_schema !== undefined && { parameters: input_schema };
  return { type: "function", function: { ...definition, ...parameters } as Tool["function"] };
}

/**
 * A row's `tools` as definitions. What is no definition, such as a count or a provider's built-in tool, is kept as
 * `original_tools`, and so are tools that the system prompt lists itself, which a template would list a second time.
 */
export function toolFields(value: unknown, messages: readonly Message[], remark: Remark): Values {
  const given = isBlank(value) ? [] : [nestedJson(value) ?? value].flat();
  const tools = given.flatMap((tool) => asTool(nestedJson(tool)) ?? []);
  const system = systemPromptOf(messages);
  if (
    given.length > 0 &&
    system.includes("<tools>") &&
    tools.every((tool) => system.includes(tool.function.name))
  )
    return { tools: undefined, original_tools: value };
  if (tools.length < given.length)
    remark(
      'have "tools" that are no function definitions. These are kept as "original_tools", and not shown to a model.',
    );
  return {
    tools: tools.length > 0 ? tools : undefined,
    ...(tools.length < given.length && { original_tools: value }),
  };
}
