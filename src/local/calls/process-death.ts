import type { Failure } from "../../../machines/failures.js";
import { failures } from "../../../machines/failures.js";
import type { Outcome } from "../../../machines/outcome.js";

/** V8 says why it aborts, and then prints its stack. */
export const LAST_WORDS_BYTES = 16 * 1024;

const OUT_OF_HEAP =
  /JavaScript heap out of memory|Fatal JavaScript (invalid|out of memory)|Fatal javascript OOM|Fatal process (OOM|out of memory)/;

/** Why a function's process died before the function returned, from how it exited and what it printed last. */
export function explainDeath({ signal, exitCode }: Pick<Outcome, "signal" | "exitCode">, lastOutput: string): Failure {
  if (signal && OUT_OF_HEAP.test(lastOutput)) return failures.functionOutOfMemory();
  const hint = signal === "SIGKILL" ? ", which is also how the system ends one when memory runs out" : "";
  return failures.functionFailed(
    `did not return: its process ${signal ? `was killed by ${signal}${hint}` : `exited with code ${exitCode}`}.`,
  );
}
