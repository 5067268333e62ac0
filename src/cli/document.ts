export type Path = readonly (string | number)[];
export type Format = "yaml" | "json" | "lines";

/** What a file holds, and where in it each part stands. */
export interface Document {
  value: unknown;
  /** The same, but each number and boolean is the text that was typed: `1.10` is not `1.1` in a command or a name. */
  asText: unknown;
  /** Where the entry at a path begins, or else the nearest one around it. */
  offsetOf(path: Path): number;
}

export const isMapping = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);
