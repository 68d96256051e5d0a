// This import comes first: transformers.js loads ONNX Runtime, whose telemetry must be off by then.
import "../../onnx/session.js";
import { Template } from "@huggingface/jinja";
import { PreTrainedTokenizer } from "@huggingface/transformers";
import escapeRegExp from "escape-string-regexp";
import { z } from "zod";
import { memoised, sharedLength } from "../../base/collections.js";
import { cachedEncoder, keepsWordsApart, type Run } from "./word-cache.js";

export const tokenizerSchema = z.looseObject({
  added_tokens: z.array(
    z.looseObject({
      id: z.int(),
      content: z.string().min(1),
      special: z.boolean().optional(),
      lstrip: z.boolean().optional(),
      normalized: z.boolean().optional(),
    }),
  ),
  pre_tokenizer: z.custom<PreTokenizer>(),
  model: z.looseObject({ vocab: z.custom<Record<string, number>>((vocab) => vocab instanceof Object) }),
});

/** How many characters before a text are tokenised with it, to see whether a token spans the two. */
const CONTEXT = 256;

const anyOf = (texts: readonly string[]): string =>
  texts
    .toSorted((a, b) => b.length - a.length)
    .map(escapeRegExp)
    .join("|") || "(?!)";

/**
 * Makes the function that finds any of some texts. A regular expression would read a long prompt a character at a time,
 * so it is tried only where `indexOf` finds a first character.
 */
function finder(texts: readonly string[]): (text: string) => { index: number; found: string }[] {
  const [pattern, leads] = [new RegExp(anyOf(texts), "y"), new Set(texts.map((text) => text[0]!))];
  return (text) => {
    const starts: number[] = [];
    for (const lead of leads)
      for (let at = text.indexOf(lead); at >= 0; at = text.indexOf(lead, at + 1)) starts.push(at);
    let end = 0;
    return starts
      .sort((a, b) => a - b)
      .flatMap((index) => {
        pattern.lastIndex = index;
        if (index < end || !pattern.test(text)) return [];
        end = pattern.lastIndex;
        return [{ index, found: text.slice(index, end) }];
      });
  };
}

type PreTokenizer = { type: string; individual_digits?: boolean; pretokenizers?: PreTokenizer[] } | null;

/**
 * Python's `Digits` splits off every numeric character, such as ½ and ², where the JavaScript port takes only 0 to
 * 9.
 */
function withAllDigits(step: PreTokenizer): object | null {
  if (step?.type !== "Digits")
    return step && { ...step, pretokenizers: step.pretokenizers?.map(withAllDigits) };
  return {
    type: "Split",
    behavior: "Isolated",
    pattern: { Regex: step.individual_digits ? "\\p{N}" : "\\p{N}+" },
  };
}

/**
 * A tokenizer in which only a chat template can write control tokens. Inside, each goes by an alias that no message
 * can guess, so `<|im_end|>` in a message is spelled out like any other text.
 */
export class Tokenizer {
  /** One more than the largest id that has text. */
  readonly size: number;
  private readonly inner: PreTrainedTokenizer;
  private readonly secret = crypto.randomUUID();
  private readonly ids: ReadonlyMap<string, number>;
  private readonly aliases: ReadonlyMap<string, string>;
  private readonly aliasText: RegExp;
  private readonly controlsIn: ReturnType<typeof finder>;
  private readonly cutsIn: ReturnType<typeof finder>;
  private readonly encodeStretch: (text: string) => Run;
  private readonly compiled = memoised((template) => new Template(template));
  private readonly wholePieces = new Map<number, string>();

  constructor(
    json: z.infer<typeof tokenizerSchema>,
    private readonly specialTokens: object,
  ) {
    const { added_tokens: added, model } = json;
    const controls = added.filter(({ special }) => special);
    const aliasOf = (content: string) => `<${this.secret}${content}>`;
    this.ids = new Map(added.map(({ content, id }) => [content, id]));
    this.aliases = new Map(controls.map(({ content }) => [content, aliasOf(content)]));
    this.aliasText = new RegExp(`<${this.secret}(${anyOf([...this.aliases.keys()])})>`, "g");
    this.controlsIn = finder(controls.map(({ content }) => content));
    const cleanCuts = controls.filter(({ lstrip, normalized }) => !lstrip && !normalized);
    this.cutsIn = finder(cleanCuts.map(({ content }) => aliasOf(content)));

    // Without its entry in the vocabulary, no BPE merge can arrive at a control token.
    for (const { content } of controls) if (content !== model.unk_token) delete model.vocab[content];
    const aliased = added.map((token) => ({
      ...token,
      content: this.aliases.get(token.content) ?? token.content,
    }));
    this.inner = new PreTrainedTokenizer(
      { ...json, added_tokens: aliased, pre_tokenizer: withAllDigits(json.pre_tokenizer) },
      specialTokens,
    );
    const vocabulary = Object.keys(model.vocab);
    this.encodeStretch = cachedEncoder(
      (text) => this.inner.encode(text, { add_special_tokens: false }),
      model.type === "BPE" &&
        keepsWordsApart(
          vocabulary,
          aliased.map(({ content }) => content),
        ),
    );
    this.size =
      vocabulary.length + added.filter(({ content }) => !Object.hasOwn(model.vocab, content)).length;
  }

  /** The id of an added token. */
  idOf(content: string): number | undefined {
    return this.ids.get(content);
  }

  /** The first control token that a text spells. */
  controlIn(text: string): string | undefined {
    return this.controlsIn(text)[0]?.found;
  }

  /** Rendered text up to its last control token. */
  beforeLastControl(text: string): string {
    const start = text.lastIndexOf(`<${this.secret}`);
    return start < 0 ? text : text.slice(0, start);
  }

  /** Renders a conversation to the text that `encode` takes. */
  render(conversation: object, template: string, variables: object): string {
    const split = `(${this.secret})`;
    const broken = (text: string) => this.replaceControls(text, (found) => [...found].join(split));
    const safe = <T>(value: T): T => {
      if (typeof value === "string") return broken(value) as T;
      if (Array.isArray(value)) return value.map(safe) as T;
      if (typeof value !== "object" || value === null) return value;
      return Object.fromEntries(Object.entries(value).map(([key, inner]) => [broken(key), safe(inner)])) as T;
    };
    const rendered = this.compiled(template).render({
      ...this.specialTokens,
      documents: null,
      ...variables,
      ...safe(conversation),
    });
    return this.replaceControls(rendered, (found) => this.aliases.get(found)!).replaceAll(split, "");
  }

  /** Rendered or decoded text as people know it, without aliases. */
  readable(text: string): string {
    return text.replace(this.aliasText, "$1");
  }

  /**
   * Tokenises rendered text. No token spans a control token, so a system prompt between two of them is tokenised
   * only once.
   */
  encodeRuns(text: string): Run[] {
    return this.stretchesOf(text).map((stretch) => this.encodeStretch(stretch));
  }

  encode(text: string): number[] {
    return ([] as number[]).concat(
      ...this.encodeRuns(text).map((run) => (Array.isArray(run) ? run : [...run])),
    );
  }

  /** The tokens that `text` has where it follows `before`. Undefined if a token would span the two. */
  encodeAfter(before: string, text: string): number[] | undefined {
    const context = this.stretchesOf(before.slice(-CONTEXT)).at(-1)!;
    const [head, whole] = [this.encode(context), this.encode(context + text)];
    return sharedLength(head, whole) === head.length ? whole.slice(head.length) : undefined;
  }

  decode(tokens: ArrayLike<number>): string {
    if (tokens.length === 0) return "";
    const text = this.inner.decode(Array.from(tokens), { clean_up_tokenization_spaces: false });
    return text.includes(this.secret) ? this.readable(text) : text;
  }

  /** Each token's text. A character that takes several tokens goes to the last of them, and the others are empty. */
  pieces(tokens: Int32Array): string[] {
    // Decoders drop a leading space, so each piece is decoded after the one before it.
    let [context, start] = [0, 0];
    return Array.from(tokens, (token, index) => {
      // A token that follows a whole character, and is whole itself, has the same text wherever it stands.
      const isAlone = index > 0 && start === index;
      const known = isAlone ? this.wholePieces.get(token) : undefined;
      if (known !== undefined) {
        [context, start] = [start, index + 1];
        return known;
      }
      const text = this.decode(tokens.subarray(context, index + 1));
      const unfinished = text.endsWith("\uFFFD") && index + 1 < tokens.length && index - start < 12;
      if (unfinished) return "";
      const piece = text.slice(this.decode(tokens.subarray(context, start)).length);
      if (isAlone && !text.includes("\uFFFD")) this.wholePieces.set(token, piece);
      [context, start] = [start, index + 1];
      return piece;
    });
  }

  private replaceControls(text: string, replacement: (found: string) => string): string {
    let [result, copied] = ["", 0];
    for (const { index, found } of this.controlsIn(text)) {
      result += text.slice(copied, index) + replacement(found);
      copied = index + found.length;
    }
    return result + text.slice(copied);
  }

  /** Cuts text before each control token. */
  private stretchesOf(text: string): string[] {
    const starts = [0, ...this.cutsIn(text).map(({ index }) => index)];
    return starts.map((start, at) => text.slice(start, starts[at + 1]));
  }
}
