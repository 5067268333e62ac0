import { findNodeAtLocation, type Node, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser";
import { findJsonExcess } from "../protocol/json-limits.js";
import type { Document, Path } from "./document.js";
import type { Source } from "./source.js";

const MAX_ENTRIES = 2_000_000;

const PROBLEMS: Record<string, string> = {
  InvalidSymbol: "This is not JSON. Names and text go in straight double quotes.",
  InvalidEscapeCharacter: "This text has an unknown escape. Write a backslash as \\\\.",
};

/** JSON, with the comments and trailing commas that people add. */
export function parseJson(source: Source): Document {
  source.refuseExcess(findJsonExcess(source.text, MAX_ENTRIES));
  const errors: ParseError[] = [];
  const root = parseTree(source.text, errors, { allowTrailingComma: true });
  // Later errors mostly follow from the first.
  for (const { error, offset } of errors.slice(0, 1)) {
    const code = printParseErrorCode(error);
    source.note(offset, PROBLEMS[code] ?? `${code.replace(/\B[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`)}.`);
  }
  source.throwMistakes();

  const toValue = (node: Node, asText: boolean): unknown => {
    const { type, children = [], offset, length } = node;
    if (type === "array") return children.map((child) => toValue(child, asText));
    if (type !== "object")
      return asText && (type === "number" || type === "boolean")
        ? source.text.slice(offset, offset + length)
        : node.value;
    const entries = new Map<string, unknown>();
    for (const property of children) {
      const [key, value] = property.children as [Node, Node];
      if (entries.has(key.value)) source.note(key.offset, `${JSON.stringify(key.value)} is given twice.`);
      entries.set(key.value, toValue(value, asText));
    }
    return Object.fromEntries(entries);
  };
  const value = toValue(root as Node, false);
  source.throwMistakes();

  const offsetOf = (path: Path): number => {
    let node = root as Node;
    for (const step of path) {
      const inner = findNodeAtLocation(node, [node.type === "array" ? Number(step) : String(step)]);
      if (!inner) break;
      node = inner;
    }
    return (node.parent?.type === "property" ? node.parent : node).offset;
  };
  return { value, asText: toValue(root as Node, true), offsetOf };
}
