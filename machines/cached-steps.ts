import {
  type AnyMachineSnapshot,
  type AnyStateMachine,
  type EventFromLogic,
  initialTransition,
  type SnapshotFrom,
  transition,
} from "xstate";

export interface Step<Snapshot, Action> {
  snapshot: Snapshot;
  actions: readonly Action[];
}

export interface CachedSteps<Snapshot, Event, Action> {
  initial: Snapshot;
  step(from: Snapshot, event: Event): Step<Snapshot, Action>;
}

/**
 * XState's `transition()`, remembered, for a machine with no context whose guards read the event alone. A step then
 * depends only on the state, the event's type and the guards' answers, so XState works out each one once and every
 * later actor looks it up.
 */
export function cacheSteps<Machine extends AnyStateMachine, Action extends string>(
  machine: Machine,
  guardsByName: Record<string, (args: { event: EventFromLogic<Machine> }) => boolean>,
): CachedSteps<SnapshotFrom<Machine>, EventFromLogic<Machine>, Action> {
  type Snapshot = SnapshotFrom<Machine>;
  const guards = Object.values(guardsByName);
  const snapshots = new Map<string, Snapshot>();
  const steps = new Map<Snapshot, Record<string, Step<Snapshot, Action>[]>>();

  /** With no context, all actors in one state can share one snapshot. */
  function shared(found: AnyMachineSnapshot): Snapshot {
    const snapshot = found as Snapshot;
    const state = JSON.stringify([found.value, found.status]);
    const known = snapshots.get(state);
    if (known) return known;
    snapshots.set(state, snapshot);
    steps.set(snapshot, {});
    return snapshot;
  }

  return {
    initial: shared(initialTransition<AnyStateMachine>(machine)[0]),
    step(from, event) {
      const args = { event };
      let answers = 0;
      for (const guard of guards) answers = answers * 2 + (guard(args) ? 1 : 0);

      const byType = steps.get(from) ?? {};
      byType[event.type] ??= [];
      const byAnswers = byType[event.type] as Step<Snapshot, Action>[];
      const known = byAnswers[answers];
      if (known) return known;

      const [snapshot, actions] = transition<AnyStateMachine>(machine, from, event);
      const step = { snapshot: shared(snapshot), actions: actions.map((action) => action.type as Action) };
      byAnswers[answers] = step;
      return step;
    },
  };
}
