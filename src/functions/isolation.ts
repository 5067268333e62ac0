import type { FunctionSpec } from "../../machines/job-spec.js";

// Node.js, the C library or a driver reads these from the real environment, which all threads of a process share.
const PROCESS_WIDE = /^(TZ|LANG|LC_\w+|LD_\w+|DYLD_\w+|UV_\w+|OPENSSL_\w+|SSL_CERT_\w+|CUDA_\w+|TMPDIR|HOME|NODE_(?!ENV$)\w+)$/;

/** The field, if any, that asks for something that a thread of a process in `cwd` cannot give. */
export function needForProcess(spec: FunctionSpec, cwd: string): string | undefined {
  if (spec.memoryLimitBytes !== undefined) return "memoryLimitBytes";
  if (spec.cwd !== cwd) return "cwd";
  if (spec.resources?.gpus) return "resources.gpus";
  if (!spec.runtimeEnv) return undefined;
  const { envVars = {}, workingDir, pyModules, npm, pip } = spec.runtimeEnv;
  const prepared = Object.entries({ workingDir, pyModules, npm, pip }).find(([, value]) => value !== undefined)?.[0];
  const variable = Object.keys(envVars).find((name) => PROCESS_WIDE.test(name));
  return prepared ? `runtimeEnv.${prepared}` : variable && `runtimeEnv.envVars.${variable}`;
}
