import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { kubernetes } from "troupe/executors";
import { expect, onTestFinished, test } from "vitest";
import { openRuntime, tempDir, untilStatus } from "../support/runtime.js";

/** The test cluster has no metrics server, so this stands in for an API server whose pods all run and use 63 MiB. */
async function startApiServer() {
  const pods = new Map();
  const server = createServer(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, "http://api");
    if (searchParams.has("watch") || pathname.endsWith("/log")) return response.end();
    if (request.method === "DELETE") pods.delete(pathname.split("/").at(-1));
    if (request.method === "POST") {
      const { metadata } = await json(request);
      const status = { containerStatuses: [{ name: "job", state: { running: {} } }] };
      pods.set(metadata.name, { metadata, status, containers: [{ name: "job", usage: { memory: "64512Ki" } }] });
    }
    response.end(JSON.stringify({ items: [...pods.values()], metadata: {} }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  const kubeconfig = join(tempDir(), "kubeconfig");
  const cluster = { server: `http://127.0.0.1:${server.address().port}`, "insecure-skip-tls-verify": true };
  const contexts = [{ name: "test", context: { cluster: "test" } }];
  const config = {
    apiVersion: "v1",
    clusters: [{ name: "test", cluster }],
    users: [],
    contexts,
    "current-context": "test",
  };
  writeFileSync(kubeconfig, JSON.stringify(config));
  return kubeconfig;
}

async function submitWithLimit(megabytes) {
  const options = { image: "busybox", kubeconfig: await startApiServer(), pollIntervalMs: 20, stuckTimeoutMs: 100 };
  const runtime = await openRuntime({ executors: { pods: kubernetes(options) } });
  return runtime.submit({ entrypoint: "work", executor: "pods", memoryLimitBytes: megabytes * 2 ** 20 });
}

test("a pod that metrics show stalled at its memory limit is MEMLIMIT", async () => {
  const job = await submitWithLimit(64);
  expect(await job.wait()).toMatchObject({ errorType: "JOB_MEMORY_LIMIT", exitReason: "MEMLIMIT" });
});

test("a pod with room below its limit is left alone", async () => {
  const job = await submitWithLimit(128);
  await untilStatus(job, "RUNNING");
  await expect(job.wait({ timeoutMs: 500 })).rejects.toMatchObject({ code: "WAIT_TIMED_OUT" });
});
