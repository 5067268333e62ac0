// The program under attack. It does what the driver asks, and tells it whatever the runtime acknowledges.
import { readdirSync } from "node:fs";
import { createRuntime } from "troupe";
import { interceptSupervisorThreads } from "../support/thread-faults.js";

const faults = interceptSupervisorThreads();
const runtime = await createRuntime(JSON.parse(process.argv[2]));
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
  for (const info of jobs)
    if (info.status === "SUCCEEDED") info.result = await (await runtime.getJob(info.id)).result();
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
  async close() {
    await runtime.close();
    process.disconnect();
  },
  async audit() {
    const supervisors = await runtime.actors.list({ namespace: "supervisors" });
    const { resources } = await runtime.stats();
    tell("audit", { jobs: await allJobs(), supervisors, resources, descriptors: readdirSync("/proc/self/fd").length });
  },
};

process.on("message", ([request, ...args]) => {
  Promise.resolve(requests[request](...args)).catch(
    (error) => error.code === "RUNTIME_CLOSED" || Promise.reject(error),
  );
});
tell("open");
