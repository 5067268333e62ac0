import type { FastifyRequest } from "fastify";
import type * as v from "valibot";
import { parseInput } from "../../actors/basics/validation.js";

type Schema = v.GenericSchema & { entries: v.ObjectEntries };

const BOOLEANS = new Map<unknown, boolean>(Object.entries({ "": true, 1: true, true: true, 0: false, false: false }));

/**
 * A query string as the options that `schema` describes. Numbers and booleans are written as in JSON, a list as
 * `status=A,B` or by repeating its name, and a dictionary as `metadata.KEY=VALUE` or `metadata[KEY]=VALUE`.
 */
export function parseQuery<Fields extends Schema>(schema: Fields, { query }: FastifyRequest): v.InferOutput<Fields> {
  const options: Record<string, unknown> = Object.create(null);
  for (const [name, text] of Object.entries(query as Record<string, string | string[]>)) {
    const [, group, key] = /^(\w+)\.(.*)$/s.exec(name) ?? /^(\w+)\[(.*)\]$/s.exec(name) ?? [];
    if (group) options[group] = { ...(options[group] as object), [key as string]: text };
    else options[name] = fromText(text, (schema.entries[name] as { wrapped?: { type: string } })?.wrapped?.type);
  }
  return parseInput(schema, options, "The query");
}

function fromText(text: string | string[], type: string | undefined): unknown {
  if (type === "number") return text === "" ? Number.NaN : Number(text);
  if (type === "boolean") return BOOLEANS.get(text) ?? text;
  if (type === "array" || type === "union") return [text].flat().flatMap((part) => (part ? part.split(",") : []));
  return text;
}
