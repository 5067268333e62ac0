import type { FunctionSpec } from "../../../machines/job-spec.js";
import { needsSetUp } from "../../jobs/runtime-env.js";
import { PROCESS_WIDE } from "../calls/function-order.js";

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
