import { setup } from "xstate";

export type ActorEvent =
  /** It has its name, and may begin. */
  | { type: "spawn" }
  /** Its constructor and its `onStart` have returned. */
  | { type: "ready" }
  /** It could not start, its machine threw, or its thread is gone. */
  | { type: "crash"; restartsLeft: number }
  /** The back-off has passed. */
  | { type: "restart" }
  /** The user asked for its end. */
  | { type: "kill" }
  /** Its thread has let go of it: `onStop` has returned, or its machine reached a final state. */
  | { type: "end" }
  /** The time allowed for starting or stopping has passed. */
  | { type: "expire"; restartsLeft: number };

export const actorGuards = {
  mayRestart: ({ event }: { event: ActorEvent }) => "restartsLeft" in event && event.restartsLeft > 0,
};

const suppliedByHost = (): void => {};

const actions = {
  launch: suppliedByHost,
  armStartDeadline: suppliedByHost,
  armBackOff: suppliedByHost,
  armStopDeadline: suppliedByHost,
  clearTimer: suppliedByHost,
  openMailbox: suppliedByHost,
  askToStop: suppliedByHost,
  force: suppliedByHost,
  leaveThread: suppliedByHost,
  interruptCalls: suppliedByHost,
  bury: suppliedByHost,
};

export type ActorAction = keyof typeof actions;

const crash = [{ guard: "mayRestart", target: "#actor.restarting" }, { target: "#actor.dead" }] as const;
const kill = { target: "#actor.stopping" } as const;

/** The lifecycle of an actor that a user spawned. Like the job machine it has no context, so its steps are cached. */
export const actorMachine = setup({ types: { events: {} as ActorEvent }, guards: actorGuards, actions }).createMachine({
  id: "actor",
  initial: "named",
  states: {
    named: { on: { spawn: "starting" } },
    starting: {
      description: "Loading and constructing. An actor that never started is not restarted: its spawn fails.",
      entry: ["launch", "armStartDeadline"],
      exit: "clearTimer",
      on: { ready: "alive", kill, crash: "dead", expire: { target: "dead", actions: "force" } },
    },
    alive: {
      description: "Taking calls.",
      entry: "openMailbox",
      on: { crash, kill, end: "dead" },
    },
    restarting: {
      description: "New calls wait for the next instance.",
      entry: ["leaveThread", "interruptCalls"],
      initial: "backingOff",
      states: {
        backingOff: {
          entry: "armBackOff",
          exit: "clearTimer",
          on: { restart: "starting", kill: "#actor.dead" },
        },
        starting: {
          entry: ["launch", "armStartDeadline"],
          exit: "clearTimer",
          on: {
            ready: "#actor.alive",
            kill,
            crash: [{ guard: "mayRestart", target: "backingOff", actions: "leaveThread" }, { target: "#actor.dead" }],
            expire: [
              { guard: "mayRestart", target: "backingOff", actions: ["force", "leaveThread"] },
              { target: "#actor.dead", actions: "force" },
            ],
          },
        },
      },
    },
    stopping: {
      description: "Refusing calls, while `onStop` has its grace period.",
      entry: ["askToStop", "armStopDeadline"],
      exit: "clearTimer",
      on: { end: "dead", crash: "dead", expire: { target: "dead", actions: "force" } },
    },
    dead: { type: "final", entry: ["leaveThread", "bury"] },
  },
});
