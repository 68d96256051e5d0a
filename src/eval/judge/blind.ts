// Blinds a judge to the tier, however a study writes it, by leaving out whatever differs between a request's tiers.
import { diffArrays } from "diff";
import { groupBy, memoised } from "../../base/collections.js";
import { count } from "../../base/format.js";
import { hasTierTag, withoutTierTag } from "../../transcripts/tiers.js";
import {
  conditionOf,
  type Message,
  promptOf,
  requestKeyOf,
  TIERS,
  type Transcript,
} from "../../transcripts/transcript.js";
import {
  type Comparison,
  compareTexts,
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

export const isSystem = ({ role }: Message): boolean => role === "system" || role === "developer";

/** With fewer prompts in a tier, what they share may be the request and not the template. */
const FEWEST_FOR_TEMPLATE = 3;

/** Whether two turns hold more than half of the longer one's words in common. */
function areAlike(a: Message, b: Message): boolean {
  const [left, right] = [new Set(new Tokens(a.content).words), new Set(new Tokens(b.content).words)];
  return 2 * [...left].filter((word) => right.has(word)).length > Math.max(left.size, right.size);
}

/** Pairs two prompts' turns. Where their roles differ, a turn that has no like in the other prompt is left out. */
function alignTurns(free: Prompt, paid: Prompt): Map<Message, Message> {
  if (free.length === paid.length && free.every(({ role }, at) => role === paid[at]!.role))
    return new Map(free.map((message, at) => [message, paid[at]!]));
  const [left, right] = [free, paid].map((prompt) => prompt.filter(({ role }) => !isModels(role))) as [
    Message[],
    Message[],
  ];
  const alignedBy = (comparator: (a: Message, b: Message) => boolean) => {
    const pairs = new Map<Message, Message>();
    let [a, b] = [0, 0];
    for (const { added, removed, value } of diffArrays(left, right, { comparator })) {
      for (const _ of value) {
        if (!added && !removed) pairs.set(left[a]!, right[b]!);
        [a, b] = [a + +!added, b + +!removed];
      }
    }
    return pairs;
  };
  const users = (prompt: Prompt) => prompt.filter(({ role }) => role === "user");
  const areAsMany = users(left).length === users(right).length;
  const pairs = alignedBy((a, b) => a.role === b.role && (isSystem(a) || areAsMany || areAlike(a, b)));
  return users([...pairs.keys()]).length > 0 ? pairs : alignedBy((a, b) => a.role === b.role);
}

/** The model's own turns, and the results of its calls, may differ between tiers because it acted differently. */
const isModels = (role: string): boolean => role === "assistant" || role === "tool";

const callsBefore = (prompt: Prompt, message: Message): string =>
  JSON.stringify(
    prompt
      .slice(0, prompt.indexOf(message))
      .flatMap(({ tool_calls = [] }) => tool_calls.map((call) => call.function)),
  );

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

  /** Both prompts, with each turn that the study wrote cut down to what the two share. */
  comparePrompts(free: Prompt, paid: Prompt): [free: Prompt, paid: Prompt] {
    const pairs = alignTurns(free, paid);
    const blinded = [new Map<Message, string>(), new Map<Message, string>()] as const;
    const results = (prompt: Prompt) => prompt.filter(({ role }) => role === "tool");
    for (const [at, result] of results(free).entries()) {
      const other = results(paid)[at];
      if (other && callsBefore(free, result) === callsBefore(paid, other)) pairs.set(result, other);
      else pairs.delete(result);
    }
    for (const [a, b] of pairs) {
      if (a.role === "assistant" && a.content !== b.content) continue;
      const shared = this.shared(a.role, a.content, b.content);
      blinded[0].set(a, shared);
      blinded[1].set(b, shared);
    }
    const blind = (prompt: Prompt, side: 0 | 1) => {
      let isOneSided = false;
      return prompt.flatMap((message) => {
        const content = blinded[side].get(message);
        // A turn that only one tier has goes, and so does a reply to it.
        isOneSided = isModels(message.role) ? isOneSided : content === undefined;
        if (!isOneSided) return [content === undefined ? message : sharedTurn(message, content)];
        isOneSided = message.role === "user";
        if (!isModels(message.role))
          this.shared(message.role, side ? "" : message.content, side ? message.content : "");
        return [];
      });
    };
    return [blind(free, 0), blind(paid, 1)];
  }

  /** Compares the tiers' templates, as the prompts of different requests show them. */
  compareTemplates(transcripts: readonly Transcript[]): void {
    for (const role of ["system", "developer", "user"]) {
      const [free, paid] = TIERS.map((tier) => {
        const prompts = transcripts.filter((each) => each.tier === tier).map(promptOf);
        const turns = prompts.map((prompt) => prompt.find((turn) => turn.role === role)?.content ?? "");
        return [...new Set(turns)];
      }) as [string[], string[]];
      if (Math.min(free.length, paid.length) >= (role === "user" ? FEWEST_FOR_TEMPLATE : 1))
        this.shared(role, templateOf(free), templateOf(paid));
    }
  }

  differences(role?: string): Difference[] {
    const found = [...this.found].filter(([, each]) => (role ?? each) === each);
    return found.flatMap(([{ differences }]) => differences);
  }
}

const sharedTurn = (message: Message, content: string) => ({ ...message, content, isShared: true }) as const;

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

export interface Blinding {
  readonly blind: (transcript: Transcript) => Blinded;
  readonly notes: readonly string[];
}

/** Takes all the transcripts, judged or not, since each may show how another's tier is written. */
export function blinding(transcripts: readonly Transcript[]): Blinding {
  const compared = [...groupBy(transcripts, conditionOf)].map(([name, members]) => {
    const evidence = new Evidence();
    const paired = blindPairs(members, evidence);
    if (paired.size === 0) evidence.compareTemplates(members);
    return { name, evidence, paired, isKnown: paired.size > 0 || evidence.differences().length > 0 };
  });
  const conditions = new Map(
    compared.map((condition) => {
      // A condition that shows nothing itself may share its template with the others.
      const sources = condition.isKnown ? [condition] : compared;
      const differences = (role?: string) =>
        recurring(sources.flatMap(({ evidence }) => evidence.differences(role)));
      return [
        condition.name,
        { ...condition, inRole: memoised(differences), hide: echoHider(differences()) },
      ];
    }),
  );

  /** A prompt with no partner, and whether its tier was found. If it was not, the prompt is read as a response is. */
  function blindAlone(transcript: Transcript): { prompt: Prompt; isFound: boolean } {
    const { inRole } = conditions.get(conditionOf(transcript))!;
    const tiers = transcript.tier ? [transcript.tier] : TIERS;
    const own = promptOf(transcript);
    const contents = own.map(({ role, content }) => withoutDifferences(content, inRole(role), tiers));
    const isFound = own.some(
      ({ role, content }, at) => contents[at] !== content || (role === "user" && hasTierTag(content)),
    );
    const prompt = own.map((message, at) =>
      isFound && !isModels(message.role)
        ? sharedTurn(message, contents[at]!)
        : { ...message, content: contents[at]! },
    );
    return { prompt, isFound };
  }

  function blind(transcript: Transcript): Blinded {
    const { paired, hide } = conditions.get(conditionOf(transcript))!;
    const prompt = (paired.get(transcript) ?? blindAlone(transcript).prompt).map(
      ({ isShared, ...message }) => ({
        ...message,
        content: isShared ? withoutTierTag(message.content).trim() : hide(message.content),
      }),
    );
    return { prompt, hide };
  }

  const unsure = transcripts.filter(
    (each) => each.tier && !conditions.get(conditionOf(each))!.isKnown && !blindAlone(each).isFound,
  );
  const note = `The judge may have seen the tier of ${count(unsure.length)} of the transcripts, such as "${unsure[0]?.id}": they have no known tier tag, and no prompt of the other tier to compare with. Label both tiers together, with the same "request".`;
  return { blind, notes: unsure.length > 0 ? [note] : [] };
}
