import type { FunctionSpec } from "../../../machines/job-spec.js";
import type { Attempt } from "../../jobs/executor.js";

type Settings = "module" | "exportName" | "args" | "timeoutMs" | "stopSignal" | "stopGraceMs";

/** What it takes to call a job's function and keep its limits, with or without a host. */
export interface FunctionOrder extends Pick<FunctionSpec, Settings> {
  token: string;
  jobId: string;
  number: number;
  env: Record<string, string>;
  logPath: string;
  maxLogBytes?: number;
  /** Set if it may share its thread. */
  shares?: true;
}

/** Where large values are kept. */
export interface ValuesFolder {
  directory: string;
  /** Whether what is written there must survive a power cut. */
  isDurable: boolean;
}

export function functionOrderFor({ token, jobId, number, spec, env, logPath, maxLogBytes }: Attempt): FunctionOrder {
  const { module, exportName, args, timeoutMs, stopSignal, stopGraceMs, resources } = spec as FunctionSpec;
  const shares = resources?.cpus === 0 || undefined;
  return {
    token,
    jobId,
    number,
    module,
    exportName,
    args,
    env,
    logPath,
    maxLogBytes,
    timeoutMs,
    stopSignal,
    stopGraceMs,
    shares,
  };
}

/** Carries its order to a function's own process. Anyone could read it in the process's arguments. */
export const CALL_VARIABLE = "TROUPE_CALL";

/** The values of `env` are in the process's environment already, and would not all fit into one variable. */
export interface OwnProcessOrder extends Omit<FunctionOrder, "env"> {
  envNames: string[];
  values: ValuesFolder;
}

export const outcomeFileOf = (token: string): string => `${token}.outcome`;
export const progressFileOf = (token: string): string => `${token}.progress`;
