import { invalidInput } from "../../actors/basics/validation.js";
import type { CommandSpec, JobSpec, StopSignal } from "../../machines/job-spec.js";

/** What an engine can honour, beyond a command with CPUs, memory, environment values and a timeout. */
export interface Abilities {
  /** Default: all of them. */
  stopSignals?: readonly StopSignal[];
  /** The keys of `runtimeEnv`, besides `envVars`. */
  runtimeEnv?: readonly string[];
  diskBytes?: boolean;
  memoryLimit?: boolean;
  /** Parts of a GPU or of a custom resource. */
  fractions?: boolean;
  /** The form of a custom resource's name. */
  resourceName?: RegExp;
}

const HARMLESS = new Set(["envVars", "config", "_ray_commit"]);
const SHELL_NAME = /^[A-Za-z_]\w*$/;

/** Throws a `TroupeError` naming the first field of the job that the engine could not honour. */
export function refuseBeyond(abilities: Abilities, engine: string, spec: JobSpec): asserts spec is CommandSpec {
  const refuse = (field: string, remedy: string): never => {
    throw invalidInput(field, `cannot be honoured by ${engine}. ${remedy}`);
  };
  if (spec.module !== undefined)
    refuse("module", "It runs commands only; use an entrypoint, or run the function locally");
  const { resources = {}, runtimeEnv = {}, stopSignal, memoryLimitBytes } = spec;
  const { stopSignals, resourceName } = abilities;

  if (stopSignal && stopSignals && !stopSignals.includes(stopSignal))
    refuse("stopSignal", `Use ${stopSignals.join(" or ")}`);
  if (memoryLimitBytes && !abilities.memoryLimit) refuse("memoryLimitBytes", "Ask for resources.memoryBytes instead");
  if (resources.diskBytes && !abilities.diskBytes) refuse("resources.diskBytes", "Leave it out");

  const custom = Object.entries(resources.custom ?? {});
  for (const [name] of custom) {
    if (resourceName && !resourceName.test(name))
      refuse(`resources.custom.${name}`, "No resource there has such a name");
  }
  const amounts = [["gpus", resources.gpus ?? 0], ...custom.map(([name, amount]) => [`custom.${name}`, amount])];
  for (const [field, amount] of amounts) {
    if (!abilities.fractions && !Number.isInteger(amount)) refuse(`resources.${field}`, "Ask for a whole number");
  }

  for (const [key, value] of Object.entries(runtimeEnv)) {
    if (value !== undefined && !HARMLESS.has(key) && !abilities.runtimeEnv?.includes(key))
      refuse(`runtimeEnv.${key}`, "Put what the job needs where the cluster's nodes can find it");
  }
  for (const name of Object.keys(runtimeEnv.envVars ?? {})) {
    if (!SHELL_NAME.test(name)) refuse(`runtimeEnv.envVars.${name}`, "Use a name of letters, digits and _");
  }
}
