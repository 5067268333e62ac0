import { enqueueActions, setup } from "xstate";
import { type HealthLimits, healthMachine } from "./health.js";

export type MonitorEvent =
  | { type: "watch"; subject: string; limits: HealthLimits }
  | { type: "forget"; subject: string }
  | { type: "answer"; subject: string }
  | { type: "exit"; subject: string };

/** Keeps one health machine for each subject, and ticks them while there are any. */
export const monitorMachine = setup({
  types: {
    input: {} as { pingIntervalMs: number },
    context: {} as { pingIntervalMs: number; subjects: string[] },
    events: {} as MonitorEvent,
  },
  actors: { health: healthMachine },
  delays: { pingInterval: ({ context }) => context.pingIntervalMs },
  guards: { hasNoSubjects: ({ context }) => context.subjects.length === 0 },
  actions: {
    pingAll: (): void => {},
    addSubject: enqueueActions(({ enqueue, context, event }) => {
      if (event.type !== "watch") return;
      enqueue.spawnChild("health", { id: event.subject, input: event.limits });
      enqueue.assign({ subjects: [...context.subjects, event.subject] });
    }),
    removeSubject: enqueueActions(({ enqueue, context, event }) => {
      enqueue.stopChild(event.subject);
      enqueue.assign({ subjects: context.subjects.filter((subject) => subject !== event.subject) });
    }),
    tellSubject: enqueueActions(({ enqueue, event }) => enqueue.sendTo(event.subject, { type: event.type })),
    tickAll: enqueueActions(({ enqueue, context }) => {
      for (const subject of context.subjects) enqueue.sendTo(subject, { type: "tick" });
    }),
  },
}).createMachine({
  id: "monitor",
  context: ({ input }) => ({ ...input, subjects: [] }),
  initial: "idle",
  states: {
    idle: { on: { watch: { target: "watching", actions: "addSubject" } } },
    watching: {
      always: { guard: "hasNoSubjects", target: "idle" },
      after: { pingInterval: { target: "watching", reenter: true, actions: ["tickAll", "pingAll"] } },
      on: {
        watch: { actions: "addSubject" },
        answer: { actions: "tellSubject" },
        exit: { actions: "tellSubject" },
        forget: { actions: "removeSubject" },
      },
    },
  },
});
