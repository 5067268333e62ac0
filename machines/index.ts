export { type ActorAction, type ActorEvent, actorMachine } from "./actor.js";
export { type CustodyAction, type CustodyEvent, custodyMachine } from "./custody.js";
export { ERROR_TYPES, type ErrorType, EXIT_REASONS, type ExitReason, type Failure, failures } from "./failures.js";
export { type Health, type HealthEvent, type HealthLimits, healthMachine, type Verdict } from "./health.js";
export { type JobAction, jobMachine } from "./job.js";
export type { JobEvent } from "./job-events.js";
export { type MonitorEvent, monitorMachine } from "./monitor.js";
export { type QueueAction, type QueueEvent, queueMachine } from "./queue.js";
export { type FinalStatus, isFinal, JOB_STATUSES, type JobStatus } from "./statuses.js";
