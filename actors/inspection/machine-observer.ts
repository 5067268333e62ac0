import type { AnyActorRef, AnyEventObject, Subscription, InspectionEvent as XStateEvent } from "xstate";
import { type InspectionListener, PROTOCOL_VERSION } from "./events.js";

type Replacer = (this: unknown, key: string, value: unknown) => unknown;
export type Stringify = (value: unknown, replacer: Replacer) => string | undefined;

/** A root actor, and how to write its events and snapshots as JSON. */
export interface Inspectable {
  readonly actor: AnyActorRef;
  readonly stringify?: Stringify;
}

/** More than this of one event's or snapshot's JSON is of no use to a viewer, and a burden on the host. */
const MAX_JSON_LENGTH = 1 << 20;
const TOO_LARGE = "[too large to inspect]";

/** Functions go by name, as in Stately's own events. */
const nameFunctions: Replacer = (_key, value) => (typeof value === "function" ? { type: value.name } : value);

/** An actor's input is its arguments, which XState repeats in its first event and in a promise actor's snapshots. */
const hideInput: Replacer = function (key, value) {
  return key === "input" && holdsInput(this as object) ? undefined : nameFunctions(key, value);
};

const holdsInput = (holder: object): boolean =>
  Reflect.get(holder, "type") === "xstate.init" || ["status", "output", "error"].every((key) => key in holder);

/** Turns what one thread's XState actors do into Stately's events. While it is off, it touches none of them. */
export class MachineObserver {
  readonly #prefix: string;
  readonly #sources: (() => Iterable<Inspectable>)[] = [];
  readonly #subscriptions = new Map<AnyActorRef, Subscription>();
  readonly #definitions = new WeakMap<object, string>();
  #emit: InspectionListener | undefined;

  constructor(threadId: number) {
    // XState numbers its actors from zero on every thread.
    this.#prefix = `thread-${threadId}:`;
  }

  /** Says where live actors are to be found when the observer is turned on. */
  addSource(source: () => Iterable<Inspectable>): void {
    this.#sources.push(source);
  }

  /** Announces each live actor to `emit`, and reports to it from then on. Without `emit`, turns the observer off. */
  turn(emit: InspectionListener | undefined): void {
    for (const subscription of this.#subscriptions.values()) subscription.unsubscribe();
    this.#subscriptions.clear();
    this.#emit = emit;
    if (!emit) return;
    for (const source of this.#sources) for (const root of source()) this.#follow(root, emit, true);
  }

  /** To be called between an actor's creation and its start. */
  add(root: Inspectable): void {
    if (this.#emit) this.#follow(root, this.#emit, false);
  }

  #follow({ actor: root, stringify = JSON.stringify }: Inspectable, emit: InspectionListener, isRunning: boolean) {
    if (isRunning && root.getSnapshot().status !== "active") return;
    const idOf = (actor: { sessionId: string } | undefined) => actor && this.#prefix + actor.sessionId;
    const about = (actor: { sessionId: string }) => ({
      sessionId: idOf(actor) as string,
      rootId: idOf(root) as string,
      createdAt: String(Date.now()),
      id: "",
      _version: PROTOCOL_VERSION,
    });
    const plain = (subject: object) => {
      const json = toJson(subject, stringify);
      if (json) return JSON.parse(json);
      const { type, status, value } = subject as Record<string, unknown>;
      return type ? { type, payload: TOO_LARGE } : { status, value, context: TOO_LARGE };
    };
    const reportSnapshot = (actor: { sessionId: string }, event: AnyEventObject, snapshot: object): void =>
      emit({ type: "@xstate.snapshot", ...about(actor), event: plain(event), snapshot: plain(snapshot) });

    const live = new Set<AnyActorRef>();
    const announce = (actor: AnyActorRef): void => {
      live.add(actor);
      emit({
        type: "@xstate.actor",
        ...about(actor),
        name: actor.id,
        parentId: idOf(actor._parent),
        definition: this.#definitionOf(actor, stringify),
        snapshot: plain(actor.getSnapshot()),
      });
    };
    const announceTree = (actor: AnyActorRef): void => {
      const snapshot = actor.getSnapshot();
      if (isRunning && snapshot.status !== "active") return;
      announce(actor);
      if (isRunning) reportSnapshot(actor, { type: "xstate.init" }, snapshot);
      for (const child of Object.values<AnyActorRef | undefined>(snapshot.children ?? {}))
        if (child) announceTree(child);
    };

    // XState tells of a child before the child has a snapshot, so it is announced along with the next event.
    const newborn: AnyActorRef[] = [];
    const report = (seen: XStateEvent): void => {
      const actor = seen.actorRef as AnyActorRef;
      if (seen.type === "@xstate.actor") newborn.push(actor);
      if (seen.type !== "@xstate.event" && seen.type !== "@xstate.snapshot") return;
      for (const child of newborn.splice(0)) announce(child);
      if (!live.has(actor)) return;
      if (seen.type === "@xstate.event") {
        emit({ type: seen.type, ...about(actor), sourceId: idOf(seen.sourceRef), event: plain(seen.event) });
        // A child that throws reports no snapshot of its own.
        const source = seen.sourceRef as AnyActorRef | undefined;
        if (source?.getSnapshot().status === "error" && live.delete(source))
          reportSnapshot(source, seen.event, source.getSnapshot());
        return;
      }
      reportSnapshot(actor, seen.event, seen.snapshot);
      if (seen.snapshot.status !== "active") live.delete(actor);
      if (!live.has(root)) this.#subscriptions.delete(root);
    };

    announceTree(root);
    const inspection = root.system.inspect(report);
    const failure = root.subscribe({
      error: () => {
        this.#subscriptions.delete(root);
        if (live.delete(root)) reportSnapshot(root, { type: "xstate.error" }, root.getSnapshot());
      },
    });
    this.#subscriptions.set(root, {
      unsubscribe: () => {
        inspection.unsubscribe();
        failure.unsubscribe();
      },
    });
  }

  #definitionOf(actor: AnyActorRef, stringify: Stringify): string {
    const { config } = (actor as { logic?: { config?: unknown } }).logic ?? {};
    if (typeof config !== "object" || !config) return JSON.stringify({ id: actor.id });
    const definition = this.#definitions.get(config) ?? stringify(config, nameFunctions) ?? "{}";
    this.#definitions.set(config, definition);
    return definition;
  }
}

/** Undefined for what is too large, or has a getter or `toJSON` that throws. Being watched must not break an actor. */
function toJson(subject: object, stringify: Stringify): string | undefined {
  try {
    const json = stringify(subject, hideInput);
    return json && json.length <= MAX_JSON_LENGTH ? json : undefined;
  } catch {
    return undefined;
  }
}
