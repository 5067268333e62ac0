import { randomUUID } from "node:crypto";
import { relative, resolve } from "node:path";
import { TroupeError } from "../../actors/basics/errors.js";
import { newId } from "../../actors/basics/ids.js";
import { encodeArgs } from "../../actors/user-code/values.js";
import type { RuntimeEnv } from "../../machines/job-spec.js";
import type { Submission } from "../jobs/submission.js";
import { exactJson } from "../protocol/api.js";
import type { Http, HttpRequest } from "../protocol/http.js";

/** Writes one request's submissions as JSON can hold them. What is wrong with them is left for the server to say. */
export class SubmissionWriter {
  readonly #http: Http;
  readonly #isLocal: boolean;
  /** The jobs of a batch mostly share one folder. */
  readonly #uploads = new Map<string, Promise<RuntimeEnv>>();

  /** A local server sees this machine's files. To any other, a job's folders are uploaded. */
  constructor(http: Http, isLocal: boolean) {
    this.#http = http;
    this.#isLocal = isLocal;
  }

  async one(submission: Submission): Promise<HttpRequest> {
    return keyed("/v1/jobs", await this.#bodyOf(submission));
  }

  async many(submissions: readonly Submission[]): Promise<HttpRequest> {
    if (!Array.isArray(submissions)) return keyed("/v1/batches", null);
    const bodies = Array.from(submissions, (submission, index) =>
      this.#bodyOf(submission).catch((error) => Promise.reject(inBatch(error, index))),
    );
    return keyed("/v1/batches", await Promise.all(bodies));
  }

  async #bodyOf(submission: Submission): Promise<unknown> {
    if (typeof submission !== "object" || submission === null || Array.isArray(submission)) return submission;
    const { id = newId(), cwd, runtimeEnv, module } = submission;
    const { defaultCwd = process.cwd(), ...given } = submission as { defaultCwd?: string };
    const body: Record<string, unknown> = { ...given, id };
    if (module !== undefined && Array.isArray(submission.args)) {
      const encoded = encodeArgs(submission.args);
      if (typeof encoded === "string") body.args = JSON.parse(encoded);
      else body.args = Buffer.isBuffer(encoded) ? { v8: encoded.toString("base64") } : encoded;
    }
    if (this.#isLocal) {
      if (cwd === undefined) body.defaultCwd = defaultCwd;
      else if (cwd && typeof cwd === "string") body.cwd = resolve(cwd);
    } else if (runtimeEnv?.workingDir || runtimeEnv?.pyModules) {
      const uploaded = await this.#upload(runtimeEnv, defaultCwd);
      body.runtimeEnv = { ...runtimeEnv, excludes: undefined, ...uploaded };
      if (module && uploaded.workingDir !== runtimeEnv.workingDir) {
        const { resolveModule } = await import("../../actors/user-code/module-reference.js");
        const inside = relative(
          resolve(defaultCwd, runtimeEnv.workingDir as string),
          resolveModule(module, defaultCwd),
        );
        if (!inside.startsWith("../")) body.module = `${uploaded.workingDir}/${inside}`;
      }
    }
    return body;
  }

  #upload({ workingDir, pyModules, excludes }: RuntimeEnv, from: string): Promise<RuntimeEnv> {
    const files = { workingDir, pyModules, excludes };
    const key = exactJson([from, files]);
    const upload =
      this.#uploads.get(key) ??
      import("../protocol/upload.js").then(({ uploadRuntimeEnv }) => uploadRuntimeEnv(this.#http, files, from));
    this.#uploads.set(key, upload);
    return upload;
  }
}

/** A request that is safe to repeat: the server knows it again by its key and its ids. */
function keyed(path: string, body: unknown): HttpRequest {
  return { method: "POST", path, body: exactJson(body), headers: { "idempotency-key": randomUUID() } };
}

function inBatch(error: unknown, index: number): unknown {
  if (!(error instanceof TroupeError) || !error.field) return error;
  const field = `${index}.${error.field}`;
  return new TroupeError(error.code, `Job ${index} of the batch: ${error.message}`, { field });
}
