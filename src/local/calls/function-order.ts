import type { FunctionSpec } from "../../../machines/job-spec.js";
import type { Attempt } from "../../jobs/executor.js";
import type { StateFolder } from "../../store/state-folder.js";
import { valuesDirectoryOf } from "../../store/value-files.js";

type Settings = "module" | "exportName" | "args" | "cwd" | "timeoutMs" | "stopSignal" | "stopGraceMs";

/** What it takes to call a job's function and keep its limits, with or without a host. */
export interface FunctionOrder extends Pick<FunctionSpec, Settings> {
  token: string;
  jobId: string;
  number: number;
  env: Record<string, string>;
  logPath: string;
  maxLogBytes?: number;
  /** Set if it may share its worker. */
  shares?: true;
}

/** Where large values are kept. */
export interface ValuesFolder {
  directory: string;
  /** Whether what is written there must survive a power cut. */
  isDurable: boolean;
}

export const valuesFolderOf = ({ path, isTemporary }: Pick<StateFolder, "path" | "isTemporary">): ValuesFolder => ({
  directory: valuesDirectoryOf(path),
  isDurable: !isTemporary,
});

export function functionOrderFor({ token, jobId, number, spec, env, logPath, maxLogBytes }: Attempt): FunctionOrder {
  const { module, exportName, args, cwd, timeoutMs, stopSignal, stopGraceMs, resources } = spec as FunctionSpec;
  const shares = resources?.cpus === 0 || undefined;
  return {
    token,
    jobId,
    number,
    module,
    exportName,
    args,
    cwd,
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

// Node.js, the C library or a driver reads these from the real environment, most of them only as a process starts.
export const PROCESS_WIDE =
  /^(TZ|LANG|LC_\w+|LD_\w+|DYLD_\w+|UV_\w+|OPENSSL_\w+|SSL_CERT_\w+|CUDA_\w+|TMPDIR|HOME|NODE_(?!ENV$)\w+)$/;
