import type { FunctionSpec } from "../../../machines/job-spec.js";
import { needsSetUp } from "../../jobs/runtime-env.js";

// Node.js, the C library or a driver reads these from the real environment, which all threads of a process share.
const PROCESS_WIDE =
  /^(TZ|LANG|LC_\w+|LD_\w+|DYLD_\w+|UV_\w+|OPENSSL_\w+|SSL_CERT_\w+|CUDA_\w+|TMPDIR|HOME|NODE_(?!ENV$)\w+)$/;

/** The field, if any, that asks for something that a thread of a process in `cwd` cannot give. */
export function needForProcess(spec: FunctionSpec, cwd: string): string | undefined {
  if (spec.memoryLimitBytes !== undefined) return "memoryLimitBytes";
  if (spec.cwd !== cwd) return "cwd";
  if (spec.resources?.gpus) return "resources.gpus";
  if (!spec.runtimeEnv) return undefined;
  if (needsSetUp(spec.runtimeEnv)) return "runtimeEnv";
  const variable = Object.keys(spec.runtimeEnv.envVars ?? {}).find((name) => PROCESS_WIDE.test(name));
  return variable && `runtimeEnv.envVars.${variable}`;
}
