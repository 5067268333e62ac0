export { type ErrorCode, TroupeError } from "../actors/basics/errors.js";
export type { InspectionEvent } from "../actors/inspection/events.js";
export { getActor } from "../actors/user/get-actor.js";
export type { ActorHandle, MachineHandle, MachineState } from "../actors/user/handle.js";
export type { GetOptions, SpawnOptions } from "../actors/user/options.js";
export type { ErrorType, ExitReason, Failure } from "../machines/failures.js";
export type {
  CommandSpec,
  FunctionSpec,
  JobOptions,
  JobSpec,
  JsonValue,
  PipSettings,
  Resources,
  RuntimeEnv,
  RuntimeEnvConfig,
  StopSignal,
  Usage,
} from "../machines/job-spec.js";
export type { Outcome } from "../machines/outcome.js";
export type { FinalStatus, JobStatus } from "../machines/statuses.js";
export type { RuntimeEvents } from "./jobs/events.js";
export type { Attempt, Executor, ExecutorContext, Reporter } from "./jobs/executor.js";
export type { FunctionSubmission } from "./jobs/function-submission.js";
export type { EventLogOptions, PruneOptions, Retention } from "./jobs/housekeeping-options.js";
export { type Job, JobError, type LogOptions, type WaitOptions } from "./jobs/job.js";
export type { AttemptInfo, FinishedJobInfo, JobInfo } from "./jobs/job-info.js";
export type { JobPage, ListOptions } from "./jobs/listing.js";
export type { CommandSubmission, Submission } from "./jobs/submission.js";
export { type CurrentJob, currentJob } from "./local/calls/current-job.js";
export type { ActorInfo, Actors, SupervisorHandle } from "./runtime/actors.js";
export type { RuntimeOptions } from "./runtime/options.js";
export { type CloseOptions, createRuntime, type Runtime, type RuntimeStats } from "./runtime/runtime.js";
export { backup } from "./store/backup.js";
export { type SalvageReport, salvage } from "./store/salvage.js";
