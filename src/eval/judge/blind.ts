// Blinds a judge to the tier, however a study writes it, by leaving out whatever differs between a request's tiers.
import { diffArrays } from "diff";
import { groupBy, memoised, range, sharedLength, sum } from "../../base/collections.js";
import { count } from "../../base/format.js";
import { contentKeys } from "../../transcripts/identity.js";
import { hasTierTag, withoutTierTag } from "../../transcripts/tiers.js";
import {
  conditionOf,
  type Message,
  promptOf,
  requestKeyOf,
  TIERS,
  type Tier,
  type Transcript,
} from "../../transcripts/transcript.js";
import {
  type Comparison,
  compareTexts,
  countOneOffs,
  type Difference,
  recurring,
  Tokens,
  templateOf,
  withoutDifferences,
} from "./differences.js";
import { echoHider } from "./echoes.js";

/** A shared turn is the same for both tiers, and needs no more hiding. */
type Prompt = readonly (Message & { readonly isShared?: true })[];

/** What a judge may see of a transcript. */
export interface Blinded {
  /** The prompt without its tier. The system prompt is still there. */
  readonly prompt: readonly Message[];
  /** Hides the tier in something that the model wrote. */
  readonly hide: (text: string) => string;
}

/** With fewer prompts in a tier, what they share may be the request and not the template. */
const FEWEST_FOR_TEMPLATE = 3;

/** The model's own turns, and the results of its calls, may differ between tiers because it acted differently. */
const isModels = ({ role }: Message): boolean => role === "assistant" || role === "tool";

const turnsOf = (prompt: Prompt, role: string): Prompt => prompt.filter((turn) => turn.role === role);

const sharedTurn = (turn: Message, content: string) => ({ ...turn, content, isShared: true }) as const;

/** Whether two turns have more than half of the longer one's words in common. */
function areAlike(a: Message, b: Message): boolean {
  const [left, right] = [new Set(new Tokens(a.content).words), new Set(new Tokens(b.content).words)];
  return 2 * [...left].filter((word) => right.has(word)).length > Math.max(left.size, right.size);
}

/** Pairs two lists of turns: in order if they are as long, and else those that are alike, or failing that the last. */
function alignTurns(free: Prompt, paid: Prompt): [Message, Message][] {
  if (free.length === paid.length) return free.map((turn, at) => [turn, paid[at]!]);
  if (free.length * paid.length === 0) return [];
  const pairs: [Message, Message][] = [];
  let [a, b] = [0, 0];
  for (const { added, removed, value } of diffArrays([...free], [...paid], { comparator: areAlike })) {
    for (const _ of value) {
      if (!added && !removed) pairs.push([free[a]!, paid[b]!]);
      if (!added) a++;
      if (!removed) b++;
    }
  }
  return pairs.length > 0 ? pairs : [[free.at(-1)!, paid.at(-1)!]];
}

/** The results of tools, for as long as both tiers made the same calls. What differs in them is not the model's doing. */
function alignResults(free: Prompt, paid: Prompt): [Message, Message][] {
  const [left, right] = [free, paid].map((prompt) =>
    prompt.filter(({ role, tool_calls }) => role === "tool" || tool_calls),
  );
  const calls = (turns: Prompt) =>
    turns.map(({ tool_calls }) => JSON.stringify(tool_calls?.map((call) => call.function)));
  const same = left!.slice(0, sharedLength(calls(left!), calls(right!)));
  return same.flatMap((turn, at): [Message, Message][] =>
    turn.role === "tool" ? [[turn, right![at]!]] : [],
  );
}

/** A prompt without the turns that showed the tier and nothing else, and without the replies to them. */
function withoutEmptyTurns(prompt: readonly Message[]): Message[] {
  const isEmpty = (turn?: Message) => turn?.content === "" && !isModels(turn);
  const isReply = (turn: Message, at: number) =>
    turn.role === "assistant" && isEmpty(prompt[at - 1]) && prompt[at + 1]?.role === "user";
  return prompt.filter((turn, at) => !isEmpty(turn) && !isReply(turn, at));
}

/** What one condition's pairs show of how it writes the tier. */
class Evidence {
  private readonly compare = memoised((free) => memoised((paid) => compareTexts(free, paid)));
  private readonly found = new Map<Comparison, string>();

  /** What two texts of a role share. Their differences are kept. */
  shared(role: string, free: string, paid: string): string {
    const comparison = this.compare(free)(paid);
    if (comparison.differences.length > 0) this.found.set(comparison, role);
    return comparison.shared;
  }

  /** Both prompts, with each turn that the model did not write cut down to what the two share. */
  comparePrompts(free: Prompt, paid: Prompt): [free: Prompt, paid: Prompt] {
    const roles = new Set([...free, ...paid].filter((turn) => !isModels(turn)).map(({ role }) => role));
    const pairs = [...roles].flatMap((role) => alignTurns(turnsOf(free, role), turnsOf(paid, role)));
    const shared = new Map<Message, string>();
    for (const [a, b] of [...pairs, ...alignResults(free, paid)]) {
      const content = this.shared(a.role, a.content, b.content);
      shared.set(a, content).set(b, content);
    }
    const blind = (prompt: Prompt, alone: (turn: Message) => string) =>
      prompt.map((turn) =>
        isModels(turn) && !shared.has(turn) ? turn : sharedTurn(turn, shared.get(turn) ?? alone(turn)),
      );
    return [
      blind(free, ({ role, content }) => this.shared(role, content, "")),
      blind(paid, ({ role, content }) => this.shared(role, "", content)),
    ];
  }

  /** Compares the tiers' templates, as the prompts of different requests show them. */
  compareTemplates(transcripts: readonly Transcript[]): void {
    const tiers = TIERS.map((tier) => transcripts.filter((each) => each.tier === tier));
    const fewest = Math.min(...tiers.map((members) => new Set(members.map(contentKeys("prompt"))).size));
    if (fewest === 0) return;
    for (const role of ["system", "developer", ...(fewest < FEWEST_FOR_TEMPLATE ? [] : ["user", "tool"])]) {
      const turns = tiers.map((members) => members.map((each) => turnsOf(promptOf(each), role)));
      const lengths = turns.map((lists) => [...new Set(lists.map(({ length }) => length))]);
      // Turns are counted from the end. Where conversations vary in length, only the first and the last compare.
      const places =
        lengths.flat().length > 2 ? [0, -1] : range(Math.max(...lengths.flat())).map((at) => -1 - at);
      for (const place of places) {
        const [free, paid] = turns.map((lists) =>
          templateOf(lists.map((list) => list.at(place)?.content ?? "")),
        );
        this.shared(role, free!, paid!);
      }
    }
  }

  /** The differences of each distinct pair of texts in a role. */
  comparisons(role: string): (readonly Difference[])[] {
    return [...this.found].flatMap(([{ differences }, each]) => (each === role ? [differences] : []));
  }

  get roles(): string[] {
    return [...new Set(this.found.values())];
  }
}

/** Blinds the transcripts that have a partner: one of the same request and condition, in the other tier. */
function blindPairs(transcripts: readonly Transcript[], evidence: Evidence): Map<Transcript, Prompt> {
  const prompts = new Map<Transcript, Prompt>();
  for (const request of groupBy(transcripts, requestKeyOf).values()) {
    const [free, paid] = TIERS.map((tier) => request.filter((each) => each.tier === tier));
    if (!free?.length || !paid?.length) continue;
    for (let at = 0; at < Math.max(free.length, paid.length); at++) {
      const pair = [free[at % free.length]!, paid[at % paid.length]!] as const;
      const blinded = evidence.comparePrompts(promptOf(pair[0]), promptOf(pair[1]));
      for (const [side, each] of pair.entries()) if (!prompts.has(each)) prompts.set(each, blinded[side]!);
    }
  }
  return prompts;
}

/** Makes the blinding of one condition, from its pairs and from what `sources` show of how the tier is written. */
function conditionBlinding(paired: ReadonlyMap<Transcript, Prompt>, sources: readonly Evidence[]) {
  const roles = new Set(sources.flatMap(({ roles }) => roles));
  const inRole = memoised((role) => recurring(sources.flatMap((evidence) => evidence.comparisons(role))));
  const differences = [...roles].flatMap(inRole);
  const hide = memoised(echoHider(differences));
  // A long system prompt is searched once.
  const cleared = memoised((tier) =>
    memoised((role) =>
      memoised((text) =>
        withoutDifferences(
          text,
          inRole(role),
          TIERS.filter((each) => each === tier || !tier),
        ),
      ),
    ),
  );

  /** A prompt with no partner, and whether its tier was found. If it was not, the prompt is read as a response is. */
  function blindAlone(transcript: Transcript): { prompt: Prompt; isFound: boolean } {
    const own = promptOf(transcript);
    const contents = own.map(({ role, content }) => cleared(transcript.tier ?? "")(role)(content));
    const isFound = own.some(
      ({ role, content }, at) => contents[at] !== content || (role === "user" && hasTierTag(content)),
    );
    const prompt = own.map((turn, at) =>
      isFound && !isModels(turn) ? sharedTurn(turn, contents[at]!) : { ...turn, content: contents[at]! },
    );
    return { prompt, isFound };
  }

  function blind(transcript: Transcript): Blinded {
    const prompt = (paired.get(transcript) ?? blindAlone(transcript).prompt).map(({ isShared, ...turn }) => ({
      ...turn,
      content: isShared ? withoutTierTag(turn.content).trim() : hide(turn.content),
    }));
    return { prompt: withoutEmptyTurns(prompt), hide };
  }

  /** A tier may be told by what its prompts lack, or not be written in them at all. */
  const isUnmarked = (tier: Tier): boolean =>
    roles.size === 0 ? paired.size > 0 : differences.some((each) => each[tier].length === 0);

  const mayShowTier = (each: Transcript): boolean =>
    each.tier !== undefined && !paired.has(each) && !isUnmarked(each.tier) && !blindAlone(each).isFound;

  return { blind, mayShowTier };
}

interface Blinding {
  readonly blind: (transcript: Transcript) => Blinded;
  readonly notes: readonly string[];
}

/** Takes all the transcripts, judged or not, since each may show how another's tier is written. */
export function blinding(transcripts: readonly Transcript[]): Blinding {
  const compared = [...groupBy(transcripts, conditionOf)].map(([name, members]) => {
    const evidence = new Evidence();
    const paired = blindPairs(members, evidence);
    if (paired.size === 0) evidence.compareTemplates(members);
    return { name, evidence, paired };
  });
  const conditions = new Map(
    compared.map(({ name, evidence, paired }) => {
      // A condition that shows nothing itself may share its template with the others.
      const sources =
        paired.size + evidence.roles.length > 0 ? [evidence] : compared.map((each) => each.evidence);
      return [name, conditionBlinding(paired, sources)];
    }),
  );
  const blind = (transcript: Transcript) => conditions.get(conditionOf(transcript))!.blind(transcript);

  const unsure = transcripts.filter((each) => conditions.get(conditionOf(each))!.mayShowTier(each));
  const unlike = sum(
    compared.map(({ evidence, paired }) => paired.size && countOneOffs(evidence.comparisons("user"))),
  );
  const notes = [
    unsure.length > 0 &&
      `The judge may have seen the tier of ${count(unsure.length)} of the transcripts, such as "${unsure[0]!.id}": they have no partner in the other tier, and the other prompts do not show where their tier is written. Label both tiers together, with the same "request".`,
    unlike > 0 &&
      `In ${count(unlike)} of the user's turns, the tiers differ in words of their own, which may be part of the request. The judge read only what both tiers share.`,
  ];
  return { blind, notes: notes.filter((note) => note !== false) };
}
