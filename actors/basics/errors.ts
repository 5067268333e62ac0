export type ErrorCode =
  | "INVALID_INPUT"
  | "ID_TAKEN"
  | "JOB_NOT_FOUND"
  | "JOB_NOT_FINISHED"
  | "JOB_FAILED"
  | "JOB_STOPPED"
  | "WAIT_TIMED_OUT"
  | "LIMIT_EXCEEDED"
  | "RUNTIME_CLOSED"
  | "PACKAGE_NOT_FOUND"
  | "STATE_LOCKED"
  | "STATE_DAMAGED"
  | "STATE_TOO_NEW"
  | "STATE_WRITE_FAILED"
  | "UNAUTHORIZED"
  | "FORBIDDEN"
  | "NOT_FOUND"
  | "NOT_SUPPORTED"
  | "LISTEN_FAILED"
  | "SERVER_UNREACHABLE"
  | "SERVER_ERROR"
  | "ACTOR_NAME_TAKEN"
  | "ACTOR_DIED"
  | "ACTOR_UNAVAILABLE"
  | "ACTOR_MAILBOX_FULL"
  | "ACTOR_TIMED_OUT";

/** Every error that Troupe throws. Match on `code`; the message is for people. */
export class TroupeError extends Error {
  override name = "TroupeError";
  readonly code: ErrorCode;
  /** For refused input, the path of the field at fault, such as `resources.cpus`. */
  declare readonly field?: string;

  constructor(code: ErrorCode, message: string, { field, ...options }: { field?: string; cause?: unknown } = {}) {
    super(message, options);
    this.code = code;
    if (field !== undefined) this.field = field;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

export function closedError(): TroupeError {
  return new TroupeError("RUNTIME_CLOSED", "The runtime is closed. Open another with createRuntime().");
}

/** Rethrows the error unless it has one of these codes. */
export function tolerate(error: unknown, ...codes: string[]): void {
  if (!codes.includes(codeOf(error) as string)) throw error;
}

/** For `.catch()`: gives `fallback` for an error with one of these codes, and rethrows any other. */
export function orIf<Fallback>(fallback: Fallback, ...codes: string[]): (error: unknown) => Fallback {
  return (error) => {
    tolerate(error, ...codes);
    return fallback;
  };
}

/** What `act` returns, or undefined if it throws an error with one of these codes. */
export function unless<Value>(codes: readonly string[], act: () => Value): Value | undefined {
  try {
    return act();
  } catch (error) {
    tolerate(error, ...codes);
    return undefined;
  }
}

/** The codes of a write to a disk that is full. */
export const NO_ROOM = ["ENOSPC", "EDQUOT"] as const;

/** For an error that nobody is there to be given. It is uncaught, but does not break off the work under way. */
export function throwLater(error: unknown): void {
  process.nextTick(() => {
    throw error;
  });
}

/** Publishes an error of work that nobody awaits, such as a clean-up, on the diagnostics channel `troupe:warning`. */
export function warn(doing: string, cause: unknown): void {
  const { channel } = process.getBuiltinModule("node:diagnostics_channel");
  channel("troupe:warning").publish(new Error(`Could not ${doing}: ${messageOf(cause)}`, { cause }));
}

/** The codes of a path that leads to nothing that we may use. */
export const NO_SUCH_PATH = ["ENOENT", "ENOTDIR", "EACCES", "EPERM", "ELOOP", "ENAMETOOLONG"] as const;
