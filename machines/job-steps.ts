import { type AnyStateNode, initialTransition, type SnapshotFrom, transition } from "xstate";
import { type JobAction, jobGuards, jobMachine } from "./job.js";
import type { JobEvent } from "./job-events.js";
import type { JobStatus } from "./statuses.js";

export type JobSnapshot = SnapshotFrom<typeof jobMachine>;

export interface JobStep {
  snapshot: JobSnapshot;
  actions: readonly JobAction[];
}

const guards = Object.values(jobGuards);
const snapshots = new Map<string, JobSnapshot>();
const steps = new Map<JobSnapshot, Record<string, JobStep[]>>();

/** With no context, all jobs in one state can share one snapshot. */
function shared(snapshot: JobSnapshot): JobSnapshot {
  const state = JSON.stringify(snapshot.value);
  const known = snapshots.get(state);
  if (known) return known;
  snapshots.set(state, snapshot);
  steps.set(snapshot, {});
  return snapshot;
}

export const initialJobSnapshot: JobSnapshot = shared(initialTransition(jobMachine)[0]);

/**
 * XState's `transition()` for the job machine, remembered. A step depends only on the state, the event's type and the
 * guards' answers, so XState works out each one once and every later job looks it up.
 */
export function stepJob(from: JobSnapshot, event: JobEvent): JobStep {
  const args = { event };
  let answers = 0;
  for (const guard of guards) answers = answers * 2 + (guard(args) ? 1 : 0);

  const byType = steps.get(from) ?? {};
  byType[event.type] ??= [];
  const byAnswers = byType[event.type] as JobStep[];
  const known = byAnswers[answers];
  if (known) return known;

  const [snapshot, actions] = transition(jobMachine, from, event);
  const step = { snapshot: shared(snapshot), actions: actions.map((action) => action.type as JobAction) };
  byAnswers[answers] = step;
  return step;
}

function statusesReachedFrom(status: AnyStateNode): Set<string | undefined> {
  const transitions = Object.values<AnyStateNode>(status.states).flatMap((state) => [...state.transitions.values()]);
  return new Set(transitions.flat().flatMap(({ target = [] }) => target.map((state) => state.path[0])));
}

const reachable = new Map(Object.entries(jobMachine.states).map(([name, node]) => [name, statusesReachedFrom(node)]));

/** Whether the machine has a transition from one status to another. */
export function canBecome(from: JobStatus, to: JobStatus): boolean {
  return reachable.get(from)?.has(to) === true;
}
