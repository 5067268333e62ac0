import * as v from "valibot";
import { argumentProblem, duration, wholeNumber } from "../../actors/basics/validation.js";
import { labelsSchema } from "../jobs/labels-schema.js";

/** What every cluster executor takes. */
export interface ClusterOptions {
  /** What a job's `labelSelector` is matched against. */
  labels?: Record<string, string>;
  /** The most jobs that are with the engine at once. The rest wait in the runtime's queue. Default: 1024. */
  maxInFlight?: number;
  /** How often the engine is asked about its jobs. Default: 1000. */
  pollIntervalMs?: number;
  /** How long an engine that answers may know nothing of a job before the job counts as missing. Default: 60,000. */
  missingAfterMs?: number;
}

export const clusterOptions = {
  labels: v.optional(labelsSchema),
  maxInFlight: v.optional(wholeNumber(1, 1_000_000)),
  pollIntervalMs: v.optional(wholeNumber(1, 3_600_000), 1000),
  missingAfterMs: v.optional(duration(0), 60_000),
};

/** Picks them out of an engine's options. */
export function commonOptionsOf(options: ClusterOptions): ClusterOptions {
  const { labels, maxInFlight, pollIntervalMs, missingAfterMs } = options;
  return { labels, maxInFlight, pollIntervalMs, missingAfterMs };
}

export const text = v.pipe(
  v.string("must be a string"),
  v.nonEmpty("must not be empty"),
  v.check(
    (input) => argumentProblem(input) === undefined,
    ({ input }) => argumentProblem(input) as string,
  ),
);

export const words = v.array(text, "must be an array of strings");
