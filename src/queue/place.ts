import type { JobSpec } from "../../machines/job-spec.js";
import type { Executor } from "../jobs/executor.js";
import type { JobRecord } from "../jobs/records.js";
import type { Demand } from "./scheduler/demand.js";

/** Where a job runs, and what it takes from the runtime meanwhile. */
export interface Place {
  /** Null for this machine. */
  readonly name: string | null;
  readonly executor: Executor;
  readonly demand: Demand;
  readonly laneKey: string | undefined;
}

/** The runtime's choice among its executors. */
export interface Places {
  /** Undefined if no executor has the labels that the job selects. */
  choose(spec: JobSpec): Place | undefined;
  place(spec: JobSpec, name: string | null): Place;
  /** Throws if an unfinished job of an earlier runtime uses an executor that this one lacks. */
  checkStored(job: JobRecord, name: string | null | undefined): void;
}
