import { inspect } from "node:util";
import { configure } from "safe-stable-stringify";
import {
  type AnyActor,
  type AnyEventObject,
  type AnyMachineSnapshot,
  type AnyStateMachine,
  createActor,
  getStateNodes,
  pathToStateValue,
  type StateValue,
  waitFor,
} from "xstate";
import { TroupeError } from "../basics/errors.js";
import type { Inspectable, Stringify } from "../inspection/machine-observer.js";
import type { MachineState } from "./handle.js";
import { pack } from "./protocol.js";

/** A user's context may hold cycles and BigInts. */
const stringify = configure({ deterministic: false }) as Stringify;

export interface MachineEnds {
  onError(error: unknown): void;
  onDone(state: MachineState): void;
}

/** Presents a user's XState machine as a class, whose methods are those of a `MachineHandle`. */
export class MachineActor {
  readonly #actor: AnyActor;
  readonly #ends: MachineEnds;

  constructor(machine: unknown, id: string, input: unknown, ends: MachineEnds) {
    this.#actor = createActor(machine as AnyStateMachine, { id, input });
    this.#ends = ends;
  }

  get inspectable(): Inspectable {
    return { actor: this.#actor, stringify };
  }

  onStart(): void {
    const actor = this.#actor;
    const complete = (): void => {
      if (actor.getSnapshot().status === "done") this.#ends.onDone(this.getSnapshot());
    };
    actor.subscribe({ error: this.#ends.onError, complete });
    actor.start();
  }

  onStop(): void {
    this.#actor.stop();
  }

  send(event: AnyEventObject): MachineState {
    if (typeof event?.type !== "string") {
      throw new TroupeError("INVALID_INPUT", 'send() takes an object with a type, such as { type: "start" }.');
    }
    this.#actor.send(event);
    return this.getSnapshot();
  }

  getSnapshot(): MachineState {
    return stateOf(this.#actor.getSnapshot());
  }

  async waitFor(state: StateValue): Promise<MachineState> {
    assertHasState(this.#actor.logic, state);
    return stateOf(await waitFor(this.#actor, (snapshot) => snapshot.status === "done" || snapshot.matches(state)));
  }
}

/** A wait for a misspelt state would never end, and one for a malformed state would throw inside the machine's step. */
function assertHasState({ root }: AnyStateMachine, state: StateValue): void {
  const pathOf = (text: string): string[] => text.split(/(?<!\\)\./).map((key) => key.replaceAll("\\.", "."));
  try {
    getStateNodes(root, typeof state === "string" ? pathToStateValue(pathOf(state)) : state);
  } catch {
    const known = Object.keys(root.states).join(", ") || "none";
    throw new TroupeError(
      "INVALID_INPUT",
      `The machine has no state ${inspect(state)} to wait for. Its top-level states are: ${known}.`,
    );
  }
}

function stateOf({ status, value, context, tags, output }: AnyMachineSnapshot): MachineState {
  const state = { status, value, context, tags: [...(tags ?? [])], output } as MachineState;
  try {
    pack(state, "");
    return state;
  } catch {
    // A context often holds functions or child actors, which cannot leave the thread.
    return JSON.parse(stringify(state, (_key, part) => part) as string);
  }
}
