import type { JobRecord } from "./records.js";

/** Close to the length of its JSON, at a fraction of the cost of making that. */
export function textLengthOf(value: unknown): number {
  if (typeof value === "string") return value.length;
  if (typeof value !== "object") return 0;
  let length = 0;
  for (const key in value) length += key.length + 6 + textLengthOf(value[key as keyof typeof value]);
  return length;
}

/** Of the parts of a record that can be long. */
export function textLengthOfJob({ spec, attempts }: JobRecord): number {
  let length = textLengthOf(spec);
  for (const { ending } of attempts) length += textLengthOf(ending);
  return length;
}
