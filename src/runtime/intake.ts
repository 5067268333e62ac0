import { TroupeError } from "../../actors/basics/errors.js";
import { invalidInput } from "../../actors/basics/validation.js";
import { findCycle } from "../jobs/cycles.js";
import type { LargeValue } from "../jobs/function-submission.js";
import type { Change } from "../jobs/records.js";
import type { ParsedSubmission } from "../jobs/submission.js";
import { textLengthOf } from "../jobs/text-length.js";
import type { Deleter } from "../store/deleter.js";
import type { Storage } from "../store/storage.js";
import type { Store } from "../store/store.js";
import type { StoredJobs } from "../store/stored-jobs.js";
import type { ValueFiles } from "../store/value-files.js";
import type { Placement } from "./placement.js";

const MAX_SUBMITS_IN_FLIGHT = 1_000_000;
// A batch is one line of the journal, and Node.js has no strings of much over twice this.
const MAX_BATCH_LENGTH = 200_000_000;

/** Adds jobs to the store, minding the requests that are still on their way to the disk. */
export class Intake {
  readonly #store: Store;
  readonly #jobs: StoredJobs;
  readonly #placement: Placement;
  readonly #values: ValueFiles;
  /** Sequence numbers by id. */
  readonly #arriving = new Map<string, number>();
  readonly #deleter: Deleter;
  #lastSeq: number;
  #latestWrite: { stored: Promise<void>; ids: string[] } | undefined;

  constructor({ store, jobs, deleter, values }: Storage, placement: Placement) {
    this.#jobs = jobs;
    this.#store = store;
    this.#placement = placement;
    this.#deleter = deleter;
    this.#values = values;
    this.#lastSeq = store.table.lastSeq;
  }

  /**
   * Stores all of the jobs or none, and passes the first one's sequence number to `whenStored`. It is not an async
   * function because a flood of submits would each hold its frame, which costs more than the job's record.
   */
  submit<Result>(submissions: readonly ParsedSubmission[], whenStored: (firstSeq: number) => Result): Promise<Result> {
    if (this.#arriving.size + submissions.length > MAX_SUBMITS_IN_FLIGHT) {
      const message = `Over ${MAX_SUBMITS_IN_FLIGHT} submits are waiting to be stored. Await some before making more.`;
      throw new TroupeError("LIMIT_EXCEEDED", message);
    }
    const length = submissions.reduce((sum, { spec }) => sum + textLengthOf(spec), 0);
    if (length > MAX_BATCH_LENGTH) {
      const message = `A batch holds at most ${MAX_BATCH_LENGTH} characters, and this one has ${length}. Submit it in parts.`;
      throw new TroupeError("LIMIT_EXCEEDED", message);
    }
    const firstSeq = this.#lastSeq + 1;
    const changes = this.#reserve(submissions);
    const stored = this.#store.request(changes, length);
    this.#holdDependenciesUntil(stored, changes);
    this.#releaseIdsAfter(stored, submissions);
    return this.#withLargeArgs(stored, submissions).then(whenStored.bind(undefined, firstSeq));
  }

  /** Checks the submissions and takes their ids and numbers, or throws and takes nothing. */
  #reserve(submissions: readonly ParsedSubmission[]): Change[] {
    const firstSeq = this.#lastSeq + 1;
    let reserved = 0;
    try {
      for (const { id, hasNewId, spec } of submissions) {
        this.#placement.check(spec);
        if ((this.#arriving.get(id) ?? 0) >= firstSeq) throw idRepeated(id);
        if (this.#arriving.has(id) || (!hasNewId && this.#jobs.seqOf(id) !== undefined)) throw idTaken(id);
        this.#arriving.set(id, firstSeq + reserved++);
      }
      const now = Date.now();
      const changes = submissions.map(({ id, spec }, index): Change => {
        const seq = firstSeq + index;
        return spec.after?.length
          ? ["submit", seq, id, now, spec, this.#seqsOf(spec.after)]
          : ["submit", seq, id, now, spec];
      });
      refuseCycles(submissions);
      this.#lastSeq += submissions.length;
      return changes;
    } catch (error) {
      for (const { id } of submissions.slice(0, reserved)) this.#arriving.delete(id);
      throw error;
    }
  }

  /** Requests that share a write share its promise, so one callback serves them all. */
  #releaseIdsAfter(stored: Promise<void>, submissions: readonly ParsedSubmission[]): void {
    if (this.#latestWrite?.stored !== stored) {
      const ids: string[] = [];
      const release = (): void => {
        for (const id of ids) this.#arriving.delete(id);
      };
      stored.then(release, release);
      this.#latestWrite = { stored, ids };
    }
    for (const { id } of submissions) this.#latestWrite.ids.push(id);
  }

  /** Retention must not take a job's dependencies while the job is on its way to the working set. */
  #holdDependenciesUntil(stored: Promise<void>, changes: readonly Change[]): void {
    if (!changes.some((change) => change[5])) return;
    const { dependencies } = this.#store.table;
    const seqs = changes.flatMap((change) => (change[0] === "submit" && change[5]) || []);
    const release = (): void => dependencies.release(seqs);
    dependencies.hold(seqs);
    stored.then(release, release);
  }

  #withLargeArgs(stored: Promise<void>, submissions: readonly ParsedSubmission[]): Promise<void> {
    if (!submissions.some(({ largeArgs }) => largeArgs)) return stored;
    const largeArgs: LargeValue[] = submissions.flatMap(({ largeArgs }) => largeArgs ?? []);
    for (const value of largeArgs) this.#values.stage(value);
    return stored.catch(async (error) => {
      await this.#values.discard(largeArgs);
      throw error;
    });
  }

  #seqsOf(ids: readonly string[]): number[] {
    return [...new Set(ids)].map((id) => {
      const seq = this.#arriving.get(id) ?? this.#jobs.seqOf(id);
      if (seq === undefined || this.#deleter.isDeleting(seq))
        throw invalidInput("after", `names ${JSON.stringify(id)}, and there is no such job. Submit that one first`);
      return seq;
    });
  }
}

function idTaken(id: string): TroupeError {
  const message = `A job with the id ${JSON.stringify(id)} already exists. Delete it, or pick another id.`;
  return new TroupeError("ID_TAKEN", message, { field: "id" });
}

function idRepeated(id: string): TroupeError {
  const message = `The batch has two jobs with the id ${JSON.stringify(id)}. Give each its own.`;
  return new TroupeError("ID_TAKEN", message, { field: "id" });
}

function refuseCycles(submissions: readonly ParsedSubmission[]): void {
  if (!submissions.some(({ spec }) => spec.after)) return;
  const cycle = findCycle(new Map(submissions.map(({ id, spec }) => [id, spec.after ?? []])));
  if (!cycle) return;
  const shown = cycle.length > 10 ? [...cycle.slice(0, 9), "...", cycle[0]] : cycle;
  throw invalidInput("after", `forms a cycle, so none of these jobs could start: ${shown.join(" -> ")}`);
}
