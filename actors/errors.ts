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
