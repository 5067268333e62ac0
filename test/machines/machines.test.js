import fc from "fast-check";
import { failures, healthMachine, JOB_STATUSES, jobMachine, monitorMachine } from "troupe/machines";
import { describe, expect, test } from "vitest";
import { createActor, SimulatedClock, transition } from "xstate";
import { getShortestPaths } from "xstate/graph";
import { canBecome, initialJobSnapshot, stepJob } from "../../machines/job-steps.ts";

const exit1 = failures.exited(1);
const EVENTS = {
  admit: { type: "admit", ahead: false },
  admitAhead: { type: "admit", ahead: true },
  wait: { type: "wait" },
  start: { type: "start" },
  withdraw: { type: "withdraw" },
  stop: { type: "stop" },
  expire: { type: "expire", failure: failures.timedOut(1) },
  abort: { type: "abort", failure: failures.supervisorDied("") },
  exit0: { type: "end", failure: null, interrupted: false },
  exit1: { type: "end", failure: exit1, interrupted: false },
  cutShort: { type: "end", failure: null, interrupted: true },
  lastTry: { type: "explain", failure: exit1, retriesLeft: 0 },
  tryAgain: { type: "explain", failure: exit1, retriesLeft: 1 },
  hopeless: { type: "explain", failure: failures.queueTimedOut(1), retriesLeft: 1 },
};

// The model: where each event leads from each state. Any pair that is not listed must change nothing.
const P = (state) => `PENDING.${state}`;
const R = (state) => `RUNNING.${state}`;
const unstartedEnds = { exit0: P("finalizing"), exit1: P("finalizing"), cutShort: P("finalizing") };
const startedEnds = { exit0: "SUCCEEDED", exit1: R("finalizing"), cutShort: R("finalizing") };
const admitted = {
  ...unstartedEnds,
  start: R("active"),
  withdraw: P("queued"),
  stop: P("stopping"),
  expire: P("aborting"),
  abort: P("aborting"),
};
const finalizing = { lastTry: "FAILED", hopeless: "FAILED", tryAgain: P("queued") };
const MODEL = {
  [P("queued")]: { admit: P("preparing"), admitAhead: P("waiting"), stop: "STOPPED", abort: "FAILED" },
  [P("preparing")]: { ...admitted, wait: P("waiting") },
  [P("waiting")]: admitted,
  [P("stopping")]: { ...unstartedEnds, cutShort: "STOPPED", start: R("stopping"), withdraw: "STOPPED" },
  [P("aborting")]: { ...unstartedEnds, start: R("aborting"), withdraw: P("finalizing"), stop: P("stopping") },
  [P("finalizing")]: finalizing,
  [R("active")]: { ...startedEnds, stop: R("stopping"), expire: R("aborting"), abort: R("aborting") },
  [R("stopping")]: { ...startedEnds, cutShort: "STOPPED" },
  [R("aborting")]: { ...startedEnds, stop: R("stopping") },
  [R("finalizing")]: finalizing,
  SUCCEEDED: {},
  FAILED: {},
  STOPPED: {},
};

const nameOf = ({ value }) => (typeof value === "string" ? value : Object.entries(value)[0].join("."));
const statusOf = (state) => state.split(".")[0];
const leavesOf = (node) =>
  Object.values(node.states).flatMap((child) => (child.type === "compound" ? leavesOf(child) : child.path.join(".")));

describe("the job machine", () => {
  const paths = getShortestPaths(jobMachine, { events: Object.values(EVENTS) });

  test("has exactly the model's states, and every one can be reached", () => {
    expect(leavesOf(jobMachine).sort()).toEqual(Object.keys(MODEL).sort());
    expect(paths.map(({ state }) => nameOf(state)).sort()).toEqual(Object.keys(MODEL).sort());
  });

  test.each(paths.map((path) => [nameOf(path.state), path]))(
    "follows the model from %s, for every event",
    (name, { steps }) => {
      for (const [label, event] of Object.entries(EVENTS)) {
        const actor = createActor(jobMachine).start();
        for (const step of steps.slice(1)) actor.send(step.event);
        if (actor.getSnapshot().status === "active") actor.send(event);
        expect(nameOf(actor.getSnapshot()), label).toBe(MODEL[name][label] ?? name);
      }
    },
  );

  test("tells the store which changes of status there are", () => {
    const moves = Object.entries(MODEL).flatMap(([from, to]) =>
      Object.values(to).map((next) => `${statusOf(from)} ${statusOf(next)}`),
    );
    for (const from of JOB_STATUSES)
      for (const to of JOB_STATUSES) expect(canBecome(from, to)).toBe(moves.includes(`${from} ${to}`));
  });

  test("has cached steps that are XState's own, and leaves no deadline armed, for any run of events", () => {
    const property = fc.property(
      fc.array(fc.constantFrom(...Object.values(EVENTS)), { maxLength: 25, size: "max" }),
      (events) => {
        let [cached, real] = [initialJobSnapshot, createActor(jobMachine).getSnapshot()];
        let isArmed = false;
        for (const event of events) {
          if (real.status === "done") break;
          const step = stepJob(cached, event);
          const [next, actions] = transition(jobMachine, real, event);
          expect([step.snapshot.value, step.actions]).toEqual([next.value, actions.map(({ type }) => type)]);
          for (const action of step.actions) {
            if (/^arm|explainFailure/.test(action)) {
              expect(isArmed).toBe(false);
              isArmed = true;
            } else if (action === "clearDeadline") isArmed = false;
          }
          [cached, real] = [step.snapshot, next];
        }
        expect(isArmed && real.status === "done").toBe(false);
      },
    );
    fc.assert(property, { seed: 2, numRuns: 300 });
  });
});

describe("the health machine", () => {
  const input = { ticksToStart: 4, ticksToAnswer: 3 };
  const events = ["tick", "answer", "exit"].map((type) => ({ type }));

  /** The state that a history of events must lead to. */
  function expected(types) {
    const hasStarted = types.includes("answer");
    if (types.includes("exit")) return hasStarted ? "dead" : "failedToStart";
    const silence = types.length - 1 - types.lastIndexOf("answer");
    if (!hasStarted) return silence > input.ticksToStart ? "neverStarted" : "starting";
    if (silence > input.ticksToAnswer) return "unreachable";
    return silence > 1 ? "late" : "healthy";
  }

  test("reaches every state, and every event from each leads where its history says", () => {
    const paths = getShortestPaths(healthMachine, { input, events });
    expect([...new Set(paths.map(({ state }) => state.value))].sort()).toEqual(leavesOf(healthMachine).sort());
    for (const { state, steps } of paths.filter((path) => path.state.status === "active")) {
      const history = steps.slice(1).map((step) => step.event.type);
      for (const event of events)
        expect(transition(healthMachine, state, event)[0].value).toBe(expected([...history, event.type]));
    }
  });
});

test("the monitor machine ticks only while it has subjects, and once for any length of time that it missed", () => {
  const clock = new SimulatedClock();
  let pings = 0;
  const machine = monitorMachine.provide({ actions: { pingAll: () => pings++ } });
  const monitor = createActor(machine, { input: { pingIntervalMs: 10 }, clock }).start();
  const view = () => [
    monitor.getSnapshot().value,
    ...Object.values(monitor.getSnapshot().children).map((child) => child.getSnapshot().value),
  ];
  const limits = { ticksToStart: 9, ticksToAnswer: 3 };

  for (const subject of ["a", "b"]) monitor.send({ type: "watch", subject, limits });
  monitor.send({ type: "answer", subject: "a" });
  clock.increment(60_000);
  expect([pings, ...view()]).toEqual([1, "watching", "healthy", "starting"]);
  clock.increment(10);
  monitor.send({ type: "forget", subject: "b" });
  expect(view()).toEqual(["watching", "late"]);
  const { a } = monitor.getSnapshot().children;
  monitor.send({ type: "exit", subject: "a" });
  expect(a.getSnapshot().value).toBe("dead");
  monitor.send({ type: "forget", subject: "a" });
  clock.increment(100);
  expect([pings, ...view()]).toEqual([2, "idle"]);
});
