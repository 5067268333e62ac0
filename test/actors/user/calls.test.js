import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import fc from "fast-check";
import { getActor, TroupeError } from "troupe";
import { describe, expect, test } from "vitest";
import { collectGarbage } from "../../fixtures/actors/classes.js";
import { COUNTER, DOOR, errorOf, fixture, HOUSE } from "../../support/actors.js";
import { TYPESCRIPT_LOADERS } from "../../support/functions.js";
import { startHost } from "../../support/host.js";
import { openRuntime, tempDir } from "../../support/runtime.js";

const openActors = async (options) => (await openRuntime({ actorThreads: 1, ...options })).actors;
const spawnCounter = async (options) => (await openActors()).spawn({ ...COUNTER, ...options });

describe("calls", () => {
  test("ten thousand pipelined calls are answered in order", async () => {
    const counter = await spawnCounter({ args: [5] });
    const counts = await Promise.all(Array.from({ length: 10_000 }, () => counter.increment(1)));
    expect(counts).toEqual(counts.map((_, index) => index + 6));
  });

  test("calls begin in order, and never more than maxConcurrency at once", async () => {
    const actors = await openActors();
    const plans = fc.array(fc.nat(3), { minLength: 1, maxLength: 30 });
    const property = fc.asyncProperty(fc.constantFrom(undefined, 3), plans, async (maxConcurrency, plan) => {
      const counter = await actors.spawn({ ...COUNTER, maxConcurrency });
      // The first call leaves at once, and the others together.
      void counter.echo();
      const running = await Promise.all(plan.map((ticks, index) => counter.work(index, ticks + 1)));
      expect(Math.max(...running)).toBe(Math.min(maxConcurrency ?? 1, plan.length));
      expect(await counter.log()).toEqual(plan.map((_, index) => index));
    });
    await fc.assert(property, { seed: 1, numRuns: 30 });
  });

  test("values follow structured clone, and are copied at the call", async () => {
    const counter = await spawnCounter();
    const anything = fc.anything({ withBigInt: true, withDate: true, withMap: true, withSet: true });
    const property = fc.asyncProperty(anything, async (value) => {
      expect(await counter.echo(value)).toEqual(structuredClone(value));
    });
    await fc.assert(property, { seed: 2 });

    const bytes = Buffer.alloc(16 << 20, 7);
    expect((await counter.echo(bytes)).equals(bytes)).toBe(true);
    const value = { version: 1 };
    const echoed = counter.echo(value);
    value.version = 2;
    expect(await echoed).toEqual({ version: 1 });
  });

  test("a value that cannot be copied fails its own call alone, and is not quoted", async () => {
    const counter = await spawnCounter();
    const calls = [counter.increment(), errorOf(counter.echo(() => "hunter2")), errorOf(counter.giveFunction())];
    const [first, argument, result] = await Promise.all(calls);
    expect([first, await counter.increment()]).toEqual([1, 2]);
    expect(argument).toMatchObject({ code: "INVALID_INPUT", message: expect.stringContaining("argument of echo()") });
    expect(result).toMatchObject({ code: "INVALID_INPUT", message: expect.stringContaining("of giveFunction()") });
    expect(inspect(argument)).not.toContain("hunter2");
  });

  test("a method's error keeps its fields, and the actor lives", async () => {
    const counter = await spawnCounter({ args: [1] });
    const error = await errorOf(counter.fail());
    expect(error).toMatchObject({ name: "TypeError", message: "no good", code: "E_NO_GOOD", status: 418 });
    expect(error.cause.message).toBe("the root");
    expect(error.stack).toContain("classes.js");
    await expect(counter.reject("a string")).rejects.toBe("a string");
    await expect(counter.incremnet()).rejects.toThrow(/no method "incremnet".* increment, echo/);
    expect(await counter.increment()).toBe(2);
  });

  test("a getter that throws fails its own call alone", async () => {
    const counter = await spawnCounter();
    await expect(counter.failUnreadably()).rejects.toThrow("cannot be read");
    await expect(counter.trap()).rejects.toThrow("from a getter");
    await expect(
      counter.echo({
        get part() {
          throw new RangeError("no part");
        },
      }),
    ).rejects.toMatchObject({ code: "INVALID_INPUT", message: expect.stringContaining("cannot be copied (no part)") });
    expect(await counter.increment()).toBe(1);
  });

  test("an AggregateError keeps its errors", async () => {
    const { errors } = await errorOf((await spawnCounter()).failAll());
    expect(errors.map(String)).toEqual(["TypeError: one", "RangeError: two"]);
  });

  test("a garbage collection on both sides in the middle of a call does not disturb it", async () => {
    const path = join(tempDir(), "go");
    const answer = (await spawnCounter()).untilFile(path);
    for (let round = 0; round < 3; round++) {
      collectGarbage();
      await new Promise(setImmediate);
    }
    writeFileSync(path, "");
    expect(await answer).toBe("seen");
  });

  test("an answer does not wait for a slow call that was sent with it", async () => {
    const path = join(tempDir(), "go");
    const counter = await spawnCounter();
    // The first call leaves at once, and the others together.
    const [, quick, slow] = [counter.increment(), counter.increment(), counter.block(path)];
    expect(await quick).toBe(2);
    writeFileSync(path, "");
    expect(await slow).toBe("released");
  });

  test("a call times out, and never runs if it had not begun", async () => {
    const actors = await openActors();
    const path = join(tempDir(), "go");
    const counter = await actors.spawn({ ...COUNTER, name: "slow" });
    const [impatient, bystander] = [await actors.get("slow", { callTimeoutMs: 30 }), await actors.spawn(COUNTER)];
    const first = counter.untilFile(path);
    await expect(impatient.increment()).rejects.toMatchObject({ code: "ACTOR_TIMED_OUT" });
    await bystander.echo("the thread has heard of the timeout");
    writeFileSync(path, "");
    await first;
    expect(await counter.increment()).toBe(1);
  });

  test("a full mailbox refuses calls until there is room", async () => {
    const path = join(tempDir(), "go");
    const counter = await spawnCounter({ mailboxLimit: 2 });
    const calls = [counter.untilFile(path), counter.increment()];
    await expect(counter.increment()).rejects.toMatchObject({ code: "ACTOR_MAILBOX_FULL" });
    writeFileSync(path, "");
    await Promise.all(calls);
    expect(await counter.increment()).toBe(2);
  });

  test("actors find and call each other, on one thread and across threads", async () => {
    const actors = await openActors();
    const caller = await actors.spawn({ ...COUNTER, name: "caller" });
    await actors.spawn({ ...COUNTER, name: "near", args: [10] });
    await actors.spawn({ ...COUNTER, name: "far", namespace: "away", args: [20], ownThread: true });
    expect(await caller.relay("near", {}, "increment", 1)).toBe(11);
    expect(await caller.relay("far", { namespace: "away" }, "increment", 2)).toBe(22);
    expect(await caller.relay("far", {}, "increment")).toBeUndefined();
    await expect(caller.relay("near", {}, "fail")).rejects.toMatchObject({ name: "TypeError", code: "E_NO_GOOD" });

    const deadlock = await errorOf(caller.relay("caller", { callTimeoutMs: 30 }, "increment"));
    expect(deadlock).toBeInstanceOf(TroupeError);
    expect(deadlock.code).toBe("ACTOR_TIMED_OUT");
    await expect(getActor("near")).rejects.toThrow("runtime.actors.get()");
  });
});

describe("machines", () => {
  test("a machine takes its input and events, and can be waited for", async () => {
    const actors = await openActors();
    const door = await actors.spawn({ ...DOOR, args: [{ openings: 2 }] });
    expect(await actors.info(door)).toMatchObject({ kind: "machine" });
    expect(await door.send({ type: "open" })).toMatchObject({ context: { openings: 3 }, tags: ["draughty"] });
    const locked = door.waitFor("locked");
    await Promise.all([door.send({ type: "close" }), door.send({ type: "lock" })]);
    expect((await locked).value).toBe("locked");
    await expect(door.send("open")).rejects.toMatchObject({ code: "INVALID_INPUT" });
  });

  test("waitFor takes a state in each of XState's forms, and refuses one that the machine lacks", async () => {
    const form = await (await openActors()).spawn({ ...DOOR, exportName: "form" });
    for (const state of [undefined, null, "editting", "editing.nope", { editing: "nope" }, { editing: undefined }])
      await expect(form.waitFor(state)).rejects.toMatchObject({
        code: "INVALID_INPUT",
        message: expect.stringContaining("are: editing, sent"),
      });
    for (const state of ["editing", "editing.v1\\.0", { editing: {} }])
      expect((await form.waitFor(state)).value).toEqual({ editing: "v1.0" });
  });

  test("a final state ends the actor, and its output can still be read", async () => {
    const actors = await openActors();
    const door = await actors.spawn({ ...DOOR, name: "door", args: [{ openings: 7 }], maxRestarts: 1 });
    const done = { status: "done", value: "gone", output: 7 };
    expect(await Promise.all([door.waitFor("open"), door.send({ type: "remove" })])).toMatchObject([done, done]);
    await expect.poll(() => actors.get("door")).toBeUndefined();
    expect(await door.getSnapshot()).toMatchObject(done);
    await expect(door.send({ type: "open" })).rejects.toMatchObject({ code: "ACTOR_DIED" });
  });

  test("a machine that throws is restarted, and its neighbours go on", async () => {
    const actors = await openActors();
    const [door, counter] = [await actors.spawn({ ...DOOR, maxRestarts: 1 }), await actors.spawn(COUNTER)];
    await counter.increment();
    const smash = () => errorOf(door.send({ type: "smash" }));
    expect(await smash()).toMatchObject({ code: "ACTOR_UNAVAILABLE", cause: { message: "smashed" } });
    expect((await door.getSnapshot()).value).toBe("closed");
    expect(await smash()).toMatchObject({ code: "ACTOR_DIED" });
    expect(await counter.increment()).toBe(2);
    await expect(actors.spawn({ ...DOOR, exportName: "stillborn" })).rejects.toThrow("no context");
  });

  test("a context that cannot be cloned comes back as JSON", async () => {
    const house = await (await openActors()).spawn(HOUSE);
    expect((await house.getSnapshot()).context).toMatchObject({ front: { id: "front" }, loop: { size: 1 } });
  });
});

describe("modules", () => {
  const greetFrom = (name) => `const { actors } = await createRuntime();
    const greeter = await actors.spawn({ module: "${fixture(name)}" });
    say(await greeter.greet("Ada"));`;

  test("CommonJS loads, a call keeps the program alive, and an idle actor does not", async () => {
    const host = startHost(greetFrom("greeter.cjs"));
    expect(await host.heard()).toBe("Hello, Ada");
    expect((await host.ended).exitCode).toBe(0);
  });

  test.for(TYPESCRIPT_LOADERS)("TypeScript loads under %j", async ([nodeOptions]) => {
    expect(await startHost(greetFrom("greeter.ts"), { nodeOptions }).heard()).toBe("Hello, Ada");
  });

  test("what a call prints comes before its answer, and is not lost when the program then ends", async () => {
    const { ended } = startHost(`const { actors } = await createRuntime();
      await (await actors.spawn(${JSON.stringify(COUNTER)})).print();
      console.log("answered");`);
    expect(await ended).toMatchObject({ stdout: "one\ntwo\nthree\nanswered", stderr: "careful" });
  });

  test.for([
    [{ module: "no-such-file.js" }, /no-such-file\.js does not exist/],
    [{ exportName: "Countr" }, /no export "Countr".*Counter/],
    [{ exportName: "notAClass" }, /must be a class or an XState machine/],
    [{ namespace: "supervisors" }, /^namespace is one of the runtime's own/],
    [{ name: "a\nb" }, /^name must be/],
    [{ maxRestarts: -1 }, /^maxRestarts must be/],
    [{ pingTimeoutMs: 100 }, /^pingTimeoutMs needs ownThread/],
    [{ args: [Symbol()] }, /^args holds something/],
    [{ restarts: 1 }, /^restarts is not a known field/],
  ])("spawning with %o is refused", async ([options, message]) => {
    const actors = await openActors();
    const error = await errorOf(actors.spawn({ ...COUNTER, ...options }));
    expect(error).toMatchObject({ code: "INVALID_INPUT", message: expect.stringMatching(message) });
    expect(await actors.list({ namespace: "default" })).toEqual([]);
  });
});
