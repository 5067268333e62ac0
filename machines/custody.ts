import { setup } from "xstate";
import { cacheSteps } from "./cached-steps.js";
import type { Outcome } from "./outcome.js";

export type CustodyEvent =
  /** The intent to start is on disk. */
  | { type: "stored" }
  /** The supervisor wants it started. */
  | { type: "launch" }
  /** The attempts before it in its lane have been passed on. */
  | { type: "turn" }
  /** An earlier runtime gave it to the executor. */
  | { type: "adopt" }
  /** The executor's reports. */
  | { type: "wait" }
  | { type: "start"; at: number }
  | { type: "end"; outcome: Outcome }
  | { type: "withdraw" }
  /** The scheduler wants back an attempt that it handed out ahead. */
  | { type: "recall" }
  /** The supervisor wants it ended. */
  | { type: "stop"; force: boolean }
  /** The supervisor has given its last directive. */
  | { type: "conclude" }
  /** The runtime is closing, and the next one will hear the rest. */
  | { type: "detach" };

const suppliedByAssignment = (): void => {};

const actions = {
  takeLaunchTurn: suppliedByAssignment,
  startAttempt: suppliedByAssignment,
  recallAttempt: suppliedByAssignment,
  stopAttempt: suppliedByAssignment,
  reportWait: suppliedByAssignment,
  reportStart: suppliedByAssignment,
  reportEnd: suppliedByAssignment,
  reportLoss: suppliedByAssignment,
  reportWithdrawal: suppliedByAssignment,
};

export type CustodyAction = keyof typeof actions;

const withdraw = { target: "#custody.returned", actions: "reportWithdrawal" } as const;
const start = { target: "started", actions: "reportStart" } as const;
const beforeStart = { start, withdraw, recall: { actions: "recallAttempt" } } as const;

/** Who has one attempt. It decides which of the executor's reports count, and where a stop has to go. */
export const custodyMachine = setup({ types: { events: {} as CustodyEvent }, actions }).createMachine({
  id: "custody",
  initial: "held",
  on: { detach: ".detached" },
  states: {
    held: {
      description: "With the runtime, until both the store and the supervisor let it go.",
      on: { adopt: "withExecutor", withdraw, recall: withdraw, stop: withdraw, conclude: "returned" },
      initial: "new",
      states: {
        new: { on: { stored: "stored", launch: "launched" } },
        stored: { on: { launch: "inLine" } },
        launched: { on: { stored: "inLine" } },
        inLine: { entry: "takeLaunchTurn", on: { turn: { target: "#custody.withExecutor", actions: "startAttempt" } } },
      },
    },
    withExecutor: {
      type: "parallel",
      tags: "withExecutor",
      on: { end: { target: "returned", actions: "reportEnd" }, conclude: "returned" },
      states: {
        progress: {
          initial: "starting",
          states: {
            starting: { on: { ...beforeStart, wait: { target: "queued", actions: "reportWait" } } },
            queued: { tags: "queued", on: beforeStart },
            started: { tags: "started", on: { withdraw: { actions: "reportLoss" } } },
          },
        },
        stop: {
          initial: "unasked",
          on: { stop: { target: ".asked", actions: "stopAttempt" } },
          states: { unasked: {}, asked: { tags: "stopping" } },
        },
      },
    },
    returned: {
      description: "Nothing of it runs. Its end is on the way to the store.",
      tags: "returned",
      entry: "takeLaunchTurn",
    },
    detached: { type: "final" },
  },
});

export const custodySteps = cacheSteps<typeof custodyMachine, CustodyAction>(custodyMachine, {});
