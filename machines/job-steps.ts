import type { AnyStateNode, SnapshotFrom } from "xstate";
import { cacheSteps } from "./cached-steps.js";
import { type JobAction, jobGuards, jobMachine } from "./job.js";
import type { JobStatus } from "./statuses.js";

export type JobSnapshot = SnapshotFrom<typeof jobMachine>;

export const { initial: initialJobSnapshot, step: stepJob } = cacheSteps<typeof jobMachine, JobAction>(
  jobMachine,
  jobGuards,
);

function statusesReachedFrom(status: AnyStateNode): Set<string | undefined> {
  const transitions = Object.values<AnyStateNode>(status.states).flatMap((state) => [...state.transitions.values()]);
  return new Set(transitions.flat().flatMap(({ target = [] }) => target.map((state) => state.path[0])));
}

const reachable = new Map(Object.entries(jobMachine.states).map(([name, node]) => [name, statusesReachedFrom(node)]));

/** Whether the machine has a transition from one status to another. */
export function canBecome(from: JobStatus, to: JobStatus): boolean {
  return reachable.get(from)?.has(to) === true;
}

export function statusOf({ value }: JobSnapshot): JobStatus {
  return (typeof value === "string" ? value : Object.keys(value)[0]) as JobStatus;
}
