import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { actorMachine } from "troupe/machines";
import { describe, expect, test } from "vitest";
import { getShortestPaths } from "xstate/graph";
import { COUNTER, DIARIST, errorOf, linesOf } from "../../support/actors.js";
import { startHost } from "../../support/host.js";
import { openRuntime, startJob, tempDir } from "../../support/runtime.js";

const openActors = async (options) => (await openRuntime({ actorThreads: 1, ...options })).actors;
const tempFile = () => join(tempDir(), "file");
const untilHealth = (actors, handle, health) =>
  expect.poll(async () => (await actors.info(handle)).health).toBe(health);

describe("names", () => {
  test("a name has one holder in its namespace, and is freed when that actor ends", async () => {
    const actors = await openActors();
    const first = await actors.spawn({ ...COUNTER, name: "__proto__", args: [1] });
    await actors.spawn({ ...COUNTER, name: "__proto__", namespace: "web", args: [2] });
    await expect(actors.spawn({ ...COUNTER, name: "__proto__" })).rejects.toMatchObject({ code: "ACTOR_NAME_TAKEN" });
    expect(await (await actors.get("__proto__", { namespace: "web" })).increment(0)).toBe(2);

    await actors.kill(first);
    expect(await actors.get("__proto__")).toBeUndefined();
    await actors.spawn({ ...COUNTER, name: "__proto__" });
    await expect(first.increment()).rejects.toMatchObject({ code: "ACTOR_DIED" });
  });

  test("racing getOrSpawn calls share one actor, which begins only after the last holder's clean-up", async () => {
    const diary = tempFile();
    const actors = await openActors();
    const race = () =>
      Promise.all(Array.from({ length: 20 }, () => actors.getOrSpawn({ ...DIARIST, name: "one", args: [diary] })));
    const handles = await race();
    expect((await Promise.all(handles.map((handle) => handle.increment()))).at(-1)).toBe(20);
    const [, [successor]] = await Promise.all([actors.kill(handles[0]), race()]);
    expect(await successor.increment()).toBe(1);
    expect(linesOf(diary)).toEqual(["start", "stop", "start"]);
  });

  test("the list has the monitor, supervisors and users' actors, which never share a thread with them", async () => {
    const runtime = await openRuntime();
    const job = await startJob(runtime, "echo ready; sleep 60");
    const counter = await runtime.actors.spawn({ ...COUNTER, name: "hits", namespace: "web" });
    const [monitor, supervisor, hits] = await runtime.actors.list();
    expect(monitor).toMatchObject({ kind: "monitor", namespace: "system", name: "monitor", threadId: 0 });
    expect(supervisor).toMatchObject({ kind: "supervisor", name: job.id, health: "healthy", restarts: 0 });
    expect(hits).toEqual({
      kind: "class",
      namespace: "web",
      name: "hits",
      threadId: await counter.threadId(),
      health: "healthy",
      lastPingAt: expect.any(Number),
      restarts: 0,
    });
    expect(hits.threadId).not.toBe(supervisor.threadId);
  });

  test("a supervisor tells its state until it ends", async () => {
    const runtime = await openRuntime();
    const job = await startJob(runtime, "echo ready; sleep 60");
    const supervisor = await runtime.actors.get(job.id, { namespace: "supervisors" });
    expect(await supervisor.state()).toEqual({ RUNNING: "active" });
    await runtime.actors.kill(supervisor);
    expect((await job.wait()).errorType).toBe("JOB_SUPERVISOR_ACTOR_DIED");
    await expect(supervisor.state()).rejects.toMatchObject({ code: "ACTOR_DIED" });
  });
});

describe("crashes", () => {
  test("a thread that dies in the middle of a call rejects it, and takes only its own actors along", async () => {
    const actors = await openActors();
    const [counter, neighbour] = [await actors.spawn(COUNTER), await actors.spawn(COUNTER)];
    const loner = await actors.spawn({ ...COUNTER, ownThread: true });
    const calls = [errorOf(neighbour.untilOpened()), counter.increment(), errorOf(counter.exit(3))];
    const died = { code: "ACTOR_DIED", message: expect.stringContaining("exited with code 3") };
    expect(await Promise.all(calls)).toMatchObject([died, 1, died]);
    await expect(counter.increment()).rejects.toMatchObject(died);
    expect(await loner.increment()).toBe(1);
    expect(await (await actors.spawn(COUNTER)).increment()).toBe(1);
  });

  test("an uncaught error is the cause of the death", async () => {
    const error = await errorOf((await (await openActors()).spawn(COUNTER)).throwLater());
    expect(error).toMatchObject({ code: "ACTOR_DIED", cause: { name: "RangeError", message: "from a timer" } });
  });

  test("a handle stays valid across restarts, whose back-off doubles, until none is left", async () => {
    const actors = await openActors();
    const counter = await actors.spawn({ ...COUNTER, args: [10], maxRestarts: 2, restartDelayMs: 150 });
    for (const [restarts, backOffMs] of [
      [1, 150],
      [2, 300],
    ]) {
      const before = Date.now();
      await expect(counter.exit(1)).rejects.toMatchObject({ code: "ACTOR_UNAVAILABLE" });
      expect(await actors.info(counter)).toMatchObject({ health: "restarting", restarts });
      expect(await Promise.all([counter.increment(), counter.increment()])).toEqual([11, 12]);
      expect(Date.now() - before).toBeGreaterThanOrEqual(backOffMs);
    }
    await expect(counter.exit(1)).rejects.toMatchObject({ code: "ACTOR_DIED" });
    expect(await actors.list({ namespace: "default" })).toEqual([]);
  });

  test("restarts from before restartPeriodMs do not count", async () => {
    const actors = await openActors();
    const counter = await actors.spawn({ ...COUNTER, maxRestarts: 1, restartPeriodMs: 5, restartDelayMs: 10 });
    for (let crash = 0; crash < 3; crash++)
      await expect(counter.exit(1)).rejects.toMatchObject({ code: "ACTOR_UNAVAILABLE" });
    expect(await counter.increment()).toBe(1);
  });

  test("a constructor's error fails the spawn, and later uses up restarts", async () => {
    const actors = await openActors();
    const diary = tempFile();
    const spawn = () => actors.spawn({ ...DIARIST, name: "fragile", args: [diary], maxRestarts: 3, restartDelayMs: 1 });
    writeFileSync(`${diary}.broken`, "");
    await expect(spawn()).rejects.toMatchObject({ name: "SyntaxError", code: "E_BROKEN" });
    rmSync(`${diary}.broken`);
    const diarist = await spawn();
    writeFileSync(`${diary}.broken`, "");
    await errorOf(diarist.exit(1));
    await expect(diarist.increment()).rejects.toMatchObject({ code: "ACTOR_DIED", cause: { code: "E_BROKEN" } });
    expect(await actors.info(diarist)).toMatchObject({ health: "dead", restarts: 3 });
  });

  test("an actor that never gets ready fails at startTimeoutMs", async () => {
    const actors = await openActors({ startTimeoutMs: 300 });
    await expect(actors.spawn({ ...COUNTER, exportName: "NeverReady" })).rejects.toThrow("startTimeoutMs of 300");
  });

  test("being busy is not being dead, unless the actor says so", async () => {
    const actors = await openActors({ pingTimeoutMs: 50 });
    const path = tempFile();
    const [patient, strict] = await Promise.all([
      actors.spawn(COUNTER),
      actors.spawn({ ...COUNTER, ownThread: true, pingTimeoutMs: 2000 }),
    ]);
    const answer = patient.block(path);
    await untilHealth(actors, patient, "late");
    await expect(strict.block(path)).rejects.toThrow("pingTimeoutMs of 2000");
    writeFileSync(path, "");
    expect(await answer).toBe("released");
    await untilHealth(actors, patient, "healthy");
  });
});

describe("ending", () => {
  test("kill answers earlier calls that can be, rejects the rest, runs onStop and restarts nothing", async () => {
    const actors = await openActors();
    const diary = tempFile();
    const diarist = await actors.spawn({ ...DIARIST, args: [diary], maxRestarts: Infinity });
    const calls = [diarist.increment(), errorOf(diarist.untilOpened()), errorOf(diarist.increment())];
    await Promise.all([actors.kill(diarist), actors.kill(diarist)]);
    const killed = { code: "ACTOR_DIED", message: expect.stringContaining("it was killed") };
    expect(await Promise.all(calls)).toMatchObject([1, killed, killed]);
    expect(linesOf(diary)).toEqual(["start", "stop"]);
    expect(await actors.info(diarist)).toMatchObject({ health: "dead", restarts: 0 });
  });

  test("an onStop that throws or hangs does not save its actor, or harm a neighbour", async () => {
    const actors = await openActors();
    const neighbour = await actors.spawn(COUNTER);
    const throwing = await actors.spawn({ ...DIARIST, args: [tempFile(), "throw"] });
    await expect(actors.kill(throwing)).rejects.toThrow("could not flush");
    await actors.kill(await actors.spawn({ ...DIARIST, args: [tempFile(), "hang"], stopGraceMs: 20 }));
    expect(await actors.list({ namespace: "default" })).toHaveLength(1);
    expect(await neighbour.increment()).toBe(1);
  });

  test("a shared thread is ended to kill the actor that blocks it, but not to kill another", async () => {
    const actors = await openActors();
    const [path, diary] = [tempFile(), tempFile()];
    const spawn = (options) => actors.spawn({ ...COUNTER, stopGraceMs: 10, ...options });
    const [blocker, bystander, survivor] = [await spawn(), await spawn(), await spawn({ maxRestarts: 1 })];
    const blocked = errorOf(blocker.block(path, diary));
    await expect.poll(() => linesOf(diary)).toEqual(["blocking"]);
    await actors.kill(bystander);
    await actors.kill(blocker);
    expect(await blocked).toMatchObject({ code: "ACTOR_DIED", message: expect.stringContaining("it was killed") });
    await expect(survivor.increment()).rejects.toThrow(
      `blocked by Actor "default/${(await actors.info(blocker)).name}"`,
    );
    expect(await survivor.increment()).toBe(1);
  });

  test("an actor can be killed while it starts or backs off", async () => {
    const actors = await openActors();
    const spawning = errorOf(actors.spawn({ ...COUNTER, name: "early" }));
    await actors.kill(await actors.get("early"));
    expect(await spawning).toMatchObject({ code: "ACTOR_DIED" });

    const counter = await actors.spawn({ ...COUNTER, maxRestarts: 1, restartDelayMs: 600_000 });
    await errorOf(counter.exit(1));
    const held = errorOf(counter.increment());
    await actors.kill(counter);
    expect(await held).toMatchObject({ code: "ACTOR_DIED" });
  });

  test("close runs onStop, rejects calls, and leaves no thread", async () => {
    const diary = tempFile();
    const host = startHost(`const runtime = await createRuntime();
      const diarist = await runtime.actors.spawn({ module: "${DIARIST.module}", exportName: "Diarist", args: ["${diary}"] });
      const call = diarist.untilOpened().catch(({ code }) => code);
      await runtime.close();
      const spawn = runtime.actors.spawn({ module: "x.js" }).catch(({ code }) => code);
      say([await call, await spawn, process.report.getReport().workers.length]);`);
    expect(await host.heard()).toEqual(["RUNTIME_CLOSED", "RUNTIME_CLOSED", 0]);
    expect(linesOf(diary)).toEqual(["start", "stop"]);
  });
});

test("a kill leads from every state of the lifecycle to its end, whatever restarts are left", () => {
  const plain = ["spawn", "ready", "restart", "kill", "end"].map((type) => ({ type }));
  const events = [...plain, ...["crash", "expire"].map((type) => ({ type, restartsLeft: 1 }))];
  const states = getShortestPaths(actorMachine, { events }).map(({ state }) => state);
  expect(states).toHaveLength(7);
  for (const fromState of states.filter((state) => !state.matches("named"))) {
    const killed = getShortestPaths(actorMachine, { events: [{ type: "kill" }], fromState }).at(-1).state;
    const later = getShortestPaths(actorMachine, { events, fromState: killed }).map(({ state }) => state.value);
    expect(later.filter((value) => value !== "stopping")).toEqual(["dead"]);
  }
});
