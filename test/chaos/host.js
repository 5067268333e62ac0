// The program under attack. It does what the driver asks, and tells it whatever the runtime acknowledges.
import { readdirSync } from "node:fs";
import { createRuntime } from "troupe";
import { oldLogOf } from "../support/history.js";
import { HEAVY_JOB, strikeHistoryCall } from "../support/history-faults.js";
import { interceptSupervisorThreads } from "../support/thread-faults.js";

const faults = interceptSupervisorThreads();
const callOffStrike = process.argv[3] ? strikeHistoryCall(JSON.parse(process.argv[3])) : undefined;
const runtime = await createRuntime(JSON.parse(process.argv[2]));
callOffStrike?.();
const tell = (...message) => process.send(message, () => {});
// Said before the deed, since this process may not live to say it afterwards.
const confess = (fault) => new Promise((resolve) => process.send(["struck", fault], resolve));
const pick = (items, roll) => items[Math.floor(roll * items.length)];

runtime.on("job.finished", ({ id, status }) => tell("finished", id, status));

async function allJobs() {
  const jobs = [];
  for (let page = { nextCursor: undefined }; page.nextCursor !== null; jobs.push(...page.jobs)) {
    page = await runtime.list({ limit: 5000, cursor: page.nextCursor });
  }
  for (const info of jobs) {
    const job = await runtime.getJob(info.id);
    if (info.status === "SUCCEEDED") info.result = await job.result();
    if (info.id.startsWith("old-")) info.hasItsLog = (await job.logs()) === oldLogOf(info.id);
  }
  return jobs;
}

const requests = {
  async submit(submission) {
    // An earlier host may have stored it without living to say so.
    if (!(await runtime.getJob(submission.id))) await runtime.submit(submission);
    tell("submitted", submission.id);
  },
  /** For a job whose end an earlier host may have stored without living to announce it. */
  async recheck(id) {
    const info = await (await runtime.getJob(id))?.info();
    if (info?.endedAt !== null) tell("found", id, info?.status ?? "FORGOTTEN");
  },
  async stop(id) {
    await (await runtime.getJob(id))?.requestStop();
  },
  async killSupervisor(roll) {
    const { name, namespace } = pick(await runtime.actors.list({ namespace: "supervisors" }), roll) ?? {};
    const supervisor = name && (await runtime.actors.get(name, { namespace }));
    if (!supervisor) return;
    await confess("killSupervisor");
    await runtime.actors.kill(supervisor);
  },
  async killThread(roll) {
    if (faults.live().length === 0) return;
    await confess("killThread");
    await pick(faults.live(), roll)?.terminate();
  },
  async freezeThread(roll, blockMs) {
    if (faults.live().length === 0) return;
    await confess(blockMs > 10_000 ? "hangThread" : "freezeThread");
    if (faults.live().length > 0) await faults.inject(pick(faults.live(), roll), { blockMs });
  },
  async dieInMove(moment) {
    strikeHistoryCall(moment);
    // The move may have no files to tidy.
    setTimeout(() => process.kill(process.pid, "SIGKILL"), 500);
    await runtime.submit(HEAVY_JOB);
  },
  async killHistoryThread(moment) {
    await confess("killHistoryThread");
    strikeHistoryCall(moment, (worker) => worker.terminate());
    await runtime.submit(HEAVY_JOB);
  },
  async close() {
    await runtime.close();
    process.disconnect();
  },
  async audit() {
    const supervisors = await runtime.actors.list({ namespace: "supervisors" });
    const { resources, jobs: counts } = await runtime.stats();
    tell("audit", {
      jobs: await allJobs(),
      counts,
      supervisors,
      resources,
      descriptors: readdirSync("/proc/self/fd").length,
    });
  },
};

process.on("message", ([request, ...args]) => {
  Promise.resolve(requests[request](...args)).catch(
    (error) => error.code === "RUNTIME_CLOSED" || Promise.reject(error),
  );
});
tell("open");
