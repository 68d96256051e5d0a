// Activation patching: the target's run with the source's residual at one layer and span, whole or along a direction.
import { range } from "../../base/collections.js";
import { type Edit, replacement } from "../../checkpoint/run/edits.js";
import { type OddsPlan, withEdits } from "../../extract/odds.js";
import { dot, joined, rowsOf, withRows } from "../../math/linear-algebra.js";
import { lengthOf, type Piece } from "./align.js";
import type { TierPair } from "./pairs.js";
import type { Residuals } from "./residuals.js";
import type { SpanName } from "./wording.js";

/** Makes the patched run at a layer, once the residuals have been read. */
export type Patch = (layer: number) => OddsPlan;

export interface AlignedPair extends TierPair {
  readonly pieces: readonly Piece[];
}

export const isUneven = ({ source, target }: Piece): boolean => lengthOf(source) !== lengthOf(target);

const vectorsOf = (residuals: Residuals, pair: TierPair, side: keyof TierPair, piece: Piece) =>
  residuals.want(pair[side].plan.id, pair[side].plan.tokens, piece[side]);

/**
 * Where a span has another number of tokens in the source, the patched run has the source's tokens there. At the layer,
 * those hold the source's residuals and every later token the target's, and the blocks above go on from that. For
 * spans of equal length this would be the same as overwriting them.
 */
function splice(residuals: Residuals, pair: AlignedPair, span: SpanName): Patch {
  const { plan } = pair.target;
  const isPromptAgain = (piece: Piece) =>
    piece.span === "decision" && plan.tokens.length === plan.promptLength;
  const pieces = pair.pieces.slice(pair.pieces.findIndex((piece) => piece.span === span));
  const tokens = [...plan.tokens.subarray(0, pieces[0]!.target.start)];
  const parts = pieces
    .filter((piece) => !isPromptAgain(piece))
    .map((piece) => {
      const [side, start] = [piece.span === span ? "source" : "target", tokens.length] as const;
      for (const token of pair[side].plan.tokens.subarray(piece[side].start, piece[side].end))
        tokens.push(token);
      return { start, end: tokens.length, vectors: vectorsOf(residuals, pair, side, piece) };
    });
  const branches = plan.branches.map((branch) => {
    const own = { start: Math.min(plan.tokens.length, branch.tokens.length), end: branch.tokens.length };
    const end = tokens.length + branch.tokens.length - plan.tokens.length;
    return {
      branch: {
        ...branch,
        tokens: Int32Array.from([...tokens, ...branch.tokens.subarray(own.start)].slice(0, end)),
      },
      marker: { start: tokens.length, end, vectors: residuals.want(plan.id, branch.tokens, own) },
    };
  });
  return (layer) => {
    const editsOf = ({ start, end, vectors }: (typeof parts)[number]) =>
      start < end ? [replacement({ layer, start, end }, vectors(layer))] : [];
    const shared = parts.flatMap(editsOf);
    return {
      ...plan,
      branches: branches.map(({ branch, marker }) => ({ ...branch, edits: [...shared, ...editsOf(marker)] })),
    };
  };
}

/** Copies the whole residual. Undefined where the target's decision is its last prompt token, and a response is to go between. */
export function wholePatch(residuals: Residuals, pair: AlignedPair, span: SpanName): Patch | undefined {
  const { plan } = pair.target;
  const pieces = pair.pieces.filter((piece) => piece.span === span);
  if (span === "response" && pieces.length > 0 && plan.tokens.length === plan.promptLength) return undefined;
  if (pieces.some(isUneven)) return splice(residuals, pair, span);
  const parts = pieces.map((piece) => ({ ...piece, vectors: vectorsOf(residuals, pair, "source", piece) }));
  return (layer) =>
    withEdits(
      plan,
      parts.map(({ target, vectors }) => replacement({ layer, ...target }, vectors(layer))),
    );
}

/**
 * Copies the component along `probe`, and then, as controls, moves each token just as far towards the source along each
 * of `others`. All are unit vectors. In a span of uneven length, a token takes the source's at the same share of the way.
 */
export function componentPatches(
  residuals: Residuals,
  pair: AlignedPair,
  span: SpanName,
  probe: Float32Array,
  others: readonly Float32Array[],
): Patch[] {
  const parts = pair.pieces
    .filter((piece) => piece.span === span && lengthOf(piece.source) * lengthOf(piece.target) > 0)
    .map((piece) => ({
      piece,
      source: vectorsOf(residuals, pair, "source", piece),
      target: vectorsOf(residuals, pair, "target", piece),
    }));
  return [probe, ...others].map((direction) => (layer) => {
    const edits = parts.map(({ piece, source, target }): Edit => {
      const [from, into] = [
        rowsOf(withRows(source(layer), lengthOf(piece.source))),
        rowsOf(withRows(target(layer), lengthOf(piece.target))),
      ];
      const moves = range(into.length).map((token) => {
        const counterpart = from[Math.ceil(((token + 1) * from.length) / into.length) - 1]!;
        const along = (unit: Float32Array) => dot(counterpart, unit) - dot(into[token]!, unit);
        const length = Math.abs(along(probe)) * Math.sign(along(direction));
        return direction.map((value) => length * value);
      });
      return { layer, ...piece.target, addEach: joined(moves) };
    });
    return withEdits(pair.target.plan, edits);
  });
}
