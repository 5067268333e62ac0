import type { FunctionSpec, StoredValue } from "../../../machines/job-spec.js";
import type { Attempt } from "../../jobs/executor.js";
import type { FunctionOrder } from "../calls/function-order.js";
import { functionOrderFor } from "../calls/function-order.js";

// Jobs come in runs that differ only in their ids and arguments. Saying the rest once for each run leaves a third of
// the text to write and parse, three times over.

/** What the orders of a run have in common. Its `env` lacks the job's id. */
export type Plan = Omit<FunctionOrder, "token" | "jobId" | "number" | "logPath" | "args">;

export type Particulars = [jobId: string, number: number, logPath: string, args: StoredValue | null];

/** An order on its way to the launcher. It has a plan only if that differs from the last one sent. */
export type PackedOrder = [particulars: Particulars, plan?: Plan];

/** For the orders that go to one launcher, in the order in which they go. */
export function createOrderPacker(): (attempt: Attempt) => PackedOrder {
  let last: Attempt | undefined;
  return (attempt) => {
    const particulars: Particulars = [
      attempt.jobId,
      attempt.number,
      attempt.logPath,
      (attempt.spec as FunctionSpec).args ?? null,
    ];
    const isAlike = last !== undefined && areAlike(last, attempt);
    last = attempt;
    if (isAlike) return [particulars];
    const {
      token,
      jobId,
      number,
      logPath,
      args,
      env: { TROUPE_JOB_ID, ...env },
      ...rest
    } = functionOrderFor(attempt);
    return [particulars, { ...rest, env }];
  };
}

export function unpackOrder(token: string, [jobId, number, logPath, args]: Particulars, plan: Plan): FunctionOrder {
  const { module, exportName, cwd, maxLogBytes, timeoutMs, stopSignal, stopGraceMs, shares } = plan;
  const env = { ...plan.env, TROUPE_JOB_ID: jobId };
  return {
    token,
    jobId,
    number,
    module,
    exportName,
    args: args ?? undefined,
    cwd,
    env,
    logPath,
    maxLogBytes,
    timeoutMs,
    stopSignal,
    stopGraceMs,
    shares,
  };
}

function areAlike(first: Attempt, second: Attempt): boolean {
  const [a, b] = [first.spec as FunctionSpec, second.spec as FunctionSpec];
  if (
    a.module !== b.module ||
    a.exportName !== b.exportName ||
    a.cwd !== b.cwd ||
    a.resources?.cpus !== b.resources?.cpus
  )
    return false;
  if (a.timeoutMs !== b.timeoutMs || a.stopSignal !== b.stopSignal || a.stopGraceMs !== b.stopGraceMs) return false;
  for (const name in first.env) if (first.env[name] !== second.env[name] && name !== "TROUPE_JOB_ID") return false;
  for (const name in second.env) if (!Object.hasOwn(first.env, name)) return false;
  return true;
}
