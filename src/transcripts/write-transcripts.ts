import { writeWhole } from "../base/files.js";
import { jsonLines } from "../base/json.js";
import { writeCsv } from "./csv.js";
import { type Message, promptOf, responseOf, type Transcript } from "./transcript.js";

const isPlainText = (message: Message): boolean =>
  Object.keys(message).length === 2 && message.content.trim() !== "";

/** A single exchange gets columns that people can read; any other conversation is kept whole, as JSON. */
function conversationColumns(transcript: Transcript): Record<string, unknown> {
  const prompt = promptOf(transcript);
  const roles = prompt.map(({ role }) => role).join();
  const response = responseOf(transcript);
  return (roles === "user" || roles === "system,user") && transcript.messages.every(isPlainText)
    ? { prompt: prompt.at(-1)?.content, response, system: prompt.at(-2)?.content }
    : { response, messages: transcript.messages };
}

function csvRow(transcript: Transcript): Record<string, unknown> {
  const { messages: _, ...fields } = transcript;
  // An empty cell means that there is no label, which is not the same as an unclear one.
  return {
    ...fields,
    ...(transcript.label === null && { label: "null" }),
    ...conversationColumns(transcript),
  };
}

/** Writes JSONL, or CSV when the file's name ends in ".csv". */
export const writeTranscripts = (file: string, transcripts: readonly Transcript[]): Promise<void> =>
  /\.csv$/i.test(file) ? writeCsv(file, transcripts.map(csvRow)) : writeWhole(file, jsonLines(transcripts));
