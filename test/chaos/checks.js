/** The lines that jobs wrote, as attempts by job id, in the order they began. */
export function parseEffects(text) {
  const byJob = new Map();
  for (const [line, entry] of text.split("\n").entries()) {
    const [what, id, token, value] = entry.split(" ");
    if (what !== "start" && what !== "end") continue;
    if (!byJob.has(id)) byJob.set(id, []);
    if (what === "start") byJob.get(id).push({ token, startLine: line });
    else
      Object.assign(byJob.get(id).findLast((run) => run.token === token) ?? {}, { code: Number(value), endLine: line });
  }
  return byJob;
}

// A report can reach the driver a little after what it caused, and later still from a host that was frozen in between.
const REPORT_SLACK_MS = 2000;

/** The faults that alone can excuse each kind of failure. A crash of the host excuses none. */
const EXCUSES = {
  JOB_SUPERVISOR_ACTOR_DIED: ["killSupervisor", "killThread"],
  JOB_SUPERVISOR_ACTOR_START_FAILURE: ["killThread"],
  JOB_SUPERVISOR_ACTOR_START_TIMEOUT: ["hangThread"],
  JOB_SUPERVISOR_ACTOR_UNREACHABLE: ["hangThread"],
  // The job was being killed for one of those when its host died, or it shared a worker that was killed.
  JOB_INTERRUPTED: ["killSupervisor", "killThread", "hangThread", "killWorker"],
  JOB_LOST: ["killLauncher"],
  JOB_FUNCTION_ERROR: ["killWorker"],
};

function isExcused(info, attempt, strikes) {
  if (attempt.errorType === "JOB_TIMEOUT") return attempt.endedAt - attempt.startedAt >= info.timeoutMs;
  if (attempt.signal === "SIGKILL" && strikes.some(({ name, id }) => name === "killJob" && id === info.id)) return true;
  if (attempt.errorType === "JOB_FUNCTION_ERROR" && attempt.signal !== "SIGKILL") return false;
  // A hung thread goes on taking jobs until the monitor gives up on it.
  const lingersMs = (name) => (name === "hangThread" ? 60_000 : REPORT_SLACK_MS);
  return strikes.some(
    ({ name, at }) =>
      EXCUSES[attempt.errorType]?.includes(name) &&
      at > attempt.admittedAt - lingersMs(name) &&
      at < attempt.endedAt + REPORT_SLACK_MS,
  );
}

function describeSurroundings({ admittedAt, startedAt, endedAt }, strikes) {
  const near = strikes.filter(({ at }) => at > admittedAt - REPORT_SLACK_MS && at < endedAt + REPORT_SLACK_MS);
  const moments = [{ name: "admitted", at: admittedAt }, { name: "started", at: startedAt ?? endedAt }, ...near];
  return `In ms from its end: ${moments.map(({ name, at }) => `${name} ${at - endedAt}`).join(", ")}.`;
}

function* violationsOf(plan, info, { effects, infos, strikes, announced }) {
  if (!info) return yield "was acknowledged, and is not in the store";
  if (info.endedAt === null) return yield `never ended: ${info.message}`;
  const heard = announced.get(plan.id) ?? [];
  if (heard.filter(({ how }) => how === "finished").length > 1) yield "finished more than once";
  if (heard.some(({ status }) => status !== info.status)) yield `is ${info.status}, and was announced otherwise`;

  const runs = effects.get(plan.id) ?? [];
  const { attempts } = info;
  const mayHaveRun = attempts.filter(({ startedAt, errorType }) => startedAt !== null || errorType === "JOB_LOST");
  if (runs.length > mayHaveRun.length || new Set(runs.map(({ token }) => token)).size < runs.length) {
    yield `ran twice: ${runs.length} runs for ${mayHaveRun.length} started attempts`;
  }
  if (attempts.length > 1 + (info.retries ?? 0)) yield "had more attempts than its retries allow";
  if (info.status === "SUCCEEDED" && runs.at(-1)?.code !== 0) yield "is SUCCEEDED, and did not run to its end";
  if (info.status === "SUCCEEDED" && info.module && info.result !== info.id)
    yield "has another result than it returned";
  if (info.status === "STOPPED" && plan.stopAfterMs === undefined) yield "is STOPPED, and nobody asked";
  if (
    info.status === "FAILED" &&
    attempts.length <= (info.retries ?? 0) &&
    info.errorType !== "JOB_DEPENDENCY_FAILED"
  ) {
    yield "is FAILED with retries left";
  }

  for (const [index, attempt] of attempts.entries()) {
    const ownCode = attempt.message?.includes("on purpose") ? 1 : attempt.exitCode;
    const isOwnFailure =
      /COMMAND_ERROR|FUNCTION_ERROR/.test(attempt.errorType) && runs.some(({ code }) => code === ownCode);
    if (attempt.errorType && !isOwnFailure && !isExcused(info, attempt, strikes))
      yield `failed for no cause: ${attempt.message} ${describeSurroundings(attempt, strikes)}`;
    if (index > 0 && attempt.admittedAt - attempts[index - 1].endedAt < info.retryDelayMs * 2 ** (index - 1))
      yield "was retried too soon";
  }

  for (const id of info.after ?? []) {
    const hasSucceeded = infos.get(id)?.status === "SUCCEEDED";
    if (hasSucceeded === (info.errorType === "JOB_DEPENDENCY_FAILED"))
      yield `is ${info.errorType} after ${infos.get(id)?.status}`;
    if (runs.length > 0 && !(hasSucceeded && runs[0].startLine > effects.get(id)?.at(-1).endLine))
      yield "ran before its dependency";
  }
}

// Jobs that are taken back return to the queue one by one, and a few may slip past meanwhile.
const OVERTAKES_TOLERATED = 24;

/** Equal jobs start in the order of their submits, across any number of hosts. Other faults can hold one back. */
function* violationsOfOrder(jobs, strikes) {
  const equals = jobs.filter(({ id, attempts }) => id.startsWith("succeeds") && attempts[0]?.startedAt).toReversed();
  const hindrances = strikes.filter(({ name }) => !name.endsWith("Host"));
  for (const [index, { id, submittedAt, startedAt }] of equals.entries()) {
    const overtakers = equals.slice(index + 1, index + 200).filter((later) => later.startedAt < startedAt);
    if (overtakers.length <= OVERTAKES_TOLERATED) continue;
    if (!hindrances.some(({ at }) => at > submittedAt - REPORT_SLACK_MS && at < startedAt + REPORT_SLACK_MS))
      yield `${id} started after ${overtakers.length} jobs that came later`;
  }
}

/** Every way in which the records disagree with what the jobs did and what the driver was told. `jobs` is newest first. */
export function findViolations(plans, jobs, evidence) {
  const infos = new Map(jobs.map((info) => [info.id, info]));
  const ofJobs = plans.flatMap((plan) =>
    [...violationsOf(plan, infos.get(plan.id), { ...evidence, infos })].map((what) => `${plan.id} ${what}`),
  );
  return [...ofJobs, ...violationsOfOrder(jobs, evidence.strikes)];
}

/** No move or migration may lose a job or a log, double a job, or leave the counts wrong. */
export function* violationsOfStore(jobs, counts, oldIds) {
  if (new Set(jobs.map(({ id }) => id)).size !== jobs.length) yield "a job is listed twice";
  for (const [status, count] of Object.entries(counts))
    if (jobs.filter((job) => job.status === status).length !== count) yield `${count} jobs are counted as ${status}`;
  const migrated = jobs.filter(({ hasItsLog }) => hasItsLog).map(({ id }) => id);
  if (migrated.join() !== oldIds.join()) yield `${migrated.length} of ${oldIds.length} jobs came through the migration`;
}
