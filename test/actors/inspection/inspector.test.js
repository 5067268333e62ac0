import { inspect } from "node:util";
import { createInspector } from "@statelyai/inspect";
import { jobMachine } from "troupe/machines";
import { expect, test } from "vitest";
import { createActor, waitFor } from "xstate";
import { door } from "../../fixtures/actors/machines.js";
import { COUNTER, DOOR, errorOf, HOUSE } from "../../support/actors.js";
import { call, SITES } from "../../support/functions.js";
import { startHost } from "../../support/host.js";
import { createViewer } from "../../support/inspection.js";
import { openRuntime, startJob } from "../../support/runtime.js";

const LONG_JOB = "echo ready; sleep 60";

async function openWatched(options) {
  const viewer = createViewer();
  return { viewer, runtime: await openRuntime({ inspect: viewer.listen, ...options }) };
}

/** The events of one actor and its children, with ids in order of appearance, and no times. */
function comparable(events, name) {
  const { rootId } = events.find((event) => event.name === name);
  const ids = [];
  const idOf = (id) => id && (ids.includes(id) ? ids.indexOf(id) : ids.push(id) - 1);
  return JSON.parse(JSON.stringify(events.filter((event) => event.rootId === rootId))).map((event) => ({
    ...event,
    ...Object.fromEntries(["sessionId", "rootId", "parentId", "sourceId"].map((key) => [key, idOf(event[key])])),
    id: null,
    createdAt: /^\d+$/.test(event.createdAt),
    definition: event.definition && JSON.parse(event.definition),
    // Stately reads an announcement's snapshot a timer later, when the actor may have moved on.
    snapshot: event.type === "@xstate.actor" ? Object.keys(event.snapshot).includes("status") : event.snapshot,
  }));
}

async function statelyEventsOf(machine, id, drive) {
  const viewer = createViewer();
  await drive(createActor(machine, { id, inspect: createInspector({ send: viewer.listen }).inspect }).start());
  await viewer.until(id, { status: "done" });
  await new Promise((resolve) => setTimeout(resolve));
  return comparable(viewer.events, id);
}

test("a job's events are those of Stately's createInspector for the same run", async () => {
  const { runtime, viewer } = await openWatched();
  await runtime.run({ id: "report", entrypoint: "true" });
  const expected = await statelyEventsOf(jobMachine, "report", (actor) => {
    actor.send({ type: "admit", ahead: false });
    actor.send({ type: "start" });
    actor.send({ type: "end", failure: null, interrupted: false });
  });
  expect(expected).toHaveLength(9);
  expect(comparable(viewer.events, "report")).toEqual(expected);
  expect(JSON.parse(viewer.named("report").definition)).toEqual(jobMachine.config);
});

test("a user's machine and its child match Stately's too, also when fed into its inspector", async () => {
  const { runtime, viewer } = await openWatched();
  const stately = createViewer();
  runtime.inspect(createInspector({ send: stately.listen }).inspect);
  const drive = async (actor, untilLocked) => {
    for (const type of ["open", "close", "lock"]) await actor.send({ type });
    await untilLocked();
    await actor.send({ type: "remove" });
  };
  const handle = await runtime.actors.spawn({ ...DOOR, name: "front" });
  await drive(handle, () => handle.waitFor("locked"));
  await stately.until("default/front", { status: "done" });

  const expected = await statelyEventsOf(door, "default/front", (actor) =>
    drive(actor, () => waitFor(actor, (state) => state.matches("locked"))),
  );
  expect(expected.map(({ name }) => name)).toContain("bolt");
  expect(comparable(viewer.events, "default/front")).toEqual(expected);
  expect(comparable(stately.events, "default/front")).toEqual(expected);
});

test("a Stately inspector's sanitizer applies", async () => {
  const viewer = createViewer();
  const inspector = createInspector({ send: viewer.listen }, { sanitizeContext: () => "hidden" });
  const runtime = await openRuntime({ inspect: inspector.inspect });
  await (await runtime.actors.spawn({ ...DOOR, name: "front" })).send({ type: "open" });
  await viewer.until("default/front", { value: "open", context: "hidden" });
});

test.for([true, false])(
  "a late viewer gets each live machine of three threads (watched before: %s)",
  async (wasWatched) => {
    const early = createViewer();
    const runtime = await openRuntime({ supervisorThreads: 3, inspect: wasWatched ? early.listen : undefined });
    await Promise.all(Array.from({ length: 60 }, () => runtime.run({ entrypoint: "true" })));
    expect(early.events.length > 500).toBe(wasWatched);
    const jobs = [];
    for (const id of ["a", "b", "c"]) jobs.push(await startJob(runtime, { id, entrypoint: LONG_JOB }));
    await runtime.actors.spawn({ ...HOUSE, name: "home" });
    const supervisors = await runtime.actors.list({ namespace: "supervisors" });
    expect(new Set(supervisors.map(({ threadId }) => threadId)).size).toBe(3);

    const late = createViewer();
    const leave = runtime.inspect(late.listen);
    for (const { id } of jobs) {
      await late.until(id, { status: "active", value: { RUNNING: "active" } });
      expect(JSON.parse(late.named(id).definition)).toEqual(jobMachine.config);
    }
    await late.until("front", { value: "closed" });
    expect(late.named("front").parentId).toBe(late.named("default/home").sessionId);
    expect(late.named("monitor").snapshot.value).toBe("watching");
    // Three jobs, the house and its door, and the monitor with a child for each of four threads.
    expect(new Set(late.actors().map(({ sessionId }) => sessionId)).size).toBe(10);
    expect(late.actors()).toHaveLength(10);

    await jobs[0].stop();
    await late.until("a", { status: "done", value: "STOPPED" });
    leave();
    await jobs[1].stop();
    expect(late.named("b").snapshot.status).toBe("active");
  },
);

test("every actor gets a last snapshot, however it ends", async () => {
  const { runtime, viewer } = await openWatched();
  await runtime.run({ id: "flaky", entrypoint: "false", retries: 1, retryDelayMs: 0 });
  const attempts = viewer.actors().filter(({ name }) => name === "flaky");
  expect(attempts.map(({ snapshot }) => snapshot.status)).toEqual(["stopped", "done"]);

  await errorOf((await runtime.actors.spawn({ ...DOOR, name: "lost", ownThread: true })).send({ type: "exit" }));
  await viewer.until("default/lost", { status: "stopped", value: "closed" });
  await errorOf((await runtime.actors.spawn({ ...HOUSE, name: "burnt" })).send({ type: "burn" }));
  await viewer.until("default/burnt", { status: "error" });
  await viewer.until("front", { status: "stopped" });
  await runtime.actors.kill(await runtime.actors.spawn({ ...DOOR, name: "killed" }));
  await viewer.until("default/killed", { status: "stopped" });

  await runtime.close();
  expect(viewer.actors().filter(({ snapshot }) => snapshot.status === "active")).toEqual([]);
});

test("environment values and arguments stay out of the inspector, events and errors", async () => {
  const marker = "marker-7f3a";
  const { runtime, viewer } = await openWatched();
  const seen = [];
  for (const name of ["submitted", "started", "retrying", "finished"])
    runtime.on(`job.${name}`, (info) => seen.push(info));
  const runtimeEnv = { envVars: { SECRET: marker } };
  for (const entrypoint of ["true", "exit 3", ["no-such-program"]]) {
    const job = await runtime.submit({ entrypoint, runtimeEnv, retries: 1, retryDelayMs: 0 });
    seen.push(await job.result().catch((error) => error));
  }
  for (const site of Object.values(SITES).filter(({ inline }) => !inline)) {
    for (const exportName of ["where", "throwError", "absent"]) {
      const job = await runtime.submit({ ...call(exportName, marker), ...site, runtimeEnv });
      seen.push(await job.result().catch((error) => error));
    }
  }
  seen.push(await errorOf(runtime.submit({ entrypoint: "true", runtimeEnv: { envVars: { A: `${marker}\0` } } })));
  seen.push(await errorOf(runtime.actors.spawn({ ...COUNTER, args: [marker, new Function(`"${marker}"`)] })));
  const lock = await runtime.actors.spawn({ ...DOOR, name: "safe", args: [{ combination: marker }] });
  await lock.send({ type: "lock" });
  seen.push(await lock.waitFor("locked"), await runtime.actors.list());
  expect(seen.length).toBeGreaterThan(15);
  expect(inspect(seen, { depth: null })).not.toContain(marker);

  // A job that prints its own secret has it in its message, but the inspector is often somebody else's page.
  await runtime.run({ id: "loud", entrypoint: 'echo "$SECRET"; exit 1', runtimeEnv });
  expect(viewer.named("loud").events.at(-1).event.failure.errorType).toBe("JOB_ENTRYPOINT_COMMAND_ERROR");
  for (const exportName of ["echo", "throwValue"]) await runtime.run(call(exportName, marker));
  expect(JSON.stringify(viewer.events)).not.toContain(marker);
});

test("a context keeps a field that happens to be called input", async () => {
  const { runtime, viewer } = await openWatched();
  await runtime.actors.spawn({ ...DOOR, exportName: "form", name: "form" });
  await viewer.until("default/form", { context: { status: "draft", input: "typed so far" } });
});

test("a huge context is left out, and its state is not", async () => {
  const { runtime, viewer } = await openWatched();
  await runtime.actors.spawn({ ...DOOR, name: "big", args: [{ openings: "x".repeat(2 << 20) }] });
  await viewer.until("default/big", { value: "closed", context: "[too large to inspect]" });
});

test("a listener that throws does not disturb jobs", async () => {
  const host = startHost(`let uncaught = 0;
    process.on("uncaughtException", () => uncaught++);
    const runtime = await createRuntime({ inspect() { throw new Error("mine"); } });
    say([(await runtime.run({ entrypoint: "true" })).status, uncaught > 0]);`);
  expect(await host.heard()).toEqual(["SUCCEEDED", true]);
  await expect(openRuntime({ inspect: true })).rejects.toMatchObject({ code: "INVALID_INPUT", field: "inspect" });
});

test("a job that ends without being admitted is shown too", async () => {
  const viewer = createViewer();
  const runtime = await openRuntime({ inspect: viewer.listen, paused: true });
  await runtime.run({ id: "huge", entrypoint: "true", resources: { cpus: 100 } });
  await (await runtime.submit({ id: "unwanted", entrypoint: "true" })).stop();
  expect(viewer.named("huge").events[0].snapshot.value).toEqual({ PENDING: "queued" });
  expect(viewer.named("huge").snapshot).toMatchObject({ value: "FAILED", status: "done" });
  expect(viewer.named("unwanted").snapshot).toMatchObject({ value: "STOPPED", status: "done" });
});
