import type { FastifyInstance } from "fastify";
import { Counter, exponentialBuckets, Gauge, Histogram, Registry } from "prom-client";
import type { FinishedJobInfo } from "../jobs/job-info.js";
import type { ServerContext } from "./context.js";
import { described } from "./route-docs.js";

// From a millisecond to three days.
const SECONDS = exponentialBuckets(0.001, 4, 15);

/** Prometheus metrics. The registry is the server's own, so an app's metrics neither show here nor clash. */
export function addMetricsRoute(app: FastifyInstance, { runtime }: ServerContext): void {
  const registry = new Registry();
  const named = (name: string, help: string, ...labelNames: string[]) => ({
    name: `troupe_${name}`,
    help,
    labelNames,
    registers: [registry],
  });
  const jobs = new Gauge(named("jobs", "Stored jobs.", "status"));
  const capacity = new Gauge(named("resource_capacity", "What jobs may take.", "resource"));
  const used = new Gauge(named("resource_used", "What admitted jobs hold.", "resource"));
  const paused = new Gauge(named("paused", "1 while the queue is paused."));
  const writable = new Gauge(named("store_writable", "0 while the state folder cannot be written to."));
  const memory = new Gauge({ ...named("", "The server's resident memory."), name: "process_resident_memory_bytes" });
  const finished = new Counter(named("jobs_finished_total", "Jobs that have ended.", "status", "error_type"));
  const retried = new Counter(named("job_retries_total", "Failed attempts that another followed."));
  const waited = new Histogram({ ...named("job_wait_seconds", "From submit to first start."), buckets: SECONDS });
  const ran = new Histogram({ ...named("job_run_seconds", "From last start to end."), buckets: SECONDS });

  const onRetrying = (): void => retried.inc();
  const onFinished = ({ status, errorType, submittedAt, startedAt, endedAt, attempts }: FinishedJobInfo): void => {
    finished.inc({ status, error_type: errorType ?? "" });
    if (startedAt === null) return;
    waited.observe(((attempts[0]?.startedAt ?? startedAt) - submittedAt) / 1000);
    ran.observe((endedAt - startedAt) / 1000);
  };
  runtime.on("job.retrying", onRetrying).on("job.finished", onFinished);
  app.addHook("onClose", async () => void runtime.off("job.retrying", onRetrying).off("job.finished", onFinished));

  app.get("/metrics", described("Get Prometheus metrics", { replyType: "text/plain" }), async (_request, reply) => {
    const stats = await runtime.stats();
    for (const [status, count] of Object.entries(stats.jobs)) jobs.set({ status }, count);
    for (const [resource, use] of Object.entries(stats.resources)) {
      capacity.set({ resource }, use.total);
      used.set({ resource }, use.used);
    }
    paused.set(Number(stats.paused));
    writable.set(Number(stats.storeError === null));
    memory.set(process.memoryUsage.rss());
    return reply.type(registry.contentType).send(await registry.metrics());
  });
}
