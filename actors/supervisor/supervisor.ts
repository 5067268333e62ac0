import { type Actor, type ActorLogic, createActor, type StateValue } from "xstate";
import { type Failure, failures } from "../../machines/failures.js";
import { type JobAction, jobMachine } from "../../machines/job.js";
import type { Deadline, JobEvent, LogPart } from "../../machines/job-events.js";
import { initialJobSnapshot, type JobSnapshot, stepJob } from "../../machines/job-steps.js";
import { Alarm, Countdown } from "../basics/timers.js";
import type { Inspectable, Stringify } from "../inspection/machine-observer.js";

const FINALIZE_TIMEOUT_MS = 5000;

/** What a supervisor tells the runtime to do. The last five end its attempt, and the supervisor with it. */
export type Directive =
  "launch" | "recordStart" | "signal" | "kill" | "requeue" | "retry" | "succeed" | "fail" | "stop";

export interface SupervisorServices {
  startTimeoutMs: number;
  readLastLines(log: LogPart): Promise<string>;
}

/** A supervisor's way out. It sends its own events through `send`, so that they are guarded like any other. */
export interface SupervisorPort {
  direct(key: number, directive: Directive, failure?: Failure): void;
  send(key: number, event: JobEvent): void;
}

export interface SupervisedJob {
  jobId: string;
  retriesLeft: number;
}

type JobLogic = ActorLogic<JobSnapshot, JobEvent>;

/** Runs the job machine for one admitted job, and carries out its actions. It runs no user code and never blocks. */
export class Supervisor implements Inspectable {
  readonly #key: number;
  readonly #job: SupervisedJob;
  readonly #port: SupervisorPort;
  readonly #services: SupervisorServices;
  #snapshot = initialJobSnapshot;
  #actor: Actor<JobLogic> | undefined;
  #hasStarted = false;
  #alarm: Alarm | Countdown | undefined;
  #cause: Failure | undefined;

  constructor(key: number, job: SupervisedJob, port: SupervisorPort, services: SupervisorServices) {
    this.#key = key;
    this.#job = job;
    this.#port = port;
    this.#services = services;
  }

  get state(): StateValue {
    return this.#snapshot.value;
  }

  /** What an inspector subscribes to. It is made on demand, since it costs more than all the steps of a short job. */
  get actor(): Actor<JobLogic> {
    if (this.#actor) return this.#actor;
    const logic: JobLogic = {
      config: jobMachine.config,
      getInitialSnapshot: () => this.#snapshot,
      getPersistedSnapshot: (snapshot) => snapshot,
      transition: (snapshot, event) => stepJob(snapshot, event).snapshot,
    };
    this.#actor = createActor(logic, { id: this.#job.jobId });
    return this.#hasStarted ? this.#actor.start() : this.#actor;
  }

  start(): void {
    this.#hasStarted = true;
    this.#actor?.start();
  }

  send(event: JobEvent): void {
    const { snapshot, actions } = stepJob(this.#snapshot, event);
    this.#snapshot = snapshot;
    this.#actor?.send(event);
    for (const action of actions) this.#perform(action, event);
  }

  get stringify(): Stringify {
    return stringifyWithoutText;
  }

  dispose(): void {
    this.#alarm?.cancel();
    if (this.#snapshot.status === "active") this.#actor?.stop();
  }

  #perform(action: JobAction, event: JobEvent): void {
    switch (action) {
      case "armStartDeadline": {
        const limit = this.#services.startTimeoutMs;
        this.#alarm = new Countdown(limit, () => this.#expire(failures.startTimedOut(limit)));
        break;
      }
      case "armEventDeadline":
        if ("deadline" in event && event.deadline) this.#expireAt(event.deadline);
        break;
      case "clearDeadline":
        this.#alarm?.cancel();
        break;
      case "noteCause":
        this.#cause = failureIn(event);
        break;
      case "explainFailure":
        this.#explain(event);
        break;
      default:
        this.#port.direct(this.#key, DIRECTIVES[action], failureIn(event));
    }
  }

  #expireAt({ at, failure }: Deadline): void {
    this.#alarm = new Alarm(at, () => this.#expire(failure));
  }

  #expire(failure: Failure): void {
    this.#port.send(this.#key, { type: "expire", failure });
  }

  #explain(event: JobEvent): void {
    const failure = failureIn(event) ?? this.#cause ?? failures.endedByEarlierRuntime();
    const explain = (lastLines: string): void => {
      const message = lastLines ? `${failure.message} Last lines of its log:\n${lastLines}` : failure.message;
      const { retriesLeft } = this.#job;
      this.#port.send(this.#key, { type: "explain", failure: { ...failure, message }, retriesLeft });
    };
    // The failure stands without the log, so a slow or unreadable one only shortens the message.
    const withoutLog = (): void => explain("");
    this.#alarm = new Alarm(Date.now() + FINALIZE_TIMEOUT_MS, withoutLog);
    const log = event.type === "end" ? event.log : undefined;
    (log ? this.#services.readLastLines(log) : Promise.resolve("")).then(explain, withoutLog);
  }
}

/** A failure's message quotes the job's own words, which may hold a secret. The inspector gets the failure's type. */
const stringifyWithoutText: Stringify = (subject) =>
  JSON.stringify(subject, (key, value) => (key === "message" || key === "log" ? undefined : value));

const DIRECTIVES = {
  launch: "launch",
  recordStart: "recordStart",
  signalAttempt: "signal",
  killAttempt: "kill",
  requeue: "requeue",
  retry: "retry",
  succeed: "succeed",
  fail: "fail",
  confirmStop: "stop",
} as const satisfies Partial<Record<JobAction, Directive>>;

function failureIn(event: JobEvent): Failure | undefined {
  return ("failure" in event && event.failure) || undefined;
}
