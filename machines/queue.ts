import { setup } from "xstate";
import { cacheSteps } from "./cached-steps.js";
import type { Failure } from "./failures.js";

export type QueueEvent =
  /** It was submitted, or an attempt of it was withdrawn or is to be retried. */
  | { type: "enter" }
  /** What holds the job back, sent when it enters the queue and whenever one of its waits is over. */
  | { type: "check"; isMisfit: boolean; hasDependencies: boolean; isDelayed: boolean }
  /** The scheduler gave it resources, and a supervisor takes over. */
  | { type: "admit" }
  /** The user asked for a stop. */
  | { type: "stop" }
  /** It can never run, a dependency failed, or it waited too long. */
  | { type: "abort"; failure: Failure }
  /** The runtime is closing, and the job stays a record for the next. */
  | { type: "close" };

const guards = {
  isMisfit: ({ event }) => event.type === "check" && event.isMisfit,
  hasDependencies: ({ event }) => event.type === "check" && event.hasDependencies,
  isDelayed: ({ event }) => event.type === "check" && event.isDelayed,
} satisfies Record<string, (args: { event: QueueEvent }) => boolean>;

const suppliedByQueue = (): void => {};

const actions = {
  armDeadline: suppliedByQueue,
  clearDeadline: suppliedByQueue,
  armDelay: suppliedByQueue,
  clearDelay: suppliedByQueue,
  takeTicket: suppliedByQueue,
  dropTicket: suppliedByQueue,
  endJob: suppliedByQueue,
};

export type QueueAction = keyof typeof actions;

const check = [
  { guard: "isMisfit", target: "#queue.waiting.forRuntime" },
  { guard: "hasDependencies", target: "#queue.waiting.forDependencies" },
  { guard: "isDelayed", target: "#queue.waiting.forDelay" },
  { target: "#queue.waiting.forResources" },
] as const;

const end = { target: "outside", actions: "endJob" } as const;

/** A job in the queue. It tells apart the waits that the job machine calls `PENDING.queued`. */
export const queueMachine = setup({ types: { events: {} as QueueEvent }, guards, actions }).createMachine({
  id: "queue",
  initial: "outside",
  states: {
    outside: { on: { enter: "entering" } },
    entering: { on: { check, stop: end, abort: end } },
    waiting: {
      entry: "armDeadline",
      exit: "clearDeadline",
      on: { stop: end, abort: end, close: "outside" },
      initial: "forDependencies",
      states: {
        forRuntime: { description: "An earlier runtime accepted it, and this one could never run it." },
        forDependencies: { on: { check } },
        forDelay: { entry: "armDelay", exit: "clearDelay", on: { check } },
        forResources: { entry: "takeTicket", exit: "dropTicket", on: { admit: "#queue.outside" } },
      },
    },
  },
});

export const queueSteps = cacheSteps<typeof queueMachine, QueueAction>(queueMachine, guards);
