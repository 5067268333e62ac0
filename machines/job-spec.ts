export const DEFAULT_STOP_SIGNAL = "SIGTERM";
export const DEFAULT_STOP_GRACE_MS = 3000;
export const DEFAULT_RETRY_DELAY_MS = 1000;
export const DEFAULT_CPUS = 1;

export const CATCHABLE_STOP_SIGNALS = ["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"] as const;
export const STOP_SIGNALS = [...CATCHABLE_STOP_SIGNALS, "SIGKILL"] as const;
export type StopSignal = (typeof STOP_SIGNALS)[number];

/** What a job asks for, or what a runtime offers. Requests are bookkeeping and are not enforced. */
export interface Resources {
  cpus?: number;
  gpus?: number;
  memoryBytes?: number;
  diskBytes?: number;
  custom?: Record<string, number>;
}

export interface PipSettings {
  /** The lines of a requirements file. */
  packages: string[];
  /** Fail if `pip check` finds a conflict. Default: false. */
  pipCheck?: boolean;
  /** A specifier such as "==24.0", for the pip that installs the packages. */
  pipVersion?: string;
  /** Further arguments for `pip install`. */
  pipInstallOptions?: string[];
}

export interface RuntimeEnvConfig {
  /** Limit on setting up, or -1 for none. Default: 600. */
  setupTimeoutSeconds?: number;
  /** Accepted for Ray's clients. Set-up always comes just before the start. */
  eagerInstall?: boolean;
  /** Accepted for Ray's clients. Set-up always writes to the job's log. */
  logFiles?: string[];
}

/** What a job needs around it. Relative paths count from the job's `cwd`. */
export interface RuntimeEnv {
  /** Added to the host's environment. */
  envVars?: Record<string, string>;
  /** A folder or a zip. The job runs in a private copy of it. */
  workingDir?: string;
  /** What to leave out of copies, written as in `.gitignore`. */
  excludes?: string[];
  /** Folders, zips and wheels that Python can then import. */
  pyModules?: string[];
  /** Packages, as `npm install` takes them. */
  npm?: string[];
  pip?: string[] | PipSettings;
  config?: RuntimeEnvConfig;
  /** Ray's clients send this. It has no effect. */
  _ray_commit?: string;
}

/** What every kind of job may set. */
export interface JobOptions {
  /** The directory to run in. Default: the host's, at submit. */
  cwd?: string;
  metadata?: Record<string, string>;
  runtimeEnv?: RuntimeEnv;
  /** Sent to every process of the job to ask it to stop. Default: SIGTERM. */
  stopSignal?: StopSignal;
  /** Time between the stop signal and SIGKILL. Default: 3000. */
  stopGraceMs?: number;
  /** Default: 1 CPU. */
  resources?: Resources;
  /** Runs the job only on an executor whose labels match, in Ray's grammar: `v`, `!v`, `in(a,b)`, `!in(a,b)`. */
  labelSelector?: Record<string, string>;
  /** Higher goes first. Default: 0. */
  priority?: number;
  /** Limit on each attempt, from its start. */
  timeoutMs?: number;
  /** Limit on waiting to start, from the submit or from the end of a retry's delay. */
  queueTimeoutMs?: number;
  /** The job is killed once its processes together hold more than this. */
  memoryLimitBytes?: number;
  /** Further attempts after a failure. Default: 0. */
  retries?: number;
  /** Delay before the first retry; it doubles for each later one. Default: 1000. */
  retryDelayMs?: number;
  /** Ids of jobs that must succeed first. */
  after?: string[];
  /** A name from the runtime's `executors`. Default: this machine. */
  executor?: string;
}

/** How a job came to a server. It is stored with the job, and stays out of `JobInfo`. */
export interface Origin {
  /** The Idempotency-Key of the request that submitted it. */
  requestKey?: string;
  /** Set if it came through Ray's API, whose records return the `runtime_env` as it was sent. */
  ray?: { runtimeEnv: Record<string, unknown> | null };
}

export interface CommandSpec extends JobOptions {
  /** A shell line, or a program and its arguments to run with no shell. */
  entrypoint: string | string[];
  cwd: string;
  module?: undefined;
}

/** An argument list or a result: as JSON text, as V8's serialization in base64, or the name of a file holding that. */
export type StoredValue = string | { v8: string } | { file: string };

export type JsonValue = null | boolean | number | string | JsonValue[] | { [key: string]: JsonValue };

export interface FunctionSpec extends JobOptions {
  /** The absolute path of an ES or CommonJS module. */
  module: string;
  /** Default: "default". */
  exportName: string;
  args?: StoredValue;
  /** "process" gives the job a process of its own. Default: "thread", unless the job asks for what a thread lacks. */
  isolation?: "thread" | "process";
  /** For debugging: runs the function on the runtime's own thread, where breakpoints work. */
  inline?: boolean;
  cwd: string;
  entrypoint?: undefined;
}

/** A job as it is stored and as executors see it: validated, with its paths made absolute. */
export type JobSpec = (CommandSpec | FunctionSpec) & {
  origin?: Origin;
  /** Set if the job may go to a cluster and chose no `cwd`. An engine with files of its own then keeps its default. */
  inheritsCwd?: true;
};

/** What a job runs, as one line: its command, or `module#exportName`. It takes a `JobInfo` too. */
export function describeWork(
  job: Pick<CommandSpec, "entrypoint" | "module"> | Pick<FunctionSpec, "module" | "exportName">,
): string {
  if (job.module !== undefined) return `${job.module}#${job.exportName}`;
  return typeof job.entrypoint === "string" ? job.entrypoint : job.entrypoint.join(" ");
}

export interface Usage {
  cpuTimeMs: number;
  /** Null for a job so small and brief that it could not be measured. */
  peakMemoryBytes: number | null;
}
