import type { StateValue } from "xstate";
import { type InspectedSnapshot, type InspectionEvent, isLastSnapshot } from "../../actors/inspection/events.js";

const MOST_ENDED_KEPT = 50;
const MOST_STEPS_KEPT = 50;

export interface LiveMachine {
  sessionId: string;
  name: string;
  /** The monitor, and its machine for each thread. */
  isSystem: boolean;
  /** Its config, as JSON. */
  definition: string;
  snapshot: InspectedSnapshot;
  /** Its latest changes of state since the page began to watch, after the state in which it was found. */
  steps: { at: number; event?: string; state: StateValue }[];
}

/** What a stream of inspection events adds up to. It keeps every live machine, and the last few that ended. */
export class LiveMachines {
  readonly #machines = new Map<string, LiveMachine>();
  readonly #ended = new Set<string>();
  #monitorId: string | undefined;

  /** Live jobs and actors, then the runtime's own machines, then those that ended, latest first. */
  list(): LiveMachine[] {
    const live = [...this.#machines.values()].filter(({ sessionId }) => !this.#ended.has(sessionId));
    const ended = [...this.#ended].reverse().flatMap((sessionId) => this.#machines.get(sessionId) ?? []);
    return [...live.sort((a, b) => Number(a.isSystem) - Number(b.isSystem)), ...ended];
  }

  take(event: InspectionEvent): void {
    if (event.type === "@xstate.event") return;
    const { sessionId, snapshot } = event;
    if (snapshot.value === undefined) return;
    if (event.type === "@xstate.actor") {
      const { name, definition, rootId } = event;
      // The monitor is always there, so it is announced before any job that shares its name.
      if (name === "monitor") this.#monitorId ??= sessionId;
      const isSystem = rootId === this.#monitorId;
      this.#machines.set(sessionId, { sessionId, name, isSystem, definition, snapshot, steps: [] });
    }
    const machine = this.#machines.get(sessionId);
    if (!machine) return;

    machine.snapshot = snapshot;
    if (JSON.stringify(snapshot.value) !== JSON.stringify(machine.steps.at(-1)?.state)) {
      const cause = event.type === "@xstate.snapshot" ? event.event.type : undefined;
      machine.steps.push({ at: Number(event.createdAt), event: cause, state: snapshot.value });
      if (machine.steps.length > MOST_STEPS_KEPT) machine.steps.shift();
    }
    if (isLastSnapshot(event) && this.#ended.add(sessionId).size > MOST_ENDED_KEPT) {
      const [oldest = ""] = this.#ended;
      this.#ended.delete(oldest);
      this.#machines.delete(oldest);
    }
  }
}
