import { codeOf, messageOf } from "../../actors/basics/errors.js";
import { SubmitError } from "./adapter.js";

const NEVER_CONNECTED = new Set(["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN"]);
const TOO_MANY_REQUESTS = 429;
const REQUEST_TIMEOUT = 408;

/** What to throw from `submit` when its HTTP request fails. After a server's error or a lost connection, nobody knows. */
export function submitErrorOf(cause: unknown, status: number | undefined): unknown {
  const isUnsent = [cause, (cause as Error).cause].some((error) => NEVER_CONNECTED.has(codeOf(error) ?? ""));
  const isRefused = status !== undefined && status < 500 && status !== REQUEST_TIMEOUT;
  if (!isUnsent && !isRefused) return cause;
  const message = messageOf(cause) || String(codeOf(cause));
  const isFull = status === TOO_MANY_REQUESTS || message.includes("exceeded quota");
  return new SubmitError(message, { cause, isTemporary: isUnsent || isFull });
}
