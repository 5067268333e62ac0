import { readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { readLog } from "../../src/store/logs/read-log.ts";
import { ROOT, startHost } from "../support/host.js";
import { LAUNCHERS, openRuntime, startJob, tempDir, untilFile } from "../support/runtime.js";

async function collect(chunks) {
  const all = [];
  for await (const chunk of chunks) all.push(Buffer.from(chunk));
  return Buffer.concat(all);
}

function openLogs() {
  return readdirSync("/proc/self/fd").filter((fd) => {
    try {
      return readlinkSync(`/proc/self/fd/${fd}`).endsWith(".log");
    } catch {
      return false;
    }
  });
}

test("bytes that are not UTF-8 stay untouched in the file, read as text, and leave the exit code alone", async () => {
  const stateDir = tempDir();
  const job = await (await openRuntime({ stateDir })).submit({ entrypoint: "printf 'a\\377\\376b\\r\\n'; exit 3" });
  expect(await job.wait()).toMatchObject({ exitCode: 3, message: expect.stringContaining("a\ufffd\ufffdb") });
  expect(await job.logs()).toBe("a\ufffd\ufffdb\r\n");
  const bytes = Buffer.from([0x61, 0xff, 0xfe, 0x62, 0x0d, 0x0a]);
  expect(readFileSync(join(stateDir, "logs", readdirSync(join(stateDir, "logs"))[0]))).toEqual(bytes);
  expect(await collect(job.streamLogs())).toEqual(bytes);
});

test("a follower waits through PENDING, hears each line while the job runs, and ends after the last", async () => {
  const runtime = await openRuntime({ paused: true });
  const gate = join(tempDir(), "gate");
  const job = await runtime.submit({ entrypoint: `printf 'one\\303'; ${untilFile(gate)}; printf '\\251two'` });
  const follower = job.tailLogs()[Symbol.asyncIterator]();
  const first = follower.next();
  await runtime.resume();
  expect((await first).value).toBe("one");
  writeFileSync(gate, "");
  expect((await follower.next()).value).toBe("étwo");
  expect((await follower.next()).done).toBe(true);
  expect((await job.info()).status).toBe("SUCCEEDED");
});

test("followers are released when they leave, are aborted, or the runtime closes", async () => {
  const runtime = await openRuntime({ stateDir: tempDir() });
  const gate = join(tempDir(), "gate");
  const job = await startJob(runtime, `echo ready; ${untilFile(gate)}`);
  const controller = new AbortController();
  const aborted = collect(job.tailLogs({ signal: controller.signal })).catch((error) => error.name);
  const closed = collect(job.tailLogs()).catch((error) => error.code);
  await expect.poll(openLogs).toHaveLength(2);
  controller.abort();
  expect(await aborted).toBe("AbortError");
  await runtime.close();
  writeFileSync(gate, "");
  expect(await closed).toBe("RUNTIME_CLOSED");
  expect(openLogs()).toEqual([]);
});

test("ten million lines cost no memory, with one stalled follower and several that leave", async () => {
  const host = startHost(
    `const runtime = await createRuntime();
    const job = await runtime.submit({ entrypoint: "seq 10000000; sleep 600" });
    const held = () => (gc(), gc(), process.memoryUsage().heapUsed + process.memoryUsage().arrayBuffers);
    const stalled = job.tailLogs()[Symbol.asyncIterator]();
    await stalled.next();
    const before = held();
    await Promise.all([1, 2, 3, 4, 5].map(async () => { for await (const text of job.tailLogs()) break; }));
    let length = 0;
    for await (const text of job.tailLogs()) if ((length += text.length) === 78888897) break;
    const growth = held() - before;
    say({ growth, tail: await job.logs({ tail: 2 }), before: (await job.info()).status, after: (await job.stop()).status });
    await stalled.return();
    await runtime.close();`,
    { nodeOptions: ["--expose-gc"] },
  );
  const { growth, ...rest } = await host.heard();
  expect(rest).toEqual({ tail: "9999999\n10000000\n", before: "RUNNING", after: "STOPPED" });
  expect(growth).toBeLessThan(10e6);
  expect(await host.ended).toMatchObject({ exitCode: 0, stderr: "" });
});

test("a failure's message is bounded, however long the last line", async () => {
  const info = await (await openRuntime()).run({
    entrypoint: "head -c 5000000 /dev/zero | tr '\\0' x; echo END; exit 1",
  });
  expect(info.message).toMatch(/xEND$/);
  expect(info.message.length).toBeLessThan(20_100);
});

test("a tail is exactly the last lines of any text", async () => {
  const path = join(tempDir(), "any.log");
  const line = fc.oneof(
    fc.string(),
    fc.integer({ min: 30_000, max: 70_000 }).map((length) => "x".repeat(length)),
  );
  const property = fc.asyncProperty(fc.array(line, { maxLength: 8 }), fc.nat(10), async (lines, tail) => {
    const text = lines.join("\n");
    writeFileSync(path, text);
    const expected = tail === 0 ? "" : (text.match(/[^\n]*\n|[^\n]+/g) ?? []).slice(-tail).join("");
    expect((await collect(readLog(path, { start: 0, tail }))).toString()).toBe(expected);
  });
  await fc.assert(property, { seed: 1 });
});

describe.each(LAUNCHERS)("on the %s launcher", (launcher) => {
  test("a command that reopens /dev/stderr erases nothing, not even of earlier attempts", async () => {
    const entrypoint = "echo first; echo second > /dev/stderr; echo third | tee /dev/stdout; exit 1";
    const job = await (await openRuntime({ launcher })).submit({ entrypoint, retries: 1, retryDelayMs: 0 });
    await job.wait();
    expect(await job.logs()).toBe("first\nsecond\nthird\nthird\n".repeat(2));
  });

  test.each([undefined, 1024])(
    "jobs wait for descriptors, rather than fail or lose output (maxLogBytes: %s)",
    async (maxLogBytes) => {
      const source = `import { createRuntime } from "troupe";
        const runtime = await createRuntime(${JSON.stringify({ launcher, maxLogBytes })});
        const job = { entrypoint: "printf %600s first; sleep 0.2; echo last", resources: { cpus: 0 } };
        const outcomes = new Set();
        for (const each of await runtime.submitMany(Array(120).fill(job)))
          outcomes.add((await each.wait()).status + " " + (await each.logs()).trim());
        console.log(...outcomes);
        await runtime.close();`;
      const script = 'ulimit -n 200 && exec "$0" --input-type=module --eval "$1"';
      const { stdout } = await execa("sh", ["-c", script, process.execPath, source], { cwd: ROOT });
      expect(stdout).toBe("SUCCEEDED firstlast");
    },
  );

  test("a child that passes the output on is not killed as the entrypoint exits", async () => {
    const runtime = await openRuntime({ launcher });
    const logs = [];
    // The moment that it gets is short, so on a busy machine not every run is in time. Without it, none is.
    await expect
      .poll(async () => {
        const job = await runtime.submit({ entrypoint: "echo last words | { sleep 0.03; cat; } &" });
        await job.wait();
        logs.push(await job.logs());
        return logs;
      })
      .toContain("last words\n");
  });
});

test("a silent command costs no file", async () => {
  const stateDir = tempDir();
  const job = await (await openRuntime({ stateDir })).submit({ entrypoint: "true" });
  await job.wait();
  expect([await job.logs(), readdirSync(join(stateDir, "logs"))]).toEqual(["", []]);
});

test("a follower of one attempt leaves when that attempt ends", async () => {
  const gate = join(tempDir(), "gate");
  const entrypoint = `echo ready; ${untilFile(gate)}; exit 1`;
  const job = await startJob(await openRuntime(), { entrypoint, retries: 1, retryDelayMs: 600_000 });
  const follower = job.tailLogs({ attempt: 1 })[Symbol.asyncIterator]();
  expect((await follower.next()).value).toBe("ready\n");
  const [next, wait] = [follower.next(), job.wait({ timeoutMs: 600_000 })];
  writeFileSync(gate, "");
  expect((await next).done).toBe(true);
  await job.stop();
  expect((await wait).status).toBe("STOPPED");
});
