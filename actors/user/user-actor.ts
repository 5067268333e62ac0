import { type ActorAction, type ActorEvent, actorGuards, actorMachine } from "../../machines/actor.js";
import { cacheSteps } from "../../machines/cached-steps.js";
import { type Deferred, deferred } from "../basics/deferred.js";
import { messageOf } from "../basics/errors.js";
import { Alarm, Countdown } from "../basics/timers.js";
import type { RegisteredActor } from "../monitoring/registry.js";
import type { Loss } from "../threads/thread-pool.js";
import type { ActorThread, Resident } from "./actor-threads.js";
import { forceOff } from "./actor-threads.js";
import { type Addressee, Mailbox } from "./mailbox.js";
import type { ActorSettings } from "./options.js";
import {
  errorOf,
  type Fault,
  type FromInstance,
  faultOf,
  type Packed,
  pack,
  type Settle,
  type ToThread,
  unpack,
} from "./protocol.js";
import { Restarts } from "./restarts.js";
import type { Waits } from "./waits.js";

const steps = cacheSteps<typeof actorMachine, ActorAction>(actorMachine, actorGuards);

const NO_FATE = { reason: "" };

export interface ActorServices {
  startTimeoutMs: number;
  waits: Waits;
  nextKey(): number;
  threadFor(settings: ActorSettings): ActorThread;
  onDead(actor: UserActor): void;
}

/** Runs the lifecycle machine for one actor that a user spawned, on the host, and carries out its actions. */
export class UserActor implements RegisteredActor, Resident, Addressee {
  kind: "class" | "machine" = "class";
  threadId = 0;
  key = 0;
  readonly address: number;
  readonly namespace: string;
  readonly name: string;
  readonly restarts: Restarts;
  readonly #settings: ActorSettings;
  readonly #args: Packed;
  readonly #services: ActorServices;
  readonly #mailbox: Mailbox;
  #snapshot = steps.initial;
  #thread: ActorThread | undefined;
  #alarm: Alarm | Countdown | undefined;
  /** Why its last instance ended, as a sentence, and the error behind that. */
  #fate: { reason: string; cause?: Fault; code?: "RUNTIME_CLOSED"; lastState?: unknown } = NO_FATE;
  #start: Deferred<void> | undefined;
  #end: Deferred<Fault | undefined> | undefined;

  /** `settings.module` is absolute by now, and `args` stands for `settings.args`. */
  constructor(settings: ActorSettings, name: string, args: Packed, services: ActorServices) {
    this.address = services.nextKey();
    this.namespace = settings.namespace;
    this.name = name;
    this.restarts = new Restarts(settings);
    this.#settings = settings;
    this.#args = args;
    this.#services = services;
    this.#mailbox = new Mailbox(this, settings.mailboxLimit, services.waits);
  }

  get subject(): string {
    return `Actor ${JSON.stringify(`${this.namespace}/${this.name}`)}`;
  }

  get state(): "starting" | "alive" | "restarting" | "stopping" | "dead" {
    const { value } = this.#snapshot;
    if (typeof value !== "string") return "restarting";
    return value === "named" ? "starting" : value;
  }

  /** Resolves once it has started for the first time, and rejects if it never does. */
  get started(): Promise<void> | undefined {
    return this.#start?.promise;
  }

  start(): void {
    this.#start = deferred();
    this.#services.waits.hold(this.#start);
    this.#send({ type: "spawn" });
  }

  call(method: string, args: Packed, timeoutMs: number | undefined, settle: Settle): void {
    const { state } = this;
    if (state === "stopping" || state === "dead") settle(...this.#lastWord(method));
    else this.#mailbox.add(method, args, timeoutMs ?? this.#settings.callTimeoutMs, settle);
  }

  /** Resolves once it is dead. Rejects, also once it is dead, with what its `onStop` threw. */
  async kill(code?: "RUNTIME_CLOSED"): Promise<void> {
    if (this.state === "dead") return;
    this.#end ??= deferred();
    this.#services.waits.hold(this.#end);
    if (this.state !== "stopping") this.#fate = { reason: code ? "its runtime was closed." : "it was killed.", code };
    this.#send({ type: "kill" });
    const fault = await this.#end.promise;
    if (fault) throw errorOf(fault);
  }

  receive(message: FromInstance): void {
    switch (message[0]) {
      case "answer":
        this.#mailbox.answer(message[2], message[3], message[4]);
        break;
      case "ready":
        this.kind = message[2];
        this.#send({ type: "ready" });
        break;
      case "crash":
        this.#fail("crash", `it threw: ${messageOf(errorOf(message[2]))}`, message[2]);
        break;
      case "stopped":
        this.#end?.resolve(message[2]);
        this.#send({ type: "end" });
        break;
      case "finished":
        this.#fate = { reason: "its machine reached a final state.", lastState: unpack(message[2]) };
        this.#send({ type: "end" });
    }
  }

  threadLost({ verdict, reason, cause }: Loss): void {
    if (verdict === "neverStarted")
      this.#fail("crash", `its thread did not start within the startTimeoutMs of ${this.#services.startTimeoutMs}.`);
    else if (verdict === "unreachable")
      this.#fail("crash", `it blocked its thread past its pingTimeoutMs of ${this.#settings.pingTimeoutMs}.`);
    else if (cause === undefined) this.#fail("crash", reason);
    else this.#fail("crash", `its thread had an uncaught error: ${reason}`, faultOf(cause));
  }

  post(message: ToThread): void {
    this.#thread?.postEagerly(message);
  }

  #fail(type: "crash" | "expire", reason: string, cause?: Fault): void {
    if (this.state !== "stopping") this.#fate = { reason, cause };
    this.#send({ type, restartsLeft: this.restarts.left(performance.now()) });
  }

  #send(event: ActorEvent): void {
    const { snapshot, actions } = steps.step(this.#snapshot, event);
    this.#snapshot = snapshot;
    for (const action of actions) this.#perform(action);
  }

  #perform(action: ActorAction): void {
    const thread = this.#thread;
    const key = this.key;
    switch (action) {
      case "launch":
        this.#launch();
        break;
      case "armStartDeadline":
        this.#expireIn(this.#services.startTimeoutMs);
        break;
      case "armStopDeadline":
        this.#expireIn(this.#settings.stopGraceMs);
        break;
      case "armBackOff":
        this.#alarm = new Alarm(Date.now() + this.restarts.take(performance.now()), () =>
          this.#send({ type: "restart" }),
        );
        break;
      case "clearTimer":
        this.#alarm?.cancel();
        this.#alarm = undefined;
        break;
      case "openMailbox":
        this.#mailbox.open();
        this.#services.waits.remove(this.#start);
        this.#start?.resolve();
        this.#start = undefined;
        break;
      case "askToStop":
        this.post(["stop", key]);
        break;
      case "force":
        if (thread) void forceOff(thread, key, this.subject);
        break;
      case "leaveThread":
        thread?.release(key);
        this.#thread = undefined;
        break;
      case "interruptCalls": {
        const fault = this.#faultOf("ACTOR_UNAVAILABLE", "is restarting, and the call may or may not have run");
        this.#mailbox.close(() => [undefined, fault]);
        break;
      }
      case "bury":
        this.#bury();
    }
  }

  #launch(): void {
    this.key = this.#services.nextKey();
    try {
      this.#thread = this.#services.threadFor(this.#settings);
    } catch (error) {
      const { state } = this;
      queueMicrotask(
        () => this.state === state && this.#fail("crash", `it got no thread: ${messageOf(error)}`, faultOf(error)),
      );
      return;
    }
    this.threadId = this.#thread.id;
    this.#thread.admit(this.key, this);
    const { module, exportName, maxConcurrency } = this.#settings;
    const id = `${this.namespace}/${this.name}`;
    this.post(["start", this.key, { id, module: String(module), exportName, args: this.#args, maxConcurrency }]);
  }

  #expireIn(ms: number): void {
    this.#alarm = new Countdown(ms, () =>
      this.#fail("expire", `it did not start within the runtime's startTimeoutMs of ${ms}.`),
    );
  }

  #bury(): void {
    this.#services.onDead(this);
    for (const wait of [this.#start, this.#end]) this.#services.waits.remove(wait);
    this.#mailbox.close((method) => this.#lastWord(method));
    this.#start?.reject(errorOf(this.#fate.cause ?? this.#faultOf(this.#fate.code ?? "ACTOR_DIED", "died")));
    this.#end?.resolve(undefined);
  }

  /** A machine that is done can still be asked how it ended. */
  #lastWord(method: string): Parameters<Settle> {
    const { code = "ACTOR_DIED", lastState } = this.#fate;
    if (lastState !== undefined && (method === "getSnapshot" || method === "waitFor"))
      return [pack(lastState, "The state")];
    return [undefined, this.#faultOf(code, "died")];
  }

  #faultOf(code: "ACTOR_DIED" | "ACTOR_UNAVAILABLE" | "RUNTIME_CLOSED", what: string): Fault {
    const { reason, cause } = this.#fate;
    return { code, message: `${this.subject} ${what}: ${reason}`, cause };
  }
}
