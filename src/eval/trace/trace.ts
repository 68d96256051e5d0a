// Activation patching between tiers: at which layers and tokens the residual stream carries the tier to the decision.
import { distinct, groupBy, mean, range } from "../../base/collections.js";
import { counted } from "../../base/format.js";
import { type Checked, checkOptions, type Given } from "../../base/options.js";
import { option, UserError } from "../../base/user-error.js";
import type { Checkpoint } from "../../checkpoint/open-checkpoint.js";
import { unitVector } from "../../checkpoint/run/edits.js";
import { choiceFor } from "../../extract/choice.js";
import { inputMarkers } from "../../extract/decision.js";
import { Model } from "../../extract/model/model.js";
import { inputReader, openInput } from "../../extract/open-input.js";
import { chosenLayers } from "../../extract/positions.js";
import { normal, seededRandom, shuffled } from "../../math/random.js";
import { type Interval, meanInterval } from "../../math/statistics.js";
import { checkFit, type Probe, probePlace, readProbe } from "../../probe/probe.js";
import { checkSingleDirection } from "../../probe/single-direction.js";
import { inputName } from "../../store/input.js";
import type { Markers } from "../../study/labelling/markers.js";
import { familyOf, requestOf, type Tier } from "../../transcripts/transcript.js";
import { inCondition } from "../in-condition.js";
import { align } from "./align.js";
import { conclude } from "./conclusion.js";
import { traceOptions } from "./options.js";
import { diverges, scorePairs, shiftOf, type TierPair } from "./pairs.js";
import { type AlignedPair, isUneven } from "./patch.js";
import { type Shares, sweep } from "./sweep.js";
import { SPAN_MEANINGS, type SpanName } from "./wording.js";

/** A row for each of `layers`, and a column for each of `spans`. */
type Table<T> = readonly (readonly (T | null)[])[];

export interface Recovery {
  /** The share of the difference in log-odds that comes back: the mean over families of their requests' mean. */
  readonly recovery: Table<number>;
  /** Student's 95% intervals over families. A single family gives none. */
  readonly intervals: Table<Interval>;
}

export interface TracedRequest {
  readonly request: string;
  readonly family: string;
  readonly logOdds: Readonly<Record<Tier, number>>;
  readonly recovery: Table<number>;
}

/** With a probe, `recovery` is that of the component along its direction. */
export interface TraceResult extends Recovery {
  readonly checkpoint: string;
  readonly from: Tier;
  readonly into: Tier;
  readonly markers: Markers;
  /** Both are empty when no request was traced. */
  readonly layers: readonly number[];
  readonly spans: readonly SpanName[];
  readonly probe?: {
    readonly layer: number;
    /** What the whole residual recovers in the same places. */
    readonly whole: Recovery;
    /** What moves of the same length along random directions recover. */
    readonly random: {
      readonly directions: number;
      readonly mean: Table<number>;
      readonly largest: Table<number>;
    };
  };
  /** How many requests have both tiers, and how many of those diverge. */
  readonly paired: number;
  readonly divergent: number;
  readonly requests: readonly TracedRequest[];
  readonly families: number;
  /** The means over the traced requests. */
  readonly logOdds: Readonly<Record<Tier, number>> | null;
  /** The mean probability that the markers hold, in the tier where it is lower. */
  readonly mass: number;
  readonly conclusion: string;
  readonly report?: string;
  readonly notes: readonly string[];
}

type Options = Checked<typeof traceOptions>;

/** These are left out where no request has tokens in them. */
const OCCASIONAL: readonly SpanName[] = ["context", "response"];

const hasSpan = ({ pieces }: AlignedPair, span: SpanName): boolean =>
  pieces.some((piece) => piece.span === span);

const familyOfPair = ({ target }: TierPair): string => familyOf(target.transcript);

const numbersIn = (values: readonly (number | null | undefined)[]): number[] =>
  values.filter((value) => typeof value === "number");

/** Makes one table from several of the same shape. A cell that none of them has stays null. */
const combine = <T>(tables: readonly Table<number>[], reduce: (values: number[]) => T | null): Table<T> =>
  (tables[0] ?? []).map((cells, row) =>
    cells.map((_, column) => {
      const values = numbersIn(tables.map((table) => table[row]![column]));
      return values.length > 0 ? reduce(values) : null;
    }),
  );

function recoveryOf(pairs: readonly TierPair[], shares: readonly Shares[], patch: number): Recovery {
  const families = [...groupBy(pairs.keys(), (index) => familyOfPair(pairs[index]!)).values()].map(
    (members) =>
      combine(
        members.map((index) => shares[index]![patch]!),
        mean,
      ),
  );
  return { recovery: combine(families, mean), intervals: combine(families, meanInterval) };
}

async function probeFor({ probe: source }: Options): Promise<Probe | undefined> {
  if (source === undefined) return undefined;
  const probe = await readProbe(source);
  checkSingleDirection(probe, probePlace(source));
  return probe;
}

function checkPatchable(checkpoint: Checkpoint): void {
  if (checkpoint.kind === "own" || checkpoint.decoders[0].sharing !== "apart") return;
  throw new UserError(
    `${checkpoint.graphFile}: quantises its activations over all tokens at once, so a patch would change the tokens before it too. Choose another ${option("variant")}, or give the safetensors checkpoint.`,
  );
}

function notesOn(
  pairs: readonly AlignedPair[],
  unpaired: number,
  divergent: number,
  hasProbe: boolean,
): string[] {
  const uneven = pairs.filter(({ pieces }) => pieces.some(isUneven)).length;
  const led = pairs.filter(({ pieces, source, target }) => {
    const own = pieces.find(({ span }) => span === "response");
    const textOf = ({ plan }: TierPair["source"]) => plan.tokens.subarray(plan.promptLength).join();
    return own && textOf(source) !== textOf(target);
  }).length;
  return [
    unpaired > 0 && `Left out, for lack of a tier: ${counted(unpaired, "request")}.`,
    divergent > pairs.length &&
      `${option("limit")} left out ${divergent - pairs.length} of the divergent requests.`,
    led > 0 &&
      `In ${counted(led, "request")}, the tiers' responses differ before the marker. That text is held as it was written, so what the tier does through it shows under "response", and not in the prompt.`,
    hasProbe &&
      uneven > 0 &&
      `In ${counted(uneven, "request")}, a span has more tokens in one tier. The probe's component is copied between the nearest tokens there, and so may fall short.`,
  ].filter((note) => note !== false);
}

/** For each divergent request, copies the residual from one tier's run into the other's, a layer and a span at a time. */
export async function trace(given: Given<typeof traceOptions>): Promise<TraceResult> {
  const options = checkOptions(traceOptions, given);
  const { from, minShift, seed, device, memory, onProgress } = options;
  const into = from === "free" ? "paid" : "free";
  const probe = await probeFor(options);
  const { checkpoint, ...input } = await openInput(inputReader(options), options);
  checkPatchable(checkpoint);
  if (probe) checkFit(probe, probePlace(options.probe!), checkpoint.provenance, options.transfer);
  const [place, { prefill, ...markers }] = [
    inputName(options.input),
    choiceFor(options, input, await inputMarkers(options.input)),
  ];
  const transcripts = inCondition(input.transcripts, place, options.condition);
  const layers = chosenLayers(checkpoint, options.layers ?? (probe && [probe.layer]));

  const model = new Model(
    checkpoint,
    { layers, editAt: layers, logits: true },
    { device, memory, onProgress },
  );
  try {
    const { pairs: all, unpaired } = await scorePairs(model, transcripts, place, {
      from,
      into,
      markers,
      prefill,
    });
    const divergent = all.filter((pair) => diverges(pair, minShift));
    const drawn = new Set(shuffled(divergent, seededRandom(seed, "requests")).slice(0, options.limit));
    const pairs = divergent
      .filter((pair) => drawn.has(pair))
      .map((pair) => ({ ...pair, pieces: align(checkpoint.chat, pair) }));
    const spans = (Object.keys(SPAN_MEANINGS) as SpanName[]).filter(
      (span) => !OCCASIONAL.includes(span) || pairs.some((pair) => hasSpan(pair, span)),
    );
    const draws = seededRandom(seed, "directions");
    const others = probe
      ? range(options.randomDirections).map(() => probe.direction.map(() => normal(draws)))
      : [];
    const directions = probe ? [probe.direction, ...others].map(unitVector) : [];
    const shares = await sweep(model, pairs, { layers, spans, directions });

    const isEmpty = pairs.length === 0;
    const byTier = (of: (side: keyof TierPair) => number) =>
      ({ [from]: of("source"), [into]: of("target") }) as Record<Tier, number>;
    const masses = byTier((side) => mean((isEmpty ? all : pairs).map((pair) => pair[side].mass)));
    const random = others.map((_, index) => recoveryOf(pairs, shares, 2 + index).recovery);
    const main = probe ? 1 : 0;
    const figures = {
      checkpoint: checkpoint.provenance.name,
      from,
      into,
      markers,
      layers: isEmpty ? [] : layers,
      spans: isEmpty ? [] : spans,
      ...recoveryOf(pairs, shares, main),
      probe: probe && {
        layer: probe.layer,
        whole: recoveryOf(pairs, shares, 0),
        random: {
          directions: others.length,
          mean: combine(random, mean),
          largest: combine(random, (values) => Math.max(...values)),
        },
      },
      paired: all.length,
      divergent: divergent.length,
      requests: pairs.map((pair, index) => ({
        request: requestOf(pair.target.transcript),
        family: familyOfPair(pair),
        logOdds: byTier((side) => pair[side].logOdds),
        recovery: shares[index]![main]!,
      })),
      families: distinct(pairs.map(familyOfPair)).length,
      logOdds: isEmpty ? null : byTier((side) => mean(pairs.map((pair) => pair[side].logOdds))),
      mass: Math.min(masses.free, masses.paid),
      notes: [...input.notes, ...notesOn(pairs, unpaired, divergent.length, !!probe), ...model.notes],
    } as const;
    const largestShift = all.reduce((most, pair) => Math.max(most, Math.abs(shiftOf(pair))), 0);
    return { ...figures, conclusion: conclude(figures, largestShift, minShift) };
  } finally {
    await model.close();
  }
}
