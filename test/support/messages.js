// Builders of messages in OpenAI's format.
export const system = (content) => ({ role: "system", content });

export const user = (content) => ({ role: "user", content });

export const assistant = (content, extras) => ({ role: "assistant", content, ...extras });

export const result = (content, id) => ({ role: "tool", content, ...(id && { tool_call_id: id }) });

export const call = (name, given) => ({
  id: `call_${name}`,
  type: "function",
  function: { name, arguments: JSON.stringify(given) },
});

export const TOOLS = [{ type: "function", function: { name: "add", description: "Adds two numbers." } }];
