export { type ErrorCode, TroupeError } from "../../actors/basics/errors.js";
export { type Job, JobError, type LogOptions, type WaitOptions } from "../jobs/job.js";
export type { FinishedJobInfo, JobInfo } from "../jobs/job-info.js";
export type { JobPage, ListOptions } from "../jobs/listing.js";
export type { Submission } from "../jobs/submission.js";
export { defaultStateDir, findServer, type LocalServer } from "../protocol/local-server.js";
export type { Client, ClientEvents } from "./client.js";
export { type ConnectOptions, connect } from "./connect.js";
