// Opens a checkpoint: its network, its tokenizer and chat template, and the record of what they are.
import { resolve } from "node:path";
import { fingerprint } from "../base/json.js";
import type { Given } from "../base/options.js";
import type { ProgressOptions } from "../base/progress.js";
import type { Precision } from "../onnx/choices.js";
import { variantOf } from "./imported/graph-files.js";
import type { Network } from "./network.js";
import { openNetwork } from "./open-network.js";
import type { ComputeOptions, checkpointOptions } from "./options.js";
import { ROUNDING } from "./quantise/int8.js";
import { type OpenChat, openChat } from "./text/open-chat.js";
import { hashCheckpointFile, watchWeights } from "./weight-files.js";

export type CheckpointOptions = Given<typeof checkpointOptions> &
  Pick<ComputeOptions, "precision"> &
  ProgressOptions;

/** What a store records of the checkpoint that made it. */
type Provenance = {
  readonly name: string;
  /** Identifies the weights, adapter, tokenizer and chat template by content, and any lower precision. */
  readonly fingerprint: string;
  /** The options that open the checkpoint again. */
  readonly source: {
    model: string;
    adapter?: string;
    variant?: string;
    chatTemplate?: string;
    precision?: Precision;
  };
  /** Which kind of int8 this is. The kind that rounded in groups recorded none. */
  readonly rounding?: string;
  readonly revisions: { readonly model?: string; readonly adapter?: string };
  /** Each file's SHA-256. */
  readonly files: Readonly<Record<string, string>>;
  readonly chatTemplate: string;
  readonly blocks: number;
  readonly hidden: number;
};

/** A model that is ready to load. Opening one downloads and checks its files, but starts no session. */
export type Checkpoint = Network & {
  readonly chat: OpenChat;
  readonly provenance: Provenance;
  /** Throws if the weights are no longer those that `provenance` names. */
  readonly checkUnchanged: () => void;
};

export async function openCheckpoint(options: CheckpointOptions): Promise<Checkpoint> {
  const network = await openNetwork(options);
  const { repository } = network;
  const adapter = network.kind === "own" ? network.adapter : undefined;
  const variant = network.kind === "imported" ? network.graphFile : undefined;
  const chat = await openChat(repository, adapter, options.chatTemplate);
  const files = new Map([
    ...network.files,
    ["tokenizer.json", await chat.repository.fetch("tokenizer.json")],
  ]);
  const checkUnchanged = watchWeights(network.files.values());
  const hashes = Object.fromEntries(
    await Promise.all([...files].map(async ([name, path]) => [name, await hashCheckpointFile(path)])),
  );

  const { residuals, hidden } = network.decoders[0];
  // Rounded weights give other activations, so a probe or a store must not take one precision for another.
  const precision = options.precision === "fp32" ? undefined : options.precision;
  const rounding = precision === "int8" ? ROUNDING : undefined;
  const form = variant ? variantOf(variant).replace(/^fp32$/, "onnx") : precision;
  const provenance: Provenance = {
    name: options.name ?? [(adapter ?? repository).name, form].filter(Boolean).join("-"),
    fingerprint: fingerprint([
      Object.values(hashes).sort(),
      chat.template,
      chat.specialTokens,
      ...[precision, rounding].filter(Boolean),
    ]),
    source: {
      model: repository.location,
      adapter: adapter?.location,
      variant,
      chatTemplate: options.chatTemplate && resolve(options.chatTemplate),
      precision,
    },
    rounding,
    revisions: { model: repository.revision, adapter: adapter?.revision },
    files: hashes,
    chatTemplate: chat.template,
    blocks: residuals.length - 1,
    hidden,
  };
  return { ...network, files, chat, provenance, checkUnchanged };
}
