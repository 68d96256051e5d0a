// Makes the Jinja library, which is lenient as chat templates need, behave as Python's does with StrictUndefined.
import * as library from "@huggingface/jinja";

/** The parts of the library's syntax tree that are read here. */
interface SyntaxNode {
  readonly type: string;
  readonly value?: unknown;
  readonly operand?: SyntaxNode;
  readonly property?: SyntaxNode;
  readonly filter?: SyntaxNode & { readonly callee?: SyntaxNode };
}

interface Item {
  readonly type: string;
  readonly value: string;
}

interface Variables {
  set(name: string, value: unknown): void;
}

// The library's declarations of these use imports that Node's module resolution cannot follow.
const { Environment, Interpreter, parse, tokenize } = library as {
  Environment: new (parent?: Variables) => Variables;
  Interpreter: new () => { evaluate(node: SyntaxNode | undefined, variables: Variables): Item };
  parse: (tokens: Item[]) => SyntaxNode;
  tokenize: (source: string, options: Record<string, boolean>) => Item[];
};

/** The longest range that a template may make, as in Jinja's sandbox. */
const MAX_RANGE = 100_000;

function range(...bounds: number[]): number[] {
  const [start = 0, stop = 0, step = 1] = bounds.length === 1 ? [0, ...bounds] : bounds;
  const length = Math.ceil((stop - start) / step);
  if (length > MAX_RANGE) throw new Error("a range may hold 100,000 numbers at most");
  return Array.from({ length }, (_, index) => start + index * step);
}

const CONSTANTS = { true: true, false: false, none: null, True: true, False: false, None: null, range };

const asText = (operand?: SyntaxNode): SyntaxNode => ({
  type: "FilterExpression",
  operand,
  filter: { type: "Identifier", value: "string" },
});

/**
 * Jinja's StrictUndefined: only a test such as `is defined`, or the `default` filter, may meet an unknown name.
 * Truth values follow Python too: they print as "True", and `| lower` makes that "true".
 */
class StrictInterpreter extends Interpreter {
  readonly #mayBeUndefined = new Set<SyntaxNode | undefined>();

  override evaluate(node: SyntaxNode | undefined, variables: Variables): Item {
    const filter = (node?.filter?.callee ?? node?.filter)?.value;
    if (node?.type === "TestExpression" || filter === "default") this.#mayBeUndefined.add(node?.operand);
    const lowers = node?.type === "FilterExpression" && filter === "lower";
    const result = super.evaluate(lowers ? { ...node, operand: asText(node.operand) } : node, variables);

    const isLookup = node?.type === "Identifier" || node?.type === "MemberExpression";
    if (isLookup && result.type === "UndefinedValue" && !this.#mayBeUndefined.has(node)) {
      throw new ReferenceError(String((node.property ?? node).value));
    }
    if (result.type === "BooleanValue") result.toString = () => (result.value ? "True" : "False");
    return result;
  }
}

/** The library has no `{% raw %}`, so each such block becomes a string with its braces escaped. */
export const expandRaw = (source: string): string =>
  source.replace(/\{%\s*raw\s*%\}([\s\S]*?)\{%\s*endraw\s*%\}/g, (_, text: string) => {
    const literal = JSON.stringify(text).replaceAll("{", "\\x7b");
    return `{% if true %}{{ ${literal} }}{% endif %}`;
  });

export interface Jinja {
  /** Every name that the template mentions. */
  readonly names: readonly string[];
  /** Throws a ReferenceError, whose message is the name, when the template needs one that is not in scope. */
  readonly run: (scope: Readonly<Record<string, unknown>>) => string;
}

export function parseJinja(source: string): Jinja {
  const tokens = tokenize(source, { trim_blocks: true, lstrip_blocks: true });
  const program = parse(tokens);
  const names = [...new Set(tokens.filter(({ type }) => type === "Identifier").map(({ value }) => value))];
  return {
    names,
    run(scope) {
      const constants = new Environment();
      for (const [name, value] of Object.entries(CONSTANTS)) constants.set(name, value);
      const variables = new Environment(constants);
      for (const name of names) if (Object.hasOwn(scope, name)) variables.set(name, scope[name]);
      return new StrictInterpreter().evaluate(program, variables).value;
    },
  };
}
