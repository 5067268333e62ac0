import { resolve } from "node:path";
import { TroupeError } from "../../actors/basics/errors.js";
import { commandSchema, functionSchema } from "../jobs/submission.js";
import { isMapping } from "./document.js";
import { readEnvFile } from "./env-file.js";
import {
  type Fields,
  knownFields,
  layered,
  type Note,
  type Quantities,
  RESOURCE_QUANTITIES,
  withApiUnits,
  writtenNameOf,
} from "./written-fields.js";

const QUANTITIES: Quantities = {
  timeout: "Ms",
  queueTimeout: "Ms",
  retryDelay: "Ms",
  stopGrace: "Ms",
  memoryLimit: "Bytes",
  retries: "number",
  priority: "number",
  resources: RESOURCE_QUANTITIES,
};

const TEXT_FIELDS = ["id", "entrypoint", "after", "cwd", "env", "envFile", "metadata", "labelSelector", "executor"];
const API_FIELDS = Object.keys({ ...commandSchema.entries, ...functionSchema.entries }).filter(
  (name) => name !== "defaultCwd",
);
const FIELDS = [...API_FIELDS.map(writtenNameOf), "env", "envFile"];

export const FUNCTION_FIELDS = API_FIELDS.filter((name) => !(name in commandSchema.entries));

/** What other tools call our fields. */
const MEANT = {
  command: "entrypoint",
  cmd: "entrypoint",
  run: "entrypoint",
  script: "entrypoint",
  name: "id",
  need: "after",
  dependson: "after",
  dep: "after",
  environment: "env",
  envvar: "env",
  retry: "retries",
  cpu: "resources.cpus",
  gpu: "resources.gpus",
  memory: "resources.memory",
};

const listOf = (value: unknown): unknown => (typeof value === "string" ? [value] : value);

/** Compose also takes a list, and an empty value for the shell's own. Neither is guessed at here. */
function variablesIn(env: unknown, note: Note): Fields[] {
  if (env === undefined) return [];
  if (!isMapping(env)) {
    note(["env"], "env must map names to values, such as `env: { NAME: value }`.");
    return [];
  }
  const entries = Object.entries(env).filter(([name, value]) => {
    if (value === null) note(["env", name], `env.${name} has no value. Write "" for an empty one.`);
    return value !== null;
  });
  return [Object.fromEntries(entries)];
}

/** Turns jobs as a file spells them into what the API takes. The API's own schema then judges the values. */
export class JobTranslator {
  readonly #directory: string;
  readonly #envFiles = new Map<string, Promise<Record<string, string>>>();

  /** Relative paths start from `directory`. */
  constructor(directory: string) {
    this.#directory = directory;
  }

  async translate(written: Fields, asText: Fields, note: Note): Promise<Fields> {
    const fields = knownFields(written, FIELDS, note, MEANT);
    for (const name of TEXT_FIELDS) if (name in fields) fields[name] = asText[name];
    const { env, envFile = [], ...job } = withApiUnits(fields, QUANTITIES, note);
    job.after = listOf(job.after);
    if (typeof job.cwd === "string" && job.cwd !== "") job.cwd = resolve(this.#directory, job.cwd);
    if (isMapping(job.runtimeEnv))
      job.runtimeEnv = layered(job.runtimeEnv, { envVars: (asText.runtimeEnv as Fields).envVars });
    const variables = [...(await this.#readEnvFiles(listOf(envFile), note)), ...variablesIn(env, note)];
    return layered(...variables.map((envVars) => ({ runtimeEnv: { envVars } })), job);
  }

  async #readEnvFiles(paths: unknown, note: Note): Promise<Fields[]> {
    if (!Array.isArray(paths) || paths.some((path) => typeof path !== "string")) {
      note(["envFile"], "envFile must be a path, or a list of paths.");
      return [];
    }
    const read = [];
    for (const path of paths.map((relative) => resolve(this.#directory, relative))) {
      if (!this.#envFiles.has(path)) this.#envFiles.set(path, readEnvFile(path));
      try {
        read.push((await this.#envFiles.get(path)) as Fields);
      } catch (error) {
        if (!(error instanceof TroupeError)) throw error;
        note(["envFile"], error.message);
      }
    }
    return read;
  }
}
