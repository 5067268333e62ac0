import { constants } from "node:os";
import type { CommandSpec } from "../../machines/job-spec.js";
import type { Outcome } from "../../machines/outcome.js";

/** One word for a POSIX shell, whatever the text holds. */
export const quote = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;

export const argvOf = ({ entrypoint }: CommandSpec): string[] =>
  typeof entrypoint === "string" ? ["/bin/sh", "-c", entrypoint] : entrypoint;

export function signalName(number: number): string {
  return Object.entries(constants.signals).find(([, value]) => value === number)?.[0] ?? `signal ${number}`;
}

/** A shell gives 128 + N both for signal N and for that exit code. Only for a signal does it also print a complaint. */
export function outcomeOfStatus(status: number, shellComplained: boolean): Outcome {
  return shellComplained && status > 128 ? { signal: signalName(status - 128) } : { exitCode: status };
}
