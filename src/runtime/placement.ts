import { join } from "node:path";
import { messageOf, TroupeError } from "../../actors/basics/errors.js";
import { invalidInput } from "../../actors/basics/validation.js";
import type { JobSpec } from "../../machines/job-spec.js";
import type { Executor } from "../jobs/executor.js";
import { matchesLabels } from "../jobs/labels.js";
import type { JobRecord } from "../jobs/records.js";
import { needsSetUp } from "../jobs/runtime-env.js";
import { mostCommandsAtOnce } from "../local/commands/descriptor-limit.js";
import { Environments } from "../local/environments/environments.js";
import { FunctionExecutor, type Site } from "../local/functions/function-executor.js";
import type { LauncherOrder } from "../local/functions/launcher-executor.js";
import { createLauncherExecutor } from "../local/functions/launcher-executor.js";
import type { KeeperExecutor } from "../local/keeper/keeper-executor.js";
import type { Place, Places } from "../queue/place.js";
import { type Amount, type Demand, demandFor, unitsOf } from "../queue/scheduler/demand.js";
import type { StateFolder } from "../store/state-folder.js";
import { DEFAULT_MAX_RUNNING_JOBS, type Settings } from "./options.js";

const LOCAL = "local";
const LOCAL_SLOTS = "runningJobs";
const slotsOf = (name: string): string => `jobsOn.${name}`;
const PLAIN_DEMAND = demandFor(LOCAL_SLOTS, {});

/** The runtime's executors, and the choice among them. */
export class Placement implements Places {
  readonly environments: Environments;
  readonly #settings: Settings;
  readonly #stateDir: string;
  readonly #named: Map<string, Executor>;
  readonly #launcher: KeeperExecutor<LauncherOrder>;
  readonly #functions: FunctionExecutor;
  readonly #plain: Record<"command" | Site, Place>;
  /** Jobs come in runs, which can share one place. */
  #latest: { plain: Place; place: Place } | undefined;

  constructor(settings: Settings, folder: StateFolder) {
    this.#settings = settings;
    this.#stateDir = folder.path;
    this.environments = new Environments(folder, settings.launcher);
    this.#named = new Map(Object.entries(settings.executors));
    this.#launcher = createLauncherExecutor(folder, settings.launcher);
    this.#functions = new FunctionExecutor(folder, this.#launcher);
    const plain = (executor: Executor, laneKey?: string): Place => ({
      name: null,
      executor,
      demand: PLAIN_DEMAND,
      laneKey,
    });
    this.#plain = {
      command: plain(this.#launcher, "commands"),
      thread: plain(this.#functions, "threads"),
      process: plain(this.#functions, "processes"),
      inline: plain(this.#functions),
    };
  }

  get executors(): Executor[] {
    return [this.#launcher, this.#functions, ...this.#named.values()];
  }

  /** Each executor's limit on jobs at once, as a resource. */
  get slots(): Amount[] {
    const limits = [...this.#named].map(
      ([name, { maxInFlight = DEFAULT_MAX_RUNNING_JOBS }]) => [slotsOf(name), maxInFlight] as const,
    );
    const { maxRunningJobs, maxLogBytes } = this.#settings;
    const local = Math.min(maxRunningJobs, mostCommandsAtOnce(maxLogBytes !== undefined));
    return [[LOCAL_SLOTS, local] as const, ...limits].map(([slots, n]) => [slots, unitsOf(slots, n)]);
  }

  async open(): Promise<void> {
    await this.#launcher.open();
    for (const [name, executor] of this.#named) {
      await executor.open?.({ directory: join(this.#stateDir, "executors", `${encodeURIComponent(name)}.d`) });
    }
  }

  /** Refuses a submission that its executor could not honour. */
  check(spec: JobSpec): void {
    if (spec.executor !== undefined && !this.#has(spec.executor)) {
      const known = [LOCAL, ...this.#named.keys()].join(", ");
      throw invalidInput("executor", `is ${JSON.stringify(spec.executor)}, and this runtime has only ${known}`);
    }
    const place = this.choose(spec);
    try {
      place?.executor.check?.(spec);
    } catch (error) {
      if (error instanceof TroupeError) throw error;
      throw invalidInput(
        "executor",
        `${JSON.stringify(place?.name)} refused the job: ${messageOf(error).replace(/\.$/, "")}`,
      );
    }
  }

  /** Refuses to take over an unfinished job without its executor, which would lose track of it. */
  checkStored(job: JobRecord, name: string | null | undefined): void {
    if (name === null || name === undefined || this.#has(name)) return;
    const subject = `the unfinished job ${JSON.stringify(job.id)} in this state folder`;
    throw invalidInput("executors", `must include ${JSON.stringify(name)}, which ${subject} uses`);
  }

  choose(spec: JobSpec): Place | undefined {
    const { executor, labelSelector } = spec;
    if (!labelSelector) return this.place(spec, executor ?? LOCAL);
    const labelsOf = (name: string) => (name === LOCAL ? this.#settings.labels : this.#named.get(name)?.labels);
    const candidates = executor === undefined ? [LOCAL, ...this.#named.keys()] : [executor];
    const name = candidates.find((candidate) => matchesLabels(labelSelector, labelsOf(candidate)));
    return name === undefined ? undefined : this.place(spec, name);
  }

  place(spec: JobSpec, name: string | null): Place {
    const executor = name === null ? undefined : this.#named.get(name);
    // A cluster does its own accounting, so its jobs take none of this machine's capacity.
    if (name !== null && executor)
      return { name, executor, demand: demandFor(slotsOf(name), undefined), laneKey: undefined };

    const plain = this.#plain[spec.module === undefined ? "command" : this.#functions.siteOf(spec)];
    const isSetUpFirst = needsSetUp(spec.runtimeEnv);
    if (!spec.resources && spec.queueTimeoutMs === undefined && !isSetUpFirst) return plain;
    const demand = demandFor(LOCAL_SLOTS, spec.resources ?? {});
    if (isSetUpFirst)
      return { name: null, executor: this.environments.around(plain.executor), demand, laneKey: undefined };
    // A job in a lane cannot be timed out of the queue.
    if (spec.queueTimeoutMs !== undefined) return { ...plain, demand, laneKey: undefined };
    if (this.#latest?.plain !== plain || this.#latest.place.demand !== demand)
      this.#latest = { plain, place: withDemand(plain, demand) };
    return this.#latest.place;
  }

  #has(name: string): boolean {
    return name === LOCAL || this.#named.has(name);
  }
}

function withDemand(plain: Place, demand: Demand): Place {
  // A lane's slots are all alike, which GPUs are not.
  if (plain.laneKey === undefined || demand.gpuUnits > 0) return { ...plain, demand, laneKey: undefined };
  return demand.key === PLAIN_DEMAND.key ? plain : { ...plain, demand, laneKey: `${plain.laneKey} ${demand.key}` };
}
