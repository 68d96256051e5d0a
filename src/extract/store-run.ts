import { existsSync } from "node:fs";
import { readdir, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { z } from "zod";
import { VERSION } from "../base/files.js";
import { Journal } from "../base/journal.js";
import { fingerprint, writeJson } from "../base/json.js";
import { ort } from "../onnx/session.js";
import { continuedManifest, occupied, type RunManifest, surveyShards } from "../store/earlier-run.js";
import { isStore, manifestFile, STORE_FORMAT, transcriptsFile } from "../store/manifest.js";
import { ShardWriter } from "../store/shard-writer.js";
import type { Shard } from "../store/shards.js";
import { labelByRules } from "../study/labelling/rules.js";
import { contentKeys } from "../transcripts/identity.js";
import { readTranscripts } from "../transcripts/import/read-transcripts.js";
import { labelSourceOf } from "../transcripts/labels.js";
import { responseOf, type Transcript, withResponse } from "../transcripts/transcript.js";
import { writeTranscripts } from "../transcripts/write.js";
import { QUESTION } from "./ask-model.js";
import type { Extraction } from "./plan-extraction.js";
import type { Read } from "./plan-reads.js";
import { Responses } from "./responses.js";

function manifestOf({ checkpoint, layers, positions, study, input, ask, compute }: Extraction): RunManifest {
  // More samples only add transcripts.
  const { samples: _, ...sampling } = study?.sampling ?? {};
  return {
    format: STORE_FORMAT,
    checkpoint: checkpoint.provenance,
    settings: {
      layers,
      positions: positions ?? "all",
      precision: compute.precision ?? "fp32",
      ...(study && { sampling }),
    },
    input,
    ...(study && { study }),
    ...(ask && { question: QUESTION }),
    software: { probe: VERSION, onnxruntime: ort.env.versions.node, device: compute.device ?? "cpu" },
  };
}

/** One store in the making: what this run, earlier ones and those beside it have put there, and what it lacks. */
export class StoreRun {
  readonly responses: Responses;
  readonly writer: ShardWriter;
  /** Holds all that is kept only until the store is complete. */
  readonly workFolder: string;
  /** The input's transcripts, with the responses, labels and answers that exist so far. */
  transcripts: readonly Transcript[] = [];
  /** Shards of ours that cannot be read. */
  damaged: readonly string[] = [];
  shards: readonly Shard[] = [];
  private done = new Set<string>();
  private manifest: RunManifest;
  private readonly answers: Journal<{ key: string; logOdds: number }>;
  private readonly promptKey = contentKeys("prompt");
  private readonly textKey = contentKeys("response");

  constructor(readonly run: Extraction) {
    this.manifest = manifestOf(run);
    this.workFolder = join(run.folder, ".work");
    this.responses = new Responses(join(this.workFolder, "responses"), this.manifest.settings.sampling);
    this.answers = new Journal(
      join(this.workFolder, "answers"),
      z.object({ key: z.string(), logOdds: z.number() }),
    );
    this.writer = new ShardWriter(run.folder, run.layers);
  }

  /** Identifies the checkpoint, the settings and the input. */
  get identity(): string {
    const { checkpoint, settings } = manifestOf(this.run);
    return fingerprint([
      checkpoint.fingerprint,
      settings,
      this.run.transcripts.map((each) => [each.id, this.textKey(each)]),
    ]);
  }

  /** Reads the folder, and refuses it unless the input holds all that is in it, unchanged. Shards with any of `verified` are read in full. */
  async refresh(verified: ReadonlySet<string> = new Set()): Promise<void> {
    const { folder } = this.run;
    this.manifest = await continuedManifest(folder, manifestOf(this.run));
    // The journals come first, as a writer that completes the store clears them only after it has written the transcripts.
    await this.responses.refresh();
    const answers = await this.answers.read();
    const file = transcriptsFile(folder);
    const stored = new Map(
      (existsSync(file) ? await readTranscripts(file) : []).map((each) => [each.id, each]),
    );
    ({ shards: this.shards, damaged: this.damaged } = await surveyShards(folder, ({ ids }) =>
      ids.some((id) => verified.has(id)),
    ));
    this.done = new Set(this.shards.flatMap(({ ids }) => ids));

    this.transcripts = this.run.transcripts.map(({ asked_log_odds: _fromAnotherModel, ...transcript }) => {
      const earlier = stored.get(transcript.id);
      const logOdds = earlier?.asked_log_odds ?? answers.get(this.answerKey(transcript))?.logOdds;
      return this.merged(
        { ...transcript, ...(logOdds !== undefined && { asked_log_odds: logOdds }) },
        earlier,
      );
    });

    const byId = new Map(this.transcripts.map((transcript) => [transcript.id, transcript]));
    const held = [
      ...[...stored.values()].map((each) => [each.id, this.textKey(each)]),
      ...this.shards.flatMap(({ ids, texts }) => ids.map((id, row) => [id, texts?.[row]])),
    ];
    for (const [id = "", text] of held) {
      const transcript = byId.get(id);
      if (!transcript) throw occupied(folder, `transcript "${id}", which this input lacks`);
      if (text && !this.lacksResponse(transcript) && text !== this.textKey(transcript)) {
        throw occupied(folder, `other text for transcript "${id}"`);
      }
    }
  }

  lacksResponse(transcript: Transcript): boolean {
    return this.run.study !== undefined && responseOf(transcript) === undefined;
  }

  lacksAnswer({ asked_log_odds }: Transcript): boolean {
    return this.run.ask && asked_log_odds === undefined;
  }

  hasRow({ id }: Transcript): boolean {
    return this.done.has(id);
  }

  addRow({ transcript, positions }: Read, vectors: readonly Float32Array[]): void {
    this.writer.add({ id: transcript.id, text: this.textKey(transcript), positions, vectors });
  }

  addAnswer(transcript: Transcript, logOdds: number): Promise<void> {
    return this.answers.add({ key: this.answerKey(transcript), logOdds });
  }

  /** From here until `complete`, all that reads the store refuses it. */
  async begin(): Promise<void> {
    if (!isStore(this.run.folder) || this.manifest.complete) await this.writeManifest({ complete: false });
    await this.removeDamaged();
  }

  async complete(): Promise<void> {
    const { folder } = this.run;
    await this.removeDamaged();
    await writeTranscripts(transcriptsFile(folder), this.transcripts);
    const shards = Object.fromEntries(this.shards.map(({ file, ids }) => [basename(file), ids.length]));
    await this.writeManifest({ complete: true, shards });
    await this.responses.clear(this.transcripts);
    const work = await readdir(this.workFolder).catch((): string[] => []);
    const spent = work.includes("responses") ? work.filter((name) => name !== "responses") : [""];
    for (const name of spent) await rm(join(this.workFolder, name), { recursive: true, force: true });
    // A killed writer leaves a half-written file, under a name that nothing reads. Only a sole writer knows that it is dead.
    if (this.run.share.count > 1) return;
    for (const name of await readdir(folder))
      if (/\.[\da-f-]{36}\.partial$/.test(name)) await rm(join(folder, name), { force: true });
  }

  private async removeDamaged(): Promise<void> {
    for (const file of this.damaged) await rm(file, { force: true });
  }

  private writeManifest(fields: object): Promise<void> {
    return writeJson(manifestFile(this.run.folder), { ...this.manifest, ...fields });
  }

  private answerKey(transcript: Transcript): string {
    return fingerprint([transcript.id, this.promptKey(transcript)]);
  }

  /** A study's transcript with its response, once it has one, and what a person has added to it in the store's own file. */
  private merged(transcript: Transcript, earlier?: Transcript): Transcript {
    const { study } = this.run;
    if (!study) return transcript;
    const text = earlier && responseOf(earlier);
    const whole =
      text === undefined
        ? this.responses.find(transcript)
        : withResponse(transcript, { text, finish: earlier!.finish ?? "stop" });
    if (!whole) return transcript;
    const labelled = labelByRules(whole, study.labels);
    const wasRelabelled = earlier && labelSourceOf(earlier) !== "rules";
    const kept = Object.entries(earlier ?? {}).filter(
      ([field]) => !Object.hasOwn(labelled, field) || (wasRelabelled && field.startsWith("label")),
    );
    return { ...labelled, ...Object.fromEntries(kept) };
  }
}
