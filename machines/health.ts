import { assign, setup } from "xstate";

/** Limits are counted in the monitor's ticks, so time in which the monitor did not run counts against nobody. */
export interface HealthLimits {
  ticksToStart: number;
  ticksToAnswer: number;
}

export type HealthEvent = { type: "tick" } | { type: "answer" } | { type: "exit" };

export type Verdict = "dead" | "unreachable" | "failedToStart" | "neverStarted";
export type Health = "starting" | "healthy" | "late" | Verdict;

/** The monitor's view of one thread, and so of the actors on it. Its final states are the verdicts. */
export const healthMachine = setup({
  types: {
    input: {} as HealthLimits,
    context: {} as HealthLimits & { silentTicks: number },
    events: {} as HealthEvent,
  },
  actions: {
    countTick: assign({ silentTicks: ({ context }) => context.silentTicks + 1 }),
    resetTicks: assign({ silentTicks: 0 }),
  },
  guards: {
    startIsOverdue: ({ context }) => context.silentTicks >= context.ticksToStart,
    pingIsUnanswered: ({ context }) => context.silentTicks > 0,
    answerIsOverdue: ({ context }) => context.silentTicks >= context.ticksToAnswer,
  },
}).createMachine({
  id: "health",
  context: ({ input }) => ({ ...input, silentTicks: 0 }),
  initial: "starting",
  on: { answer: { target: ".healthy", actions: "resetTicks" } },
  states: {
    starting: {
      on: {
        tick: [{ guard: "startIsOverdue", target: "neverStarted" }, { actions: "countTick" }],
        exit: "failedToStart",
      },
    },
    healthy: {
      on: {
        tick: [{ guard: "pingIsUnanswered", target: "late", actions: "countTick" }, { actions: "countTick" }],
        exit: "dead",
      },
    },
    late: {
      on: {
        tick: [{ guard: "answerIsOverdue", target: "unreachable" }, { actions: "countTick" }],
        exit: "dead",
      },
    },
    dead: { type: "final" },
    unreachable: { type: "final" },
    failedToStart: { type: "final" },
    neverStarted: { type: "final" },
  },
});
