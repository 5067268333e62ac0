import * as v from "valibot";
import { codeOf, messageOf, orIf } from "../../actors/basics/errors.js";
import { fields, parseInput, strings } from "../../actors/basics/validation.js";
import { type Failure, failures } from "../../machines/failures.js";
import { type CommandSpec, DEFAULT_CPUS } from "../../machines/job-spec.js";
import { isFinal } from "../../machines/statuses.js";
import type { Executor } from "../jobs/executor.js";
import { Http, HttpError, parseAddress } from "../protocol/http.js";
import { RayApi } from "../protocol/ray/ray-api.js";
import { toRayRuntimeEnv } from "../protocol/ray/runtime-env.js";
import { stopVariablesOf } from "../protocol/ray/to-submit-request.js";
import { type RayJobRecord, type RaySubmitRequest, shellLineOf } from "../protocol/ray/wire.js";
import { checkToken } from "../protocol/token.js";
import { type ClusterAdapter, type Observation, SubmitError, type Task } from "./adapter.js";
import { clusterExecutor } from "./cluster-executor.js";
import { clusterFailures } from "./cluster-failures.js";
import { submitErrorOf } from "./http-submit.js";
import { type ClusterOptions, clusterOptions, commonOptionsOf, text } from "./options.js";
import { type Abilities, refuseBeyond } from "./refusals.js";
import { argvOf, quote, signalName } from "./shell.js";

export interface RayOptions extends ClusterOptions {
  /** Of Ray's dashboard, such as `http://127.0.0.1:8265`. */
  address: string;
  /** Default: $RAY_AUTH_TOKEN, if $RAY_AUTH_MODE is "token". */
  token?: string;
  /** Sent with every request. */
  headers?: Record<string, string>;
  /** The certificate to trust for HTTPS, as PEM text. */
  ca?: string;
  /** Chooses among the cluster's nodes, by Ray's own labels. Needs Ray 2.54. */
  nodeSelector?: Record<string, string>;
}

const NAME = "Ray";

const optionsSchema = fields({
  address: text,
  token: v.optional(text, () => (process.env.RAY_AUTH_MODE === "token" && process.env.RAY_AUTH_TOKEN) || undefined),
  headers: v.optional(strings),
  ca: v.optional(text),
  nodeSelector: v.optional(strings),
  ...clusterOptions,
});

const ABILITIES: Abilities = {
  stopSignals: ["SIGTERM", "SIGINT"],
  runtimeEnv: ["workingDir", "excludes", "pyModules", "pip"],
  fractions: true,
};

// Ray cannot take a job off its queue: it starts it in its turn, and then stops it. The stop lands within this pause.
const HEAD_START = "sleep 0.5";

/** Runs commands as jobs on a Ray cluster, uploading their `workingDir` and `pyModules`. */
export function ray(options: RayOptions): Executor {
  const settings = parseInput(optionsSchema, options, "The options");
  const { headers, ca, nodeSelector } = settings;
  const connection = {
    address: parseAddress(settings.address),
    token: settings.token && checkToken(settings.token, "token"),
    headers,
    ca,
  };
  return clusterExecutor(
    rayAdapter(() => new RayApi(new Http({ ...connection, retryForMs: 0 })), nodeSelector),
    commonOptionsOf(settings),
  );
}

function rayAdapter(connect: () => RayApi, nodeSelector: Record<string, string> | undefined): ClusterAdapter {
  let api = connect();
  /** The keys of jobs that Ray has agreed to stop. */
  const stopping = new Set<string>();
  const seenOver = new Set<string>();

  return {
    name: NAME,
    check: (spec) => refuseBeyond(ABILITIES, NAME, spec),

    async submit(task, signal) {
      const { runtimeEnv = {}, cwd } = task.attempt.spec;
      const { uploadRuntimeEnv } = await import("../protocol/upload.js");
      const uploaded = await uploadRuntimeEnv(api.http, runtimeEnv, cwd, signal).catch((cause) => {
        const isTemporary =
          codeOf(cause) === "SERVER_UNREACHABLE" || (cause instanceof HttpError && cause.status > 500);
        throw new SubmitError(messageOf(cause), { cause, isTemporary: isTemporary || signal.aborted });
      });
      const request = {
        ...requestFor(task, uploaded),
        submission_id: task.key,
        entrypoint_label_selector: nodeSelector,
      };
      await api.submit(request, signal).catch((error) => {
        // The id is taken if an earlier submit got through.
        if (codeOf(error) !== "ID_TAKEN")
          throw submitErrorOf(error, error instanceof HttpError ? error.status : undefined);
      });
      return undefined;
    },

    async poll(tasks, signal) {
      const wasStopping = new Set(stopping);
      const records = new Map((await api.list(signal)).map((record) => [record.submission_id, record]));
      const observations = new Map<string, Observation>();
      for (const { key } of tasks) {
        const record = records.get(key);
        if (record) observations.set(key, observe(record, wasStopping.has(key)));
      }
      return observations;
    },

    // Ray follows its stop signal with SIGKILL by itself, and has nothing more forceful.
    async cancel(tasks, { signal }) {
      for (const { key } of tasks) if (await api.stop(key, signal).catch(unlessGone)) stopping.add(key);
    },

    async *readLog({ key }, { offset, follow, signal }) {
      try {
        if (follow) yield* api.tail(key, { offset, signal });
        else yield Buffer.from(await api.logs(key, signal)).subarray(offset);
      } catch (error) {
        if (messageOf(error).includes("UnicodeDecodeError"))
          yield Buffer.from("\n[troupe] Ray cannot serve the rest of this log, which is not UTF-8.\n");
        else unlessGone(error);
      }
    },

    async cleanUp(key, signal) {
      stopping.delete(key);
      // Until Ray's monitor has seen the end, it would put a deleted job back as a failed one. So deleting takes two calls.
      if (seenOver.delete(key)) {
        await api.delete(key, signal).catch(unlessGone);
        return true;
      }
      const record = await api.get(key, signal).catch(unlessGone);
      if (!record) return true;
      if (isFinal(record.status)) seenOver.add(key);
      else await api.stop(key, signal);
      return false;
    },

    close() {
      api.http.close();
      api = connect();
    },
  };
}

const unlessGone = orIf(undefined, "JOB_NOT_FOUND");

function requestFor({ attempt }: Task, runtimeEnv: NonNullable<CommandSpec["runtimeEnv"]>): RaySubmitRequest {
  const { spec, env, jobId } = attempt;
  const { cpus = DEFAULT_CPUS, gpus, memoryBytes, custom } = spec.resources ?? {};
  const envVars: Record<string, string> = { ...env, ...stopVariablesOf(spec) };
  const steps = [HEAD_START];
  // Ray expands $ in values and has no escape for it. Nor can values go in the command, which it writes to the log.
  for (const [name, value] of Object.entries(env)) {
    if (!value.includes("$")) continue;
    envVars[name] = value.replaceAll("\\", "\\\\").replaceAll("$", "\\0044");
    steps.push(`${name}=$(printf %b. "$${name}")`, `${name}=\${${name}%.}`);
  }
  if (!spec.inheritsCwd && runtimeEnv.workingDir === undefined) steps.push(`cd ${quote(spec.cwd)}`);
  return {
    entrypoint: [...steps, `exec ${shellLineOf(argvOf(spec as CommandSpec))}`].join(" && "),
    metadata: { ...spec.metadata, troupe_job_id: jobId },
    runtime_env: toRayRuntimeEnv({ ...runtimeEnv, envVars }),
    entrypoint_num_cpus: cpus,
    entrypoint_num_gpus: gpus,
    entrypoint_memory: memoryBytes,
    entrypoint_resources: custom,
  };
}

function observe(record: RayJobRecord, isStopping: boolean): Observation {
  const { status, driver_exit_code: code, error_type: errorType } = record;
  if (status === "RUNNING") return { state: "running" };
  if (status === "PENDING" && isStopping) return { state: "ended", outcome: {}, wasCancelled: true };
  if (status === "PENDING") {
    const why = record.message?.replace(/^Job has not started yet\.\s*|\.$/g, "");
    return { state: "waiting", reason: why || "pending" };
  }
  // Ray gives up on a job after 15 minutes in its queue. For us that is queue time, which fails nothing.
  if (errorType === "JOB_SUPERVISOR_ACTOR_START_TIMEOUT") return { state: "dropped" };

  // Ray keeps no time of the start, only that of the submit.
  const startedAt = record.driver_node_id ? (record.start_time ?? undefined) : undefined;
  const exit = code !== null && code < 0 ? { signal: signalName(-code) } : { exitCode: code ?? undefined };
  const isExplained = status === "STOPPED" || (status === "SUCCEEDED" ? !code : Boolean(code));
  const outcome = {
    ...exit,
    endedAt: record.end_time ?? undefined,
    failure: isExplained ? undefined : failureOf(record),
  };
  return { state: "ended", startedAt, outcome, wasCancelled: status === "STOPPED" };
}

function failureOf({ error_type: errorType, message }: RayJobRecord): Failure {
  const why = (message ?? "Ray gave no reason.").slice(-2000);
  switch (errorType) {
    case "RUNTIME_ENV_SETUP_FAILURE":
      return failures.setupFailed(why.replace(/^runtime_env setup failed: /, ""));
    case "JOB_SUPERVISOR_ACTOR_UNSCHEDULABLE":
      return failures.unschedulable(why);
    case "JOB_SUPERVISOR_ACTOR_START_FAILURE":
      return failures.notStarted(why);
    case "JOB_SUPERVISOR_ACTOR_DIED":
      return failures.lost(`its supervisor on Ray died. ${why}`);
    default:
      return /running low on memory|OutOfMemoryError/.test(message ?? "")
        ? clusterFailures.outOfMemory("Ray killed it to save its node.")
        : clusterFailures.engineError(NAME, why);
  }
}
