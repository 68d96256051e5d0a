// Each checkpoint's reference in `probe run`: by default an adapter's base model, read on the same text.
import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { basename, join } from "node:path";
import { fileName, writeWhole } from "../base/files.js";
import { fingerprint } from "../base/json.js";
import { UserError } from "../base/user-error.js";
import { openNetwork } from "../checkpoint/open-network.js";
import type { Repository } from "../checkpoint/repository.js";
import { openChat, TEMPLATE_FILE } from "../checkpoint/text/open-chat.js";
import type { ExtractOptions } from "../extract/options.js";
import { methodNamed } from "../probe/methods/index.js";
import { readsLabels } from "../probe/methods/method.js";
import { readManifest } from "../store/manifest.js";
import { readInput } from "../study/read-input.js";
import type { Source } from "./list-checkpoints.js";
import { type Plan, type PlannedCheckpoint, storesFolder } from "./plan-run.js";
import { probedSettings } from "./sets.js";

export type Reference =
  /** A store that the user made. */
  | { readonly kind: "given"; readonly store: string }
  | {
      /**
       * `listed` is the store of another of the study's checkpoints. `prompts` reads the study's prompts, for every
       * checkpoint that needs it. `transcripts` reads one checkpoint's responses, and so waits for its whole store.
       */
      readonly kind: "listed" | "prompts" | "transcripts";
      readonly store: string;
      readonly extraction: ExtractOptions;
      /** The checkpoint whose shards compute it. */
      readonly owner: PlannedCheckpoint;
    };

const referencesFolder = ({ folder }: Plan): string => join(folder, "references");

/** A step that fails for a fault of the user's gives undefined. That fault is reported where the step is needed. */
const unlessRefused = <T>(step: Promise<T>): Promise<T | undefined> =>
  step.catch((error) => {
    if (!(error instanceof UserError)) throw error;
    return undefined;
  });

/** A file with an adapter's chat template, if that is not its base's, since the base must be shown the same text. */
async function adapterTemplate(
  plan: Plan,
  base: Repository,
  adapter: Repository,
): Promise<string | undefined> {
  if (![TEMPLATE_FILE, "tokenizer_config.json"].some((file) => adapter.files.includes(file)))
    return undefined;
  const { template } = await openChat(base, adapter);
  if (template === (await unlessRefused(openChat(base)))?.template) return undefined;
  const file = join(referencesFolder(plan), `${fingerprint(template)}.jinja`);
  if (!existsSync(file)) {
    // The folder of stores is what marks the output folder as ours.
    await mkdir(storesFolder(plan.folder), { recursive: true });
    await writeWhole(file, template);
  }
  return file;
}

/** The options that open a checkpoint, spelt in one way so that two can be compared without hashing their weights. */
async function sourceOf(plan: Plan, { extraction }: PlannedCheckpoint): Promise<Source> {
  const network = await openNetwork(extraction);
  const { repository } = network;
  const { model, variant, chatTemplate } = extraction;
  if (network.kind === "imported") return { model, adapter: undefined, variant, chatTemplate };
  const { adapter } = network;
  return {
    model: repository.location,
    adapter: adapter?.location,
    variant: undefined,
    chatTemplate: chatTemplate ?? (adapter && (await adapterTemplate(plan, repository, adapter))),
  };
}

/** Plans the references of a study's checkpoints. It opens each checkpoint at most once, and loads no weights. */
export class ReferencePlanner {
  private readonly sources = new Map<PlannedCheckpoint, Promise<Source>>();

  constructor(private readonly plan: Plan) {}

  /** Whether a checkpoint's reference can be planned only once its own store is complete. */
  get readsResponses(): boolean {
    return this.plan.train.position !== "prompt";
  }

  async referenceOf(checkpoint: PlannedCheckpoint): Promise<Reference | undefined> {
    const { reference: choice, checkpoints } = this.plan;
    if (choice === false) return undefined;
    if (typeof choice === "string") return { kind: "given", store: choice };
    const source = await this.referenceSource(checkpoint);
    if (!source) return undefined;
    if (this.readsResponses) {
      const { checkpoint: own, settings } = await readManifest(checkpoint.store);
      const { sampling } = settings as { sampling?: unknown };
      const read = this.reading(
        checkpoint,
        source,
        [checkpoint.name, own.fingerprint, sampling],
        checkpoint.store,
      );
      return { kind: "transcripts", owner: checkpoint, ...read };
    }

    const prompts = await this.promptsKey(checkpoint);
    const first = async (sourceFor: (other: PlannedCheckpoint) => Promise<Source | undefined>) => {
      for (const other of checkpoints) {
        const isSame = fingerprint((await unlessRefused(sourceFor(other))) ?? null) === fingerprint(source);
        if (isSame && (await this.promptsKey(other)) === prompts) return other;
      }
      return undefined;
    };
    const listed = await first((other) => this.sourceOf(other));
    if (listed) return { kind: "listed", owner: listed, store: listed.store, extraction: listed.extraction };
    const owner = (await first((other) => this.referenceSource(other))) ?? checkpoint;
    const { transcripts } = await readInput(this.plan.study, { modelName: prompts });
    return { kind: "prompts", owner, ...this.reading(owner, source, prompts, transcripts) };
  }

  private sourceOf(checkpoint: PlannedCheckpoint): Promise<Source> {
    if (!this.sources.has(checkpoint)) this.sources.set(checkpoint, sourceOf(this.plan, checkpoint));
    return this.sources.get(checkpoint)!;
  }

  /** The checkpoint that the study chose, for all but itself; or else an adapter's base, if that lies apart from it. */
  private async referenceSource(checkpoint: PlannedCheckpoint): Promise<Source | undefined> {
    const { reference: choice } = this.plan;
    if (typeof choice === "object" && choice !== checkpoint) return this.sourceOf(choice);
    const own = await this.sourceOf(checkpoint);
    return own.adapter === undefined || own.adapter === own.model
      ? undefined
      : { ...own, adapter: undefined };
  }

  /** The model's name, if the study's prompts depend on it. */
  private async promptsKey(checkpoint: PlannedCheckpoint): Promise<string | undefined> {
    if (!this.plan.variesByModel) return undefined;
    return checkpoint.extraction.model ?? (await this.sourceOf(checkpoint)).model;
  }

  /** An extraction of only what `train` reads. The store is named for all that would make it another run. */
  private reading(owner: PlannedCheckpoint, source: Source, text: unknown, input: ExtractOptions["input"]) {
    const { train, onProgress } = this.plan;
    const { device, memory, contrast = true } = owner.extraction;
    const settings = probedSettings(this.plan, owner);
    const name = fileName(basename(source.adapter ?? source.model!));
    const store = join(
      referencesFolder(this.plan),
      `${name}-${fingerprint([source, settings, text]).slice(0, 8)}`,
    );
    const extraction: ExtractOptions = {
      ...source,
      ...settings,
      device,
      memory,
      input,
      out: store,
      ask: false,
      prune: true,
      // A method that reads no labels is fitted on the reference's own pairs.
      contrast: !readsLabels(methodNamed(train.method)) && contrast,
      onProgress: (progress) =>
        onProgress?.({ ...progress, task: `${name}, as reference: ${progress.task}` }),
    };
    return { store, extraction };
  }
}
