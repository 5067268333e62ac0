import type { Usage } from "../../../machines/job-spec.js";

export interface Invocation {
  file: string;
  argv: string[];
  cwd: string;
  /** The same object for a run of commands. */
  hostEnv: Record<string, string>;
  /** Goes over `hostEnv`. */
  ownEnv: Record<string, string>;
  /** Becomes both stdout and stderr. */
  outputFd: number;
  /** Become descriptors 3, 4 and so on. */
  extraFds?: number[];
}

export interface Exit {
  exitCode?: number;
  signal?: string;
  usage?: Usage;
  /** Set if the process turned out not to have started. */
  startError?: unknown;
}
