// Reads YAML within limits, so that a small file cannot expand to fill the memory.
import {
  type Document,
  type DocumentOptions,
  isAlias,
  isMap,
  isScalar,
  Lexer,
  LineCounter,
  type Node,
  Parser,
  parseDocument,
  type SchemaOptions,
  visit,
} from "yaml";
import { readText } from "../base/files.js";
import { messageOf, UserError } from "../base/user-error.js";
import { isTooDeep, MAX_DEPTH, tooDeep } from "../transcripts/import/row.js";

/** The limit on size counts each alias as the text that it stands for. */
const MAX_CHARACTERS = 10_000_000;

/** Aliases are limited because the library searches the earlier ones to resolve each, in quadratic time. */
const MAX_ALIASES = 10_000;

interface Yaml {
  readonly document: Document;
  /** The file and line of an offset in the text. */
  readonly placeAt: (offset: number) => string;
  /** The document as plain data, with any edits made to it. */
  readonly toValue: () => unknown;
}

const invalid = (place: string, error: unknown) =>
  new UserError(
    `${place}: not valid YAML (${messageOf(error)}). Check the indentation, and put quotation marks around text that starts with { or holds ": ".`,
  );

/** Refuses deep nesting at the first level too many, where a full parse would first go through them all. */
function checkNesting(text: string, file: string): void {
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(text)) {
    Array.from(parser.next(lexeme));
    // Besides the open lists and mappings, the stack holds the document and a scalar.
    if (parser.stack.length > MAX_DEPTH + 2) throw tooDeep(file);
  }
}

/**
 * Refuses repeated keys, and aliases that expand without bound ("billion laughs"). The library's own checks
 * miss aliases of empty lists, and take quadratic time on many keys.
 */
function checkAliasesAndKeys(document: Document, length: number, placeAt: Yaml["placeAt"]): void {
  const anchors = new Map<string, Node>();
  const sizes = new Map<unknown, number>([[document, length]]);
  const fault = (node: Node, text: string) => new UserError(`${placeAt(node.range![0])}: ${text}`);
  let aliases = 0;
  visit(document, {
    Node(_, node, above) {
      if (node.anchor) {
        anchors.set(node.anchor, node);
        sizes.set(node, node.range![1] - node.range![0]);
      }
      const keys = new Set<unknown>();
      for (const { key } of isMap(node) ? node.items : []) {
        if (!isScalar(key)) continue;
        if (keys.has(key.value)) throw fault(key, `the key "${key.source}" is given twice. Remove one.`);
        keys.add(key.value);
      }
      const target = isAlias(node) && anchors.get(node.source);
      if (!target) return;
      if (above.includes(target)) throw fault(node, "this alias stands inside its own anchor. Move it out.");
      for (const outer of above.filter((each) => sizes.has(each)))
        sizes.set(outer, sizes.get(outer)! + sizes.get(target)!);
      if (++aliases > MAX_ALIASES || sizes.get(document)! > MAX_CHARACTERS) {
        throw fault(node, "over 10,000 aliases, or over 10 MB with them written out. Use fewer.");
      }
    },
  });
}

/** Reads a YAML file within the limits on size, nesting and aliases. */
export async function readYaml(file: string, options: DocumentOptions & SchemaOptions = {}): Promise<Yaml> {
  const text = await readText(file);
  if (text.length > MAX_CHARACTERS) {
    throw new UserError(`${file}: over 10 MB of YAML. Move its long lists to a CSV or JSONL file.`);
  }
  checkNesting(text, file);
  const lineCounter = new LineCounter();
  const fixed = { lineCounter, merge: true, prettyErrors: false, stringKeys: true, uniqueKeys: false };
  const document = parseDocument(text, { ...options, ...fixed });
  const placeAt = (offset: number) => `${file}, line ${lineCounter.linePos(offset).line}`;
  const [fault] = [...document.errors, ...document.warnings];
  if (fault) throw invalid(placeAt(fault.pos[0]), fault);
  checkAliasesAndKeys(document, text.length, placeAt);

  function toValue(): unknown {
    let value: unknown;
    try {
      // The copy turns values such as dates into what a stored transcript would hold.
      value = JSON.parse(JSON.stringify(document.toJS({ maxAliasCount: -1 })));
    } catch (error) {
      throw invalid(file, error);
    }
    if (isTooDeep(value)) throw tooDeep(file);
    return value;
  }
  return { document, placeAt, toValue };
}
