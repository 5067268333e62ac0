import { setup } from "xstate";
import { isRetryable } from "./failures.js";
import type { JobEvent } from "./job-events.js";

type Guard = (args: { event: JobEvent }) => boolean;

/** Guards read the event alone and the machine has no context, which is what lets `job-steps.ts` cache its steps. */
export const jobGuards = {
  isAhead: ({ event }) => event.type === "admit" && event.ahead,
  succeeded: ({ event }) => event.type === "end" && !event.interrupted && event.failure === null,
  wasInterrupted: ({ event }) => event.type === "end" && event.interrupted && event.failure === null,
  mayRetry: ({ event }) => event.type === "explain" && event.retriesLeft > 0 && isRetryable(event.failure),
} satisfies Record<string, Guard>;

const suppliedBySupervisor = (): void => {};

const actions = {
  launch: suppliedBySupervisor,
  armStartDeadline: suppliedBySupervisor,
  armEventDeadline: suppliedBySupervisor,
  clearDeadline: suppliedBySupervisor,
  recordStart: suppliedBySupervisor,
  signalAttempt: suppliedBySupervisor,
  killAttempt: suppliedBySupervisor,
  noteCause: suppliedBySupervisor,
  explainFailure: suppliedBySupervisor,
  requeue: suppliedBySupervisor,
  retry: suppliedBySupervisor,
  succeed: suppliedBySupervisor,
  fail: suppliedBySupervisor,
  confirmStop: suppliedBySupervisor,
};

export type JobAction = keyof typeof actions;

const waysToCutShort = {
  stop: { target: "stopping", actions: "signalAttempt" },
  expire: { target: "aborting", actions: ["noteCause", "signalAttempt"] },
  abort: { target: "aborting", actions: ["noteCause", "killAttempt"] },
} as const;

const beforeStart = {
  ...waysToCutShort,
  start: { target: "#job.RUNNING", actions: "recordStart" },
  withdraw: { target: "queued", actions: "requeue" },
  end: "finalizing",
} as const;

// An attempt that ended by itself keeps its own result, even when a stop or a deadline was on its way.
const ownResult = [{ guard: "succeeded", target: "#job.SUCCEEDED" }, { target: "finalizing" }] as const;
const stopped = { guard: "wasInterrupted", target: "#job.STOPPED" } as const;

const finalizing = {
  description: "Adding the log's last lines to the failure.",
  entry: "explainFailure",
  exit: "clearDeadline",
  on: {
    explain: [{ guard: "mayRetry", target: "#job.PENDING.queued", actions: "retry" }, { target: "#job.FAILED" }],
  },
} as const;

/** The lifecycle of one job. Its top-level states are the job's statuses. */
export const jobMachine = setup({ types: { events: {} as JobEvent }, guards: jobGuards, actions }).createMachine({
  id: "job",
  initial: "PENDING",
  states: {
    PENDING: {
      initial: "queued",
      states: {
        queued: {
          description: "Only a record: waiting for resources, dependencies or a retry's delay.",
          on: {
            admit: [
              { guard: "isAhead", target: "waiting", actions: "launch" },
              { target: "preparing", actions: "launch" },
            ],
            stop: "#job.STOPPED",
            abort: "#job.FAILED",
          },
        },
        preparing: {
          description: "The executor is setting up and starting the entrypoint.",
          entry: "armStartDeadline",
          exit: "clearDeadline",
          on: { ...beforeStart, wait: "waiting" },
        },
        waiting: {
          description: "In the executor's own queue.",
          entry: "armEventDeadline",
          exit: "clearDeadline",
          on: beforeStart,
        },
        stopping: {
          description: "Asked to stop; waiting for the executor to let go.",
          on: {
            start: { target: "#job.RUNNING.stopping", actions: "recordStart" },
            withdraw: "#job.STOPPED",
            end: [stopped, { target: "finalizing" }],
            abort: { actions: "killAttempt" },
          },
        },
        aborting: {
          description: "Failing; waiting for the executor to let go.",
          on: {
            start: { target: "#job.RUNNING.aborting", actions: "recordStart" },
            withdraw: "finalizing",
            end: "finalizing",
            stop: "stopping",
            abort: { actions: "killAttempt" },
          },
        },
        finalizing,
      },
    },
    RUNNING: {
      initial: "active",
      states: {
        active: {
          description: "The entrypoint is running.",
          entry: "armEventDeadline",
          exit: "clearDeadline",
          on: { ...waysToCutShort, end: ownResult },
        },
        stopping: {
          description: "Asked to stop; waiting until no process is left.",
          on: { end: [stopped, ...ownResult], abort: { actions: "killAttempt" } },
        },
        aborting: {
          description: "Failing; waiting until no process is left.",
          on: { end: ownResult, stop: "stopping", abort: { actions: "killAttempt" } },
        },
        finalizing,
      },
    },
    SUCCEEDED: { type: "final", entry: "succeed" },
    FAILED: { type: "final", entry: "fail" },
    STOPPED: { type: "final", entry: "confirmStop" },
  },
});
