export { type ErrorCode, TroupeError } from "../actors/errors.js";
export type { Attempt, Executor, ExecutorContext, Outcome, Reporter } from "../actors/executor.js";
export type { InspectionEvent } from "../actors/inspection-events.js";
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
export type { FinalStatus, JobStatus } from "../machines/statuses.js";
export { getActor } from "./actors/get-actor.js";
export type { ActorHandle, MachineHandle, MachineState } from "./actors/handle.js";
export type { GetOptions, SpawnOptions } from "./actors/options.js";
export { type CurrentJob, currentJob } from "./functions/current-job.js";
export type { FunctionSubmission } from "./functions/function-submission.js";
export type { EventLogOptions, PruneOptions, Retention } from "./housekeeping/options.js";
export { type Job, JobError, type LogOptions, type WaitOptions } from "./jobs/job.js";
export type { AttemptInfo, FinishedJobInfo, JobInfo } from "./jobs/job-info.js";
export type { JobPage, ListOptions } from "./jobs/listing.js";
export type { CommandSubmission, Submission } from "./jobs/submission.js";
export type { ActorInfo, Actors, SupervisorHandle } from "./runtime/actors.js";
export type { RuntimeOptions } from "./runtime/options.js";
export {
  type CloseOptions,
  createRuntime,
  type Runtime,
  type RuntimeEvents,
  type RuntimeStats,
} from "./runtime/runtime.js";
export { type SalvageReport, salvage } from "./store/salvage.js";
