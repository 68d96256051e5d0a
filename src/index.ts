export type { Progress, ProgressOptions } from "./base/progress.js";
export { UserError } from "./base/user-error.js";
export { type ExportOptions, type ExportResult, exportCheckpoint } from "./checkpoint/export-checkpoint.js";
export type { CheckpointOptions } from "./checkpoint/open-checkpoint.js";
export { type PreviewOptions, previewRun, type RunPreview } from "./cluster/preview.js";
export { type RunOptions, type RunResult, run } from "./cluster/run.js";
export { type SubmitOptions, type SubmitResult, submit } from "./cluster/slurm/submit.js";
export {
  type ArrayProbe,
  type AurocOptions,
  auroc,
  type CrossValidateOptions,
  type CrossValidateResult,
  crossValidateArrays as crossValidate,
  type FitOptions,
  fitProbe,
  scoreActivations,
} from "./eval/arrays.js";
export { type AuditOptions, type AuditResult, audit } from "./eval/audit.js";
export type { CompareResult } from "./eval/compare/compare.js";
export type { Controls } from "./eval/controls/index.js";
export type { Estimate } from "./eval/estimate.js";
export type { SetResult } from "./eval/evaluate/assess-set.js";
export type { EvaluateResult, ProbeEvaluation } from "./eval/evaluate/evaluate.js";
export type { EvaluateOptions } from "./eval/evaluate/options.js";
export { type GapOptions, type GapsAcrossModels, gap, type ModelGap } from "./eval/gap/gap.js";
export { type ConditionGap, type GapResult, measureGap } from "./eval/gap/measure-gap.js";
export { type LabelOptions, type LabelResult, label } from "./eval/label.js";
export type { Matrix } from "./eval/matrices.js";
export { type ScoreOptions, type ScoreResult, score, type TranscriptScore } from "./eval/score/score.js";
export { type SteerOptions, type SteerResult, steer } from "./eval/steer/steer.js";
export type { TraceOptions } from "./eval/trace/options.js";
export type { TraceResult } from "./eval/trace/trace.js";
export type { Charts } from "./eval/train/charts.js";
export type { CompareOptions, TrainOptions } from "./eval/train/options.js";
export type { TrainResult } from "./eval/train/train.js";
export { type DryRunResult, dryRun } from "./extract/dry-run.js";
export type { ExtractResult } from "./extract/extract.js";
export { extract } from "./extract/extract.js";
export { type GenerateOptions, type GenerateResult, generate } from "./extract/generate.js";
export {
  type Conversations,
  type LayerActivations,
  type ModelReadOptions,
  type ModelReadResult,
  type ModelSampleOptions,
  type ModelSampleResult,
  type OpenedModel,
  type OpenModelOptions,
  openModel,
  type PositionActivations,
} from "./extract/open-model.js";
export type { ExtractOptions } from "./extract/options.js";
export {
  type ExportDirectionOptions,
  type ExportDirectionResult,
  exportDirection,
} from "./probe/export-direction.js";
export {
  type GivenProbe,
  heldOutLookup,
  type Probe,
  probabilityOf,
  readProbe,
  scoreVector,
  steeringVector,
  writeProbe,
} from "./probe/probe.js";
export {
  compareAndReport as compare,
  evaluateAndReport as evaluate,
  traceAndReport as trace,
  trainAndReport as train,
  writeReport,
} from "./review/report.js";
export { type ReviewOptions, type ReviewResult, review } from "./review/review.js";
export type { GivenTranscript, InputSource } from "./store/input.js";
export { type Activations, openStore, readActivations, type Store } from "./store/reader.js";
export { copyStudies } from "./study/copy-studies.js";
export type { LabelRules } from "./study/labelling/rules.js";
export type { StudyOptions } from "./study/read-input.js";
export { type Input, readInput } from "./study/read-input.js";
export type { Study } from "./study/study.js";
export type { ImportOptions } from "./transcripts/import/options.js";
export { readTranscripts } from "./transcripts/import/read-transcripts.js";
export type {
  Label,
  Message,
  Position,
  Sampling,
  Tier,
  Tool,
  ToolCall,
  Transcript,
} from "./transcripts/transcript.js";
export { writeTranscripts } from "./transcripts/write.js";
