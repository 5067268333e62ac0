import type { FastifyRequest } from "fastify";
import { codeOf } from "../../actors/basics/errors.js";
import { invalidInput } from "../../actors/basics/validation.js";
import { decodeValue } from "../../actors/user-code/values.js";
import type { Origin } from "../../machines/job-spec.js";
import type { Job } from "../jobs/job.js";
import { ORIGIN, type Submission } from "../jobs/submission.js";
import type { ServerContext } from "./context.js";

const MAX_KEY_LENGTH = 128;

/**
 * Submits a request's jobs. A request that comes again with the same ids and `Idempotency-Key` is answered with the
 * jobs that it made the first time, even across a restart.
 */
export async function submitOnce(
  context: ServerContext,
  request: FastifyRequest,
  inputs: readonly unknown[],
  submit: (submissions: Submission[]) => Promise<Job[]>,
): Promise<Job[]> {
  const requestKey = request.headers["idempotency-key"] as string | undefined;
  const submissions = inputs.map((input) => fromJson(input, context, requestKey));
  if (!requestKey) return submit(submissions);
  if (requestKey.length > MAX_KEY_LENGTH) {
    throw invalidInput("Idempotency-Key", `must be at most ${MAX_KEY_LENGTH} characters`);
  }
  if (submissions.some((submission) => isObject(submission) && submission.id === undefined))
    throw invalidInput("id", "is required with an Idempotency-Key");
  try {
    return await submit(submissions);
  } catch (error) {
    if (codeOf(error) !== "ID_TAKEN") throw error;
    const { store, jobs } = context.storage;
    // The first request may still be on its way to the disk.
    await store.request([]);
    const isOurs = ({ id }: Submission) => jobs.withId(id as string)?.spec.origin?.requestKey === requestKey;
    if (!submissions.every(isOurs)) throw error;
    return Promise.all(submissions.map(({ id }) => context.runtime.getJob(id as string) as Promise<Job>));
  }
}

const isObject = (value: unknown): boolean => typeof value === "object" && value !== null && !Array.isArray(value);

/** Whatever is wrong with it is left for the runtime to say. */
function fromJson(input: unknown, { packages }: ServerContext, requestKey: string | undefined): Submission {
  if (!isObject(input)) return input as Submission;
  const fields = input as { args?: { v8?: unknown }; [ORIGIN]?: Origin };
  if (requestKey) fields[ORIGIN] = { requestKey };
  try {
    // Arguments that JSON cannot hold.
    if (typeof fields.args?.v8 === "string") fields.args = decodeValue({ v8: fields.args.v8 }) as object;
  } catch {
    throw invalidInput("args.v8", "must be the base64 of v8.serialize(args), from a Node no newer than the server's");
  }
  return packages.withPaths(input as Submission);
}
