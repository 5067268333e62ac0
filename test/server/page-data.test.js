import { writeFileSync } from "node:fs";
import { join } from "node:path";
import ELK from "elkjs";
import fc from "fast-check";
import { healthMachine, jobMachine, monitorMachine } from "troupe/machines";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createMachine } from "xstate";
import { HistoryRecorder } from "../../src/server/history.ts";
import { readLogWindow } from "../../src/server/log-window.ts";
import { layOut } from "../../src/web/chart-layout.ts";
import { openRuntime, tempDir } from "../support/runtime.js";

describe("log windows", () => {
  function logOf(text, earlier = "") {
    const path = join(tempDir(), "log");
    writeFileSync(path, earlier + text);
    return { log: path, offset: Buffer.byteLength(earlier), size: Buffer.byteLength(text) };
  }

  test("meet exactly in both directions, split no character, and stay small", async () => {
    const stretch = fc.tuple(fc.constantFrom("\n", "a line\n", "é", "日本", "🎭", "x🎭"), fc.nat(40_000));
    const property = fc.asyncProperty(fc.array(stretch, { maxLength: 4 }), async (stretches) => {
      const whole = stretches.map(([piece, count]) => piece.repeat(count)).join("");
      const log = logOf(whole, "an earlier attempt\n");
      const forwards = [await readLogWindow(log, { from: 0 })];
      while (forwards.at(-1).end < log.size) forwards.push(await readLogWindow(log, { from: forwards.at(-1).end }));
      const backwards = [await readLogWindow(log, {})];
      while (backwards[0].start > 0) backwards.unshift(await readLogWindow(log, { to: backwards[0].start }));

      for (const windows of [forwards, backwards]) {
        expect(windows.map(({ text }) => text).join("") === whole).toBe(true);
        expect(Math.max(...windows.map(({ start, end }) => end - start))).toBeLessThanOrEqual(128 * 1024);
        expect(Math.max(...windows.map(({ text }) => text.split("\n").length))).toBeLessThanOrEqual(1001);
      }
    });
    await fc.assert(property, { seed: 7, numRuns: 15 });
  });

  test("are empty past the end, and for a job with no log", async () => {
    expect(await readLogWindow(logOf("abc"), { from: 99 })).toEqual({ start: 3, end: 3, size: 3, text: "" });
    const missing = { log: join(tempDir(), "none"), offset: 0, size: 0 };
    expect(await readLogWindow(missing, {})).toEqual({ start: 0, end: 0, size: 0, text: "" });
  });
});

describe("history", () => {
  async function recording() {
    const runtime = await openRuntime();
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval", "Date"] });
    onTestFinished(() => vi.useRealTimers());
    const history = new HistoryRecorder(runtime);
    await vi.advanceTimersByTimeAsync(0);
    return { runtime, history };
  }

  test("counts jobs that were deleted as soon as they finished", async () => {
    const { runtime, history } = await recording();
    await runtime.run({ entrypoint: "exit 1" });
    await runtime.delete((await runtime.run({ entrypoint: "true" })).id);
    await runtime.pause();
    await runtime.submit({ entrypoint: "true" });
    await vi.advanceTimersByTimeAsync(2000);
    expect(history.read(120).points).toMatchObject([
      { finished: { SUCCEEDED: 1, FAILED: 1, STOPPED: 0 }, pending: 1, running: 0 },
      { finished: { SUCCEEDED: 0, FAILED: 0, STOPPED: 0 }, pending: 1, running: 0 },
    ]);
  });

  test("gives a long span as few points, and forgets what is older than an hour", async () => {
    const { history } = await recording();
    await vi.advanceTimersByTimeAsync(2 * 3_600_000);
    const { from, to, points } = history.read(3600);
    expect(to - from).toBeGreaterThan(3_590_000);
    expect(points.length).toBeGreaterThanOrEqual(119);
    expect(points.length).toBeLessThanOrEqual(121);
    history.close();
    expect(vi.getTimerCount()).toBe(0);
  });
});

describe("chart layout", () => {
  const awkward = createMachine({
    id: "awkward",
    type: "parallel",
    on: { reset: "#awkward" },
    states: {
      left: {
        initial: "a",
        on: { back: ".a" },
        states: { a: { on: { up: "#awkward.left", on: "b" } }, b: {}, past: { type: "history" } },
      },
      right: { initial: "c", states: { c: { after: { 10: "d" } }, d: { always: { guard: "never", target: "c" } } } },
    },
  });
  const touches = ({ x, y }, box) =>
    x > box.x - 1 && x < box.x + box.width + 1 && y > box.y - 1 && y < box.y + box.height + 1;

  test.each([jobMachine, healthMachine, monitorMachine, awkward])("joins the states of $id", async (machine) => {
    const { states, arrows } = await layOut(machine, new ELK());
    const boxOf = (path) => states.find((state) => state.path === path);
    expect(arrows.length).toBeGreaterThan(2);
    for (const { from, to, points } of arrows) {
      expect(touches(points[0], boxOf(from)) && touches(points.at(-1), boxOf(to)), `${from} to ${to}`).toBe(true);
    }
  });
});
