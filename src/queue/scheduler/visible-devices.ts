import type { JobSpec } from "../../../machines/job-spec.js";

/**
 * A job's `CUDA_VISIBLE_DEVICES`, as in Ray: the GPUs that it was granted, or none if it asked only for other things.
 * Undefined leaves the variable alone, for a job that asked for nothing or that sets it itself.
 */
export function visibleDevices(
  { resources, runtimeEnv }: JobSpec,
  granted: readonly number[] | null,
  names: readonly string[] | undefined,
): string | undefined {
  if (granted) return granted.map((index) => names?.[index] ?? index).join(",");
  if (!resources || runtimeEnv?.envVars?.CUDA_VISIBLE_DEVICES !== undefined) return undefined;
  const { cpus, memoryBytes, diskBytes, custom } = resources;
  return cpus || memoryBytes || diskBytes || (custom && Object.values(custom).some(Boolean)) ? "" : undefined;
}
