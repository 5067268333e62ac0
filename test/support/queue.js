import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { startJob, tempDir, untilFile } from "./runtime.js";

/** A job that holds its resources until it is let go. */
export async function hold(runtime, submission) {
  const gate = join(tempDir(), "gate");
  const job = await startJob(runtime, { entrypoint: `echo ready; ${untilFile(gate)}`, ...submission });
  return Object.assign(job, {
    letGo() {
      writeFileSync(gate, "");
      return job.wait();
    },
  });
}

/** Makes jobs that note their ids in one file, in the order in which they run. */
export function diary() {
  const path = join(tempDir(), "diary");
  return {
    job: (id, rest) => ({ id, entrypoint: `echo ${id} >> ${path}`, ...rest }),
    path,
    read: () => (existsSync(path) ? readFileSync(path, "utf8").trim().split("\n") : []),
  };
}

export const messageOf = async (job) => (await job.info()).message;
export const inUse = async (runtime) =>
  Object.entries((await runtime.stats()).resources).filter(([, { used }]) => used !== 0);
export const allOf = (jobs) => Promise.all(jobs.map((job) => job.wait()));
