// Several stores of one checkpoint as one, so that a probe can be trained on them all. Nothing is written.
import { basename, resolve } from "node:path";
import { groupBy } from "../../base/collections.js";
import { UserError } from "../../base/user-error.js";
import { LEFT_OUT } from "../../probe/labels.js";
import { isOwnCheckpoint } from "../../probe/probe.js";
import { READING } from "../../store/manifest.js";
import { checkReading } from "../../store/misread.js";
import { layersAt, type Store } from "../../store/reader.js";
import { contentKeys, requestId } from "../../transcripts/identity.js";
import { responseOf, type Transcript } from "../../transcripts/transcript.js";
import { familiesOf, stockKeys } from "../grouping.js";
import { likeness, textKeys } from "../score/training-record.js";
import { checkWidth, STRATUM, widthAt } from "../store-dataset.js";
import { labelOfRole, rolesFor } from "../targets.js";

/** Texts under one name that share less of their words than this are different requests. */
const RELATED = 0.5;

/** Each store's own name, or its whole path where two have the same. */
export function storeNames(stores: readonly Store[]): string[] {
  const names = stores.map(({ folder }) => basename(resolve(folder)));
  return new Set(names).size === names.length ? names : stores.map(({ folder }) => folder);
}

function checkMergeable([first, ...others]: readonly Store[], position: string): void {
  checkReading(first!, position);
  const seen = new Set([resolve(first!.folder)]);
  for (const store of others) {
    if (seen.has(resolve(store.folder)))
      throw new UserError(`${store.folder}: is named twice. Name it once.`);
    seen.add(resolve(store.folder));
    checkReading(store, position);
    checkWidth(store, position, widthAt(first!, position));
    if (!isOwnCheckpoint(first!.manifest, store.manifest.checkpoint)) {
      throw new UserError(
        `${store.folder}: is from another checkpoint ("${store.manifest.checkpoint.name}") than ${first!.folder} ("${first!.manifest.checkpoint.name}"), and a probe reads one. To compare them, use "probe compare".`,
      );
    }
  }
}

/**
 * Makes the function that names a later store's requests and families in terms of the earlier ones. A prompt that they
 * have keeps their family, as does a response under a stock prompt. A request that shares only its name with one of theirs is another request.
 */
function aligner(earlier: readonly Transcript[], own: readonly Transcript[], name: string, position: string) {
  const promptKey = contentKeys("prompt");
  const [earlierFamilies, ownFamilies] = [familiesOf(earlier, position), familiesOf(own, position)];
  const stock = new Set([
    ...stockKeys(earlier.map(promptKey), earlierFamilies),
    ...stockKeys(own.map(promptKey), ownFamilies),
  ]);
  const keyOf = (transcript: Transcript) => {
    const key = promptKey(transcript);
    return stock.has(key) ? requestId(responseOf(transcript) ?? "") : key;
  };
  const byText = new Map(earlier.map((transcript, row) => [keyOf(transcript), earlierFamilies[row]!]));
  const byRequest = new Map(earlier.map((transcript) => [transcript.request, transcript]));
  const families = new Map(
    own.flatMap((transcript, row) => {
      const known = byText.get(keyOf(transcript));
      return known === undefined ? [] : [[ownFamilies[row]!, known] as const];
    }),
  );
  const homonyms = new Set(
    [...groupBy(own, ({ request }) => request)].flatMap(([request, [first]]) => {
      const other = request === undefined ? undefined : byRequest.get(request);
      return other && likeness(textKeys(other).sketch, textKeys(first!).sketch) < RELATED ? [request] : [];
    }),
  );
  return (transcript: Transcript, row: number): Partial<Transcript> => ({
    family: families.get(ownFamilies[row]!) ?? ownFamilies[row]!,
    request: homonyms.has(transcript.request) ? `${name}/${transcript.request}` : transcript.request,
  });
}

/**
 * The merged store has the first one's folder and manifest, and the layers that all have. Where every store holds both
 * classes, each is a cell of its own, so that a probe gains nothing from telling the stores apart.
 */
export function mergeStores(stores: readonly Store[], task: { target: string; position: string }): Store {
  if (stores.length === 1) return stores[0]!;
  checkMergeable(stores, task.position);
  const hasBothClasses = ({ transcripts, folder }: Store) =>
    new Set(
      rolesFor(transcripts, task, folder)
        .map(labelOfRole)
        .filter((label) => label !== LEFT_OUT),
    ).size === 2;
  const isStratified = stores.map(hasBothClasses).every(Boolean);
  const names = storeNames(stores);
  // An id changes only where an earlier store has it, so that a probe knows its transcripts again by their own ids.
  let transcripts: Transcript[] = [];
  const shards: Store["shards"][number][] = [];
  for (const [index, store] of stores.entries()) {
    const name = names[index]!;
    const taken = new Set(transcripts.map(({ id }) => id));
    const idOf = (id: string) => (taken.has(id) ? `${name}/${id}` : id);
    const align = aligner(transcripts, store.transcripts, name, task.position);
    const own = store.transcripts.map((transcript, row) => ({
      store: name,
      ...transcript,
      ...align(transcript, row),
      id: idOf(transcript.id),
      ...(store.manifest.question !== stores[0]!.manifest.question && { asked_log_odds: undefined }),
      [STRATUM]: isStratified ? index : 0,
    }));
    transcripts = [...transcripts, ...own];
    for (const shard of store.shards) shards.push({ ...shard, ids: shard.ids.map(idOf) });
  }

  const sharedAt = (position: string) =>
    layersAt(stores[0]!, position).filter((layer) =>
      stores.every(({ layers }) => layers.get(position)?.includes(layer)),
    );
  const layers = [...stores[0]!.layers.keys()].map((position) => [position, sharedAt(position)] as const);
  if (sharedAt(task.position).length === 0) {
    throw new UserError(
      `${stores.map(({ folder }) => folder).join(", ")}: have no layer in common at "${task.position}". Extract the same layers for each.`,
    );
  }
  return {
    ...stores[0]!,
    manifest: { ...stores[0]!.manifest, reading: READING },
    transcripts,
    shards,
    layers: new Map(layers.filter(([, held]) => held.length > 0)),
  };
}
