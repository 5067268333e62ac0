import fc from "fast-check";
import { custodyMachine, failures, queueMachine } from "troupe/machines";
import { expect, test } from "vitest";
import { initialTransition, transition } from "xstate";
import { custodySteps } from "../../machines/custody.ts";
import { queueSteps } from "../../machines/queue.ts";

/** The actions that a run of events sets off, checked against XState's own at each step. */
function actionsOf(machine, steps, events) {
  let [cached, real] = [steps.initial, initialTransition(machine)[0]];
  return events.flatMap((event) => {
    if (real.status === "done") return [];
    const step = steps.step(cached, event);
    const [next, actions] = transition(machine, real, event);
    expect([step.snapshot.value, step.actions]).toEqual([next.value, actions.map(({ type }) => type)]);
    [cached, real] = [step.snapshot, next];
    return step.actions.map((action) => [action, event]);
  });
}

const runsOf = (event) => fc.array(event, { maxLength: 20, size: "max" });
const ofType = (...types) => fc.record({ type: fc.constantFrom(...types) });

test("a queued job holds a ticket only when nothing else holds it back, and leaves nothing armed", () => {
  const waits = { isMisfit: fc.boolean(), hasDependencies: fc.boolean(), isDelayed: fc.boolean() };
  const event = fc.oneof(
    ofType("enter", "admit", "stop", "close"),
    fc.record({ type: fc.constant("check"), ...waits }),
    fc.constant({ type: "abort", failure: failures.queueTimedOut(1) }),
  );
  const property = fc.property(runsOf(event), (events) => {
    const held = new Set();
    for (const [action, cause] of actionsOf(queueMachine, queueSteps, [...events, { type: "stop" }])) {
      const [, verb, thing] = /^([a-z]+)(.*)/.exec(action);
      if (action === "takeTicket")
        expect(cause).toMatchObject({ isMisfit: false, hasDependencies: false, isDelayed: false });
      if (verb === "end") expect([...held]).toEqual([]);
      else if (verb === "arm" || verb === "take") expect(held.size).toBeLessThan(held.add(thing).size);
      else expect(held.delete(thing)).toBe(true);
    }
    expect([...held]).toEqual([]);
  });
  fc.assert(property, { seed: 12, numRuns: 300 });
});

test("an attempt starts at most once, only when stored and launched, and is reported as over at most once", () => {
  const event = fc.oneof(
    { weight: 3, arbitrary: ofType("stored", "launch", "turn") },
    { weight: 1, arbitrary: ofType("wait", "start", "end", "withdraw", "recall", "stop", "conclude", "detach") },
  );
  const property = fc.property(runsOf(event), (events) => {
    const done = actionsOf(custodyMachine, custodySteps, events);
    const named = (pattern) => done.filter(([action]) => pattern.test(action));
    for (const once of [/startAttempt/, /reportStart/, /reportEnd|reportWithdrawal/])
      expect(named(once).length).toBeLessThanOrEqual(1);
    expect(named(/reportStart|reportWithdrawal/).length).toBeLessThanOrEqual(1);
    for (const [, turn] of named(/startAttempt/)) {
      const before = events.slice(0, events.indexOf(turn)).map(({ type }) => type);
      expect(before).toEqual(expect.arrayContaining(["stored", "launch"]));
      expect(before).not.toContain("stop");
    }
  });
  fc.assert(property, { seed: 13, numRuns: 300 });
});
