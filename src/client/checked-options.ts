import { TroupeError } from "../../actors/basics/errors.js";

export function refuse(field: string, problem: string): never {
  throw new TroupeError("INVALID_INPUT", `${field} ${problem}.`, { field });
}

/**
 * Refuses, in the runtime's words, the mistakes that would never reach a server. Options that are not sent to one
 * need their `known` names. Not the runtime's schemas, which would slow the start of every command.
 */
export function checkedOptions<Options extends object>(options: Options, known?: string[]): Options {
  if (Object.prototype.toString.call(options) !== "[object Object]") refuse("The options", "must be an object");
  const unknown = known && Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined) refuse(unknown, `is not a known field. The known ones are ${known?.join(", ")}`);
  const { signal } = options as { signal?: unknown };
  if (signal !== undefined && !(signal instanceof AbortSignal)) refuse("signal", "must be an AbortSignal");
  return options;
}
