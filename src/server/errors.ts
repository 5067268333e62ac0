import type { FastifyError, FastifyReply, FastifyRequest } from "fastify";
import { type ErrorCode, TroupeError } from "../../actors/basics/errors.js";
import { formatSize } from "../system/quantities.js";

const STATUS_OF: Partial<Record<ErrorCode, number>> = {
  INVALID_INPUT: 400,
  NOT_SUPPORTED: 400,
  UNAUTHORIZED: 401,
  FORBIDDEN: 403,
  NOT_FOUND: 404,
  JOB_NOT_FOUND: 404,
  ID_TAKEN: 409,
  JOB_NOT_FINISHED: 409,
  JOB_FAILED: 409,
  JOB_STOPPED: 409,
  LIMIT_EXCEEDED: 413,
  RUNTIME_CLOSED: 503,
  STATE_WRITE_FAILED: 507,
};

/** The error as a client may see it, or undefined for a fault of our own, whose details stay here. */
export function publicErrorOf(error: unknown, request: FastifyRequest): TroupeError | undefined {
  if (error instanceof TroupeError) return error;
  const { statusCode = 500, message } = error as FastifyError;
  if (statusCode === 413) {
    return new TroupeError(
      "LIMIT_EXCEEDED",
      `The body is over the limit of ${formatSize(request.routeOptions.bodyLimit)}.`,
    );
  }
  return statusCode < 500 ? new TroupeError("INVALID_INPUT", message) : undefined;
}

export function sendError(reply: FastifyReply, error: TroupeError, status = STATUS_OF[error.code] ?? 500): void {
  const { code, message, field } = error;
  reply.code(status);
  if (status === 401) reply.header("www-authenticate", "Bearer");
  // Ray's clients show the body to their user, and add a full stop.
  if (reply.request.url.startsWith("/api/")) reply.type("text/plain; charset=utf-8").send(message.replace(/\.$/, ""));
  else reply.send({ code, message, field });
}
