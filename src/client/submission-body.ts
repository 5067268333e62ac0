import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import { TroupeError } from "../../actors/errors.js";
import { encodeArgs } from "../functions/values.js";
import { newId } from "../jobs/ids.js";
import type { Submission } from "../jobs/submission.js";
import type { Http, HttpRequest } from "./http.js";
import { exactJson } from "./protocol.js";

/** A request that is safe to repeat: the server knows it again by its key and its ids. */
export function keyed(path: string, body: unknown): HttpRequest {
  return { method: "POST", path, body: exactJson(body), headers: { "idempotency-key": randomUUID() } };
}

/** A submission as JSON can hold it. What is wrong with it is left for the server to say. */
export async function toBody(submission: Submission, _http: Http, isLocal: boolean): Promise<unknown> {
  if (typeof submission !== "object" || submission === null || Array.isArray(submission)) return submission;
  const { id = newId(), cwd } = submission;
  const body: Record<string, unknown> = { ...submission, id };
  if (isLocal && (cwd === undefined || (cwd && typeof cwd === "string"))) body.cwd = resolve(cwd ?? "");
  if (submission.module !== undefined && Array.isArray(submission.args)) {
    const encoded = encodeArgs(submission.args);
    if (typeof encoded === "string") body.args = JSON.parse(encoded);
    else body.args = Buffer.isBuffer(encoded) ? { v8: encoded.toString("base64") } : encoded;
  }
  return body;
}

export async function toBatchBody(submissions: readonly Submission[], http: Http, isLocal: boolean): Promise<unknown> {
  if (!Array.isArray(submissions)) return null;
  return Promise.all(
    Array.from(submissions, (submission, index) =>
      toBody(submission, http, isLocal).catch((error) => Promise.reject(inBatch(error, index))),
    ),
  );
}

function inBatch(error: unknown, index: number): unknown {
  if (!(error instanceof TroupeError) || !error.field) return error;
  return new TroupeError(error.code, `Job ${index} of the batch: ${error.message}`, {
    field: `${index}.${error.field}`,
  });
}
