import type { JobSpec } from "../../../machines/job-spec.js";
import { hostEnvironment } from "../../system/host-environment.js";

/** What `RAY_JOB_CONFIG_JSON_ENV_VAR` holds. */
export function jobConfigOf(id: string, metadata: object | undefined, runtimeEnv: object | null | undefined): string {
  return JSON.stringify({
    runtime_env: runtimeEnv ?? {},
    metadata: { job_submission_id: id, job_name: id, ...metadata },
  });
}

/** The variables of a job that came through Ray's API. Worked out at its start, so the host's values are not stored. */
export function rayVariablesOf(id: string, { runtimeEnv, resources = {}, metadata, origin }: JobSpec) {
  const visible = new Map(Object.entries(hostEnvironment()));
  const own = new Map<string, string>();
  for (const [name, value] of Object.entries(runtimeEnv?.envVars ?? {}).sort(([a], [b]) => (a < b ? -1 : 1))) {
    const expanded = expand(value, visible);
    visible.set(name, expanded);
    own.set(name, expanded);
  }
  own.set("PYTHONUNBUFFERED", "1");
  own.set("RAY_JOB_CONFIG_JSON_ENV_VAR", jobConfigOf(id, metadata, origin?.ray?.runtimeEnv));
  // `ray.init()` reads this, and there is no cluster behind our HTTP address. "local" has it start one of its own.
  if (/^(https?:|$)/.test(visible.get("RAY_ADDRESS") ?? "")) own.set("RAY_ADDRESS", "local");

  const { cpus = 0 } = resources;
  if (!visible.has("OMP_NUM_THREADS")) own.set("OMP_NUM_THREADS", String(Math.max(1, Math.floor(cpus))));
  return Object.fromEntries(own);
}

function expand(text: string, values: ReadonlyMap<string, string>): string {
  return text
    .replace(/\$(?:(\w+)|\{([^}$]*)\})/g, (written, bare, braced) => values.get(bare ?? braced) ?? written)
    .replace(/\$\{[A-Z0-9_]+\}/g, "");
}
