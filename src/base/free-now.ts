// Frees large arrays without waiting for the garbage collector, which would mark the whole heap for every 64 MB of them.
import { MessageChannel, type MessagePort } from "node:worker_threads";

let sink: MessagePort | undefined;

/** Empties these arrays and every other view of their buffers. A buffer that is transferred to a closed port is freed at once. */
export function freeNow(...arrays: readonly ArrayBufferView[]): void {
  if (!sink) {
    sink = new MessageChannel().port1;
    sink.close();
  }
  sink.postMessage(null, [...new Set(arrays.map(({ buffer }) => buffer as ArrayBuffer))]);
}
