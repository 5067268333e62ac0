import type { V1ContainerStateTerminated, V1ContainerStatus, V1Job, V1Pod } from "@kubernetes/client-node";
import { type Failure, failures } from "../../machines/failures.js";
import type { Ended, Observation } from "./adapter.js";
import { clusterFailures } from "./cluster-failures.js";
import { CONTAINER } from "./kubernetes-manifest.js";
import { outcomeOfStatus } from "./shell.js";

export const NAME = "Kubernetes";

export interface Tolerances {
  stuckTimeoutMs: number;
  prepareTimeoutMs: number;
}

const WATCH_LAG_MS = 3000;
const HOPELESS = new Set(["InvalidImageName", "ErrImageNeverPull"]);
const STUCK = /^Err|Error$|BackOff$/;

/** Times arrive as text, and as the epoch for a container that never started. */
const timeOf = (time: unknown): number | undefined => Date.parse(String(time)) || undefined;

const containerOf = (pod: V1Pod): V1ContainerStatus | undefined =>
  pod.status?.containerStatuses?.find(({ name }) => name === CONTAINER);

export const isOver = (pod: V1Pod): boolean =>
  containerOf(pod)?.state?.terminated !== undefined || pod.status?.phase === "Failed";

export function observePod(pod: V1Pod, { stuckTimeoutMs, prepareTimeoutMs }: Tolerances): Observation {
  if (isOver(pod)) return endOf(pod);
  const { running, waiting } = containerOf(pod)?.state ?? {};
  if (running) return { state: "running", startedAt: timeOf(running.startedAt) };
  if (!pod.spec?.nodeName) {
    const { reason, message } = pod.status?.conditions?.find(({ type }) => type === "PodScheduled") ?? {};
    return { state: "waiting", reason: describe(reason ?? "Pending", message) };
  }
  const code = waiting?.reason ?? "Pending";
  const reason = describe(code, waiting?.message);
  const failure = failures.notStarted(`its pod did not get past ${reason}.`);
  const toleranceMs = HOPELESS.has(code) ? 0 : STUCK.test(code) ? stuckTimeoutMs : prepareTimeoutMs;
  return { state: "waiting", reason, trouble: { failure, toleranceMs } };
}

/** For a pod that is over, or is gone. */
export function endOf(pod: V1Pod): Ended {
  const end = containerOf(pod)?.state?.terminated;
  const failure = causeOf(pod, end);
  const wasCancelled = !failure && pod.metadata?.deletionTimestamp !== undefined;
  // The code of a container that never started, or that its node lost sight of, is made up.
  const startedAt = end?.reason === "StartError" ? undefined : timeOf(end?.startedAt);
  if (!end || !startedAt) {
    const lost = failures.lost(
      `its pod ended without a result (${describe(pod.status?.reason ?? "Unknown", pod.status?.message)}).`,
    );
    return { state: "ended", wasCancelled, outcome: { failure: failure ?? (wasCancelled ? undefined : lost) } };
  }
  const wasSignalled = Boolean(end.message) || end.reason === "OOMKilled";
  const outcome = { ...outcomeOfStatus(end.exitCode, wasSignalled), endedAt: timeOf(end.finishedAt), failure };
  return { state: "ended", startedAt, outcome, wasCancelled };
}

function causeOf({ status = {} }: V1Pod, end: V1ContainerStateTerminated | undefined): Failure | undefined {
  const disruption = status.conditions?.find(({ type, status }) => type === "DisruptionTarget" && status === "True");
  if (end?.reason === "OOMKilled") return clusterFailures.outOfMemory("Kubernetes killed its container (OOMKilled).");
  if (end?.reason === "StartError") return failures.notStarted(end.message ?? end.reason);
  if (status.reason === "DeadlineExceeded") return clusterFailures.outOfTime(NAME);
  const { reason, message } = disruption ?? status;
  return reason ? failures.lost(`Kubernetes ended its pod (${describe(reason, message)}).`) : undefined;
}

/** `refusal` is why the pod could not be created, if Kubernetes has said. */
export function observeJobWithoutPod(
  job: V1Job,
  refusal: string | undefined,
  { stuckTimeoutMs }: Tolerances,
): Observation {
  if (job.metadata?.deletionTimestamp) return { state: "waiting", reason: "being deleted" };
  const { failed, succeeded, conditions = [] } = job.status ?? {};
  if (failed || succeeded || conditions.some(({ type, status }) => type === "Failed" && status === "True")) {
    // The watch may yet deliver the pod's last state.
    const trouble = { failure: failures.lost("its pod is gone, and its result with it."), toleranceMs: WATCH_LAG_MS };
    return { state: "waiting", reason: "its pod is gone", trouble };
  }
  if (job.spec?.suspend) return { state: "waiting", reason: "suspended" };
  if (refusal === undefined) return { state: "waiting", reason: "its pod is being created" };
  // A full quota is a queue like any other.
  if (refusal.includes("exceeded quota")) return { state: "waiting", reason: refusal };
  return {
    state: "waiting",
    reason: refusal,
    trouble: { failure: failures.notStarted(refusal), toleranceMs: stuckTimeoutMs },
  };
}

function describe(reason: string, message: string | undefined): string {
  return message ? `${reason}: ${message.replace(/\.$/, "")}` : reason;
}
