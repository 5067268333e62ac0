import { isAlias, isMap, isNode, isScalar, isSeq, type Node, parseDocument, visit, type YAMLError } from "yaml";
import { messageOf } from "../../actors/basics/errors.js";
import type { Document, Path } from "./document.js";
import type { Source } from "./source.js";
import { findYamlExcess } from "./yaml-limits.js";

const QUOTE_IT = 'If this is a command that holds ": ", put it in quotes.';
const ADVICE: Partial<Record<YAMLError["code"], string>> = {
  BLOCK_AS_IMPLICIT_KEY: `Check the indentation. ${QUOTE_IT}`,
  TAG_RESOLVE_FAILED: "Put text that begins with ! in quotes.",
};

const startOf = (node: unknown): number | undefined => (isNode(node) ? node.range?.[0] : undefined);

export function parseYaml(source: Source): Document {
  source.refuseExcess(findYamlExcess(source.text));
  // The library's own check of keys takes quadratic time, and a batch may have 100,000.
  const document = parseDocument(source.text, { merge: true, uniqueKeys: false, prettyErrors: false });
  if (source.text.includes("\u00a0")) {
    visit(document, {
      Scalar(_key, { type, range }) {
        if (range && !type?.startsWith("QUOTE")) source.noteNoBreakSpace(range[0], range[1] - range[0]);
      },
    });
    source.throwMistakes();
  }
  // Later errors mostly follow from the first.
  const [error] = [...document.errors, ...document.warnings];
  if (error) {
    const problem =
      error.code === "MULTIPLE_DOCS" ? "A second document begins here; keep only one" : error.message.split(": ")[0];
    source.note(error.pos[0], `${problem}. ${ADVICE[error.code] ?? ""}`.trim());
  }
  source.throwMistakes();

  const anchors = new Map<string, Node>();
  const entriesOf = new Map<unknown, Map<string, { key: unknown; value: unknown }>>();
  visit(document, (_key, node) => {
    if (isAlias(node) && !anchors.has(node.source))
      source.note(startOf(node) ?? 0, "No anchor above has this name. Put text that begins with * in quotes.");
    if (isNode(node) && !isAlias(node) && node.anchor) anchors.set(node.anchor, node);
    if (isScalar(node) && node.tag === "!") source.note(startOf(node) ?? 0, ADVICE.TAG_RESOLVE_FAILED as string);
    if (!isMap(node)) return;
    const entries = new Map();
    entriesOf.set(node, entries);
    for (const pair of node.items) {
      const name = isScalar(pair.key) ? pair.key.source : undefined;
      const offset = startOf(pair.key) ?? 0;
      if (name === undefined) source.note(offset, "A key must be text. Put text that begins with { or [ in quotes.");
      else if (name !== "<<" && entries.has(name)) source.note(offset, `${JSON.stringify(name)} is given twice.`);
      entries.set(name, pair);
    }
  });
  source.throwMistakes();

  const toValue = (): unknown => {
    try {
      // The limit stops aliases that multiply, and leaves room for one on every line.
      return document.toJS({ maxAliasCount: source.text.length });
    } catch (error) {
      source.note(0, `${messageOf(error)}.`);
      return source.throwMistakes();
    }
  };
  const keepTyped = (role: "key" | "value"): void =>
    visit(document, {
      Scalar(key, node) {
        const isTyped = typeof node.value === "number" || typeof node.value === "boolean";
        if (isTyped && (key === "key") === (role === "key")) node.value = node.source;
      },
    });
  keepTyped("key");
  const value = toValue();
  keepTyped("value");

  const offsetOf = (path: Path): number => {
    let node: unknown = document.contents;
    let offset = startOf(node) ?? 0;
    for (const step of path) {
      if (isAlias(node)) node = anchors.get(node.source);
      const item = isSeq(node) ? node.items[Number(step)] : undefined;
      const entry = item ? { key: item, value: item } : entriesOf.get(node)?.get(String(step));
      offset = startOf(entry?.key) ?? offset;
      node = entry?.value;
    }
    return offset;
  };
  return { value, asText: toValue(), offsetOf };
}
