import { TroupeError } from "../../actors/basics/errors.js";
import { DURATION_RULE, parseDuration, parseSize, SIZE_RULE } from "../system/quantities.js";
import { isMapping, type Path } from "./document.js";

// Files spell a quantity `timeout: 90s` where the API has `timeoutMs: 90000`. Both are accepted.

export type Fields = Record<string, unknown>;
export type Note = (path: Path, problem: string) => void;

const UNITS = {
  Ms: { parse: parseDuration, rule: DURATION_RULE },
  Bytes: { parse: parseSize, rule: SIZE_RULE },
};

/** The fields that take a unit, each with the ending of its name in the API, and plain numbers. `*` is any other. */
export interface Quantities {
  [name: string]: keyof typeof UNITS | "number" | Quantities;
}

export const RESOURCE_QUANTITIES: Quantities = {
  cpus: "number",
  gpus: "number",
  memory: "Bytes",
  disk: "Bytes",
  custom: { "*": "number" },
};

/** A copy with its quantities as the API takes them, and without the fields that were left empty. */
export function withApiUnits(written: Fields, quantities: Quantities, note: Note, at: Path = []): Fields {
  const entries = Object.entries(written).flatMap(([name, value]): [string, unknown][] => {
    const kindOf = (key: string) => (Object.hasOwn(quantities, key) ? quantities[key] : undefined);
    const isInApiUnits = typeof kindOf(writtenNameOf(name)) === "string";
    const unit = kindOf(name) ?? (isInApiUnits ? "number" : kindOf("*"));
    const path = [...at, name];
    if (value === null) return [];
    if (unit === "number")
      return [[name, typeof value === "string" && /^-?\d*\.?\d+$/.test(value) ? Number(value) : value]];
    if (typeof unit !== "string")
      return [[name, unit && isMapping(value) ? withApiUnits(value, unit, note, path) : value]];
    const amount = UNITS[unit].parse(String(value));
    if (amount === undefined) note(path, `${path.join(".")} ${UNITS[unit].rule}.`);
    if (name + unit in written) note(path, `${name} and ${name}${unit} are the same field. Keep one.`);
    return amount === undefined ? [] : [[name + unit, amount]];
  });
  return Object.fromEntries(entries);
}

export const writtenNameOf = (apiName: string): string => apiName.replace(/(Ms|Bytes)$/, "");

/** Runs one of the API's checks, and notes what it refuses under the name that the file uses. */
export function noteRefusal(written: unknown, note: Note, check: () => unknown): void {
  try {
    check();
  } catch (error) {
    if (!(error instanceof TroupeError)) throw error;
    const { field = "", message } = error;
    let inner = written as Fields | undefined;
    const steps = (inner?.env === undefined ? field : field.replace(/^runtimeEnv\.envVars/, "env")).split(".");
    const path = steps.map((step) => {
      const name = isMapping(inner) && writtenNameOf(step) in inner ? writtenNameOf(step) : step;
      inner = inner?.[name] as Fields | undefined;
      return name;
    });
    note(path, field && message.startsWith(field) ? path.join(".") + message.slice(field.length) : message);
  }
}

/** The known fields of a mapping. Each other one is noted. */
export function knownFields(written: Fields, known: readonly string[], note: Note, meant: Fields = {}): Fields {
  const squeeze = (name: string): string => name.toLowerCase().replace(/[-_\s]|s$/g, "");
  const entries = Object.entries(written).filter(([name]) => {
    if (known.includes(writtenNameOf(name))) return true;
    const key = squeeze(name);
    const guess = known.find((other) => squeeze(other) === key) ?? (Object.hasOwn(meant, key) && meant[key]);
    const advice = guess ? `Did you mean ${guess}?` : `The known ones are ${known.join(", ")}.`;
    note([name], `${JSON.stringify(name)} is not a known field. ${advice}`);
    return false;
  });
  return Object.fromEntries(entries);
}

/** Later layers win, but mappings are joined key by key. */
export function layered(...layers: Fields[]): Fields {
  const joined = new Map<string, unknown>();
  for (const [name, value] of layers.flatMap(Object.entries)) {
    const below = joined.get(name);
    if (value !== undefined) joined.set(name, isMapping(below) && isMapping(value) ? layered(below, value) : value);
  }
  return Object.fromEntries(joined);
}

/** The fields that are set, if any is. */
export function unlessEmpty(fields: Fields): Fields | undefined {
  const given = layered(fields);
  return Object.keys(given).length > 0 ? given : undefined;
}
