import { resolve } from "node:path";
import type { CoreV1Event, PodMetric, V1Job, V1Pod } from "@kubernetes/client-node";
import * as v from "valibot";
import { dictionary, duration, fields, parseInput, path, strings } from "../../actors/basics/validation.js";
import type { Executor } from "../jobs/executor.js";
import type { ClusterAdapter, Observation, Task } from "./adapter.js";
import { clusterExecutor } from "./cluster-executor.js";
import { clusterFailures } from "./cluster-failures.js";
import { submitErrorOf } from "./http-submit.js";
import { ApiError, hasStatus, KubernetesApi, orIfStatus } from "./kubernetes-api.js";
import { CONTAINER, jobManifest, KEY_LABEL } from "./kubernetes-manifest.js";
import { endOf, isOver, NAME, observeJobWithoutPod, observePod } from "./kubernetes-status.js";
import { keyOfObject, WatchedList } from "./kubernetes-watched-list.js";
import { skipCopied } from "./log-copy.js";
import { type ClusterOptions, clusterOptions, commonOptionsOf, text } from "./options.js";
import { refuseBeyond } from "./refusals.js";

export interface KubernetesOptions extends ClusterOptions {
  image: string;
  /** Default: the context's, or "default". */
  namespace?: string;
  /** Default: $KUBECONFIG, ~/.kube/config, or the service account of the pod that we are in. */
  kubeconfig?: string;
  context?: string;
  serviceAccountName?: string;
  /** Default: "nvidia.com/gpu". */
  gpuResource?: string;
  /** More fields for each pod's spec, such as `nodeSelector`, `tolerations` and `volumes`. */
  podSpec?: Record<string, unknown>;
  /** More fields for the job's container, such as `volumeMounts`, `envFrom` and `securityContext`. */
  container?: Record<string, unknown>;
  podLabels?: Record<string, string>;
  podAnnotations?: Record<string, string>;
  /** How long a pod may stay in an error such as `ImagePullBackOff`, or stalled at its memory limit. Default: 120,000. */
  stuckTimeoutMs?: number;
  /** How long a node may take to pull the image and mount the volumes. Default: 900,000. */
  prepareTimeoutMs?: number;
}

const anything = v.optional(
  dictionary<unknown>(() => undefined),
  {},
);

const optionsSchema = fields({
  image: text,
  namespace: v.optional(text),
  kubeconfig: v.optional(
    v.pipe(
      path,
      v.transform((file) => resolve(file)),
    ),
  ),
  context: v.optional(text),
  serviceAccountName: v.optional(text),
  gpuResource: v.optional(text, "nvidia.com/gpu"),
  podSpec: anything,
  container: anything,
  podLabels: v.optional(strings, {}),
  podAnnotations: v.optional(strings, {}),
  stuckTimeoutMs: v.optional(duration(0), 120_000),
  prepareTimeoutMs: v.optional(duration(1), 900_000),
  ...clusterOptions,
});

const CORE = "api/v1";
const BATCH = "apis/batch/v1";
const METRICS_PERIOD_MS = 15_000;
/** The metrics API is forbidden, not installed, or down. */
const NO_METRICS = [403, 404, 503];
const STALL_MARGIN_BYTES = 2 * 2 ** 20;
const BINARY_UNITS = ["", "Ki", "Mi", "Gi", "Ti"];

/** What has been seen of a task. */
interface Seen {
  podName?: string;
  /** A deleted pod takes its result with it, so the first that a watch hears of its end is kept. */
  lastPod?: V1Pod;
  wasDeleted?: boolean;
}

/** Runs each command as a Kubernetes Job. It needs the package `@kubernetes/client-node`, which it loads on first use. */
export function kubernetes(options: KubernetesOptions): Executor {
  const settings = parseInput(optionsSchema, options, "The options");
  return clusterExecutor(kubernetesAdapter(settings), commonOptionsOf(settings));
}

function kubernetesAdapter(settings: v.InferOutput<typeof optionsSchema>): ClusterAdapter {
  const api = new KubernetesApi(settings);
  const seenByKey = new Map<string, Seen>();
  const seenOf = (key: string): Seen => seenByKey.get(key) ?? (seenByKey.set(key, {}).get(key) as Seen);
  const pods = new WatchedList<V1Pod>(api, CORE, "pods", (pod, isDeleted) => {
    const seen = seenByKey.get(keyOfObject(pod));
    if (seen && (isDeleted || isOver(pod))) seen.lastPod ??= pod;
  });
  const jobs = new WatchedList<V1Job>(api, BATCH, "jobs", (job, isDeleted) => {
    const seen = seenByKey.get(keyOfObject(job));
    if (seen && isDeleted) seen.wasDeleted = true;
  });
  const metrics = { at: 0, bytesByPod: new Map<string, number>() };

  /** Without the metrics API, every pod counts as healthy. */
  async function memoryInUse(podName: string, signal: AbortSignal): Promise<number> {
    if (Date.now() - metrics.at > METRICS_PERIOD_MS) {
      const request = { query: { labelSelector: KEY_LABEL }, signal };
      const { items } = await api
        .list<PodMetric>("apis/metrics.k8s.io/v1beta1", "pods", request)
        .catch(orIfStatus({ items: [] }, ...NO_METRICS))
        // Even after a failure, so that the polls in between get through.
        .finally(() => (metrics.at = Date.now()));
      metrics.bytesByPod = new Map(items.map((pod) => [pod.metadata.name, bytesUsedBy(pod)]));
    }
    return metrics.bytesByPod.get(podName) ?? 0;
  }

  async function observeLivePod(pod: V1Pod, { attempt }: Task, signal: AbortSignal): Promise<Observation> {
    const observation = observePod(pod, settings);
    const limit = attempt.spec.memoryLimitBytes;
    if (observation.state !== "running" || limit === undefined) return observation;
    const used = await memoryInUse(pod.metadata?.name ?? "", signal);
    if (used === 0 || used < limit - STALL_MARGIN_BYTES) return observation;
    const failure = clusterFailures.outOfMemory(`its pod stalled at ${used} bytes, with a limit of ${limit}.`);
    return { ...observation, trouble: { failure, toleranceMs: settings.stuckTimeoutMs } };
  }

  /** Why pods could not be created, by Job. Only events say. */
  async function listRefusals(signal: AbortSignal): Promise<Map<unknown, string | undefined>> {
    const query = { fieldSelector: "reason=FailedCreate,involvedObject.kind=Job" };
    const { items } = await api
      .list<CoreV1Event>(CORE, "events", { query, signal })
      .catch(orIfStatus({ items: [] }, 403, 404));
    return new Map(items.map(({ involvedObject, message }) => [involvedObject.name, message]));
  }

  async function remove(group: string, target: string, query: Record<string, string>, signal: AbortSignal) {
    await api.call(group, target, { method: "DELETE", query, signal }).catch(orIfStatus(undefined, 404));
  }

  return {
    name: NAME,
    check: (spec) =>
      refuseBeyond(
        { stopSignals: ["SIGTERM"], diskBytes: true, memoryLimit: true, resourceName: /^[\w.-]+\/[\w.-]+$/ },
        NAME,
        spec,
      ),

    async submit(task, signal) {
      seenOf(task.key);
      try {
        await api.call(BATCH, "jobs", { method: "POST", body: jobManifest(task, settings), signal });
      } catch (error) {
        // A conflict means that an earlier submit got through.
        if (!hasStatus(error, 409)) throw submitErrorOf(error, error instanceof ApiError ? error.status : undefined);
      } finally {
        jobs.invalidate();
      }
      return undefined;
    },

    async poll(tasks, signal) {
      const jobByKey = await jobs.current(signal);
      const podByKey = await pods.current(signal);
      let refusals: Map<unknown, string | undefined> | undefined;
      const observations = new Map<string, Observation>();
      for (const task of tasks) {
        const { key } = task;
        const [job, pod, seen] = [jobByKey.get(key), podByKey.get(key), seenOf(key)];
        seen.podName = pod?.metadata?.name ?? seen.podName;
        if (seen.lastPod) observations.set(key, endOf(seen.lastPod));
        else if (pod) observations.set(key, await observeLivePod(pod, task, signal));
        else if (job) {
          refusals ??= await listRefusals(signal);
          observations.set(key, observeJobWithoutPod(job, refusals.get(key), settings));
        } else if (seen.wasDeleted) observations.set(key, { state: "ended", outcome: {}, wasCancelled: true });
      }
      return observations;
    },

    async cancel(tasks, { force, signal }) {
      for (const { key } of tasks) {
        // Under any other policy the Job could vanish while its pod still ran.
        await remove(BATCH, `jobs/${key}`, { propagationPolicy: "Foreground" }, signal);
        const podName = seenOf(key).podName;
        if (force && podName) await remove(CORE, `pods/${podName}`, { gracePeriodSeconds: "1" }, signal);
      }
    },

    async *readLog(task, { offset, follow, signal }) {
      const { podName, lastPod } = seenOf(task.key);
      const name = podName ?? lastPod?.metadata?.name;
      if (!name || !task.hasStarted) return;
      const query = { container: CONTAINER, follow: String(follow) };
      try {
        yield* skipCopied(task, offset, await api.open(CORE, `pods/${name}/log`, { query, isEndless: follow, signal }));
      } catch (error) {
        if (!hasStatus(error, 400, 404)) throw error;
      }
    },

    async cleanUp(key, signal) {
      seenByKey.delete(key);
      await remove(BATCH, `jobs/${key}`, { propagationPolicy: "Background" }, signal);
    },
  };
}

function bytesUsedBy({ containers }: PodMetric): number {
  const [, amount, unit = ""] =
    /^(\d+)(\w*)$/.exec(containers.find(({ name }) => name === CONTAINER)?.usage.memory ?? "") ?? [];
  return BINARY_UNITS.includes(unit) && amount ? Number(amount) * 1024 ** BINARY_UNITS.indexOf(unit) : 0;
}
