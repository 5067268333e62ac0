import * as v from "valibot";
import { ERROR_TYPES, EXIT_REASONS } from "../../machines/failures.js";
import { JOB_STATUSES } from "../../machines/statuses.js";

const integer = v.pipe(v.number(), v.integer());
const time = v.pipe(v.number(), v.description("Epoch milliseconds"));
const status = v.picklist(JOB_STATUSES);

const run = {
  startedAt: v.nullable(time),
  endedAt: v.nullable(time),
  errorType: v.nullable(v.picklist(ERROR_TYPES)),
  exitReason: v.nullable(v.picklist(EXIT_REASONS)),
  exitCode: v.nullable(integer),
  signal: v.nullable(v.string()),
  usage: v.nullable(v.object({ cpuTimeMs: v.number(), peakMemoryBytes: v.nullable(v.number()) })),
};

const attempt = v.object({
  number: integer,
  admittedAt: time,
  ahead: v.boolean(),
  detours: v.array(v.looseObject({})),
  message: v.nullable(v.string()),
  ...run,
});

const job = v.pipe(
  v.looseObject({
    id: v.string(),
    status,
    message: v.string(),
    submittedAt: time,
    stopRequestedAt: v.nullable(time),
    progress: v.unknown(),
    attempts: v.array(attempt),
    ...run,
  }),
  v.description("A JobInfo. It also has what was submitted, less environment values and arguments."),
);

const actor = v.object({
  kind: v.string(),
  namespace: v.string(),
  name: v.string(),
  threadId: integer,
  health: v.string(),
  lastPingAt: v.nullable(time),
  restarts: integer,
});

/** What our own routes answer, for the OpenAPI description. Nothing is checked against these at run time. */
export const replies = {
  job,
  jobs: v.object({ jobs: v.array(job) }),
  page: v.object({ jobs: v.array(job), nextCursor: v.nullable(v.string()) }),
  batch: v.object({ ids: v.array(v.string()), submittedAt: v.nullable(time) }),
  result: v.object({ value: v.unknown() }),
  stopped: v.object({ stopped: v.boolean() }),
  deleted: v.object({ deleted: v.literal(true) }),
  pruned: v.object({ deleted: integer }),
  paused: v.object({ paused: v.boolean() }),
  actors: v.array(actor),
  stats: v.object({
    jobs: v.object(v.entriesFromList(JOB_STATUSES, integer)),
    resources: v.record(v.string(), v.object({ total: v.number(), used: v.number() })),
    paused: v.boolean(),
    storeError: v.nullable(v.string()),
  }),
};
