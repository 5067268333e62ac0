import { type CommandSpec, DEFAULT_CPUS, DEFAULT_STOP_GRACE_MS } from "../../machines/job-spec.js";
import type { Task } from "./adapter.js";

/** On every Job and pod of ours. */
export const KEY_LABEL = "troupe/key";
export const CONTAINER = "job";

export interface PodSettings {
  image: string;
  serviceAccountName?: string;
  gpuResource: string;
  prepareTimeoutMs: number;
  podSpec: Record<string, unknown>;
  container: Record<string, unknown>;
  podLabels: Record<string, string>;
  podAnnotations: Record<string, string>;
}

// Process 1 ignores signals, and takes the container with it when it exits. So it passes a stop on to its process
// group, and waits for the rest to leave. Its complaint about a signal is what tells that from an exit code. No
// command may come before the `wait`: the shell could reap the job there, and would then not complain.
const SHELL_LINE_INIT = `trap 'trap "" TERM; stopping=1; kill -s TERM 0' TERM
/bin/sh -c "$1" 2>&1 &
wait $! 2>/dev/termination-log
code=$?
if [ -n "$stopping" ]; then
  wait $! 2>/dev/termination-log
  code=$?
  while set -- /proc/[0-9]*; [ $# -gt 1 ]; do sleep 1; done
fi
exit $code`;

/** Kubernetes would read `$$` as `$`, and `$(NAME)` as a variable. */
const literal = (text: string): string => text.replaceAll("$", () => "$$");

const seconds = (ms: number): number => Math.ceil(ms / 1000);

export function jobManifest({ key, attempt }: Task, settings: PodSettings): object {
  const spec = attempt.spec as CommandSpec;
  const { entrypoint, timeoutMs, stopGraceMs = DEFAULT_STOP_GRACE_MS } = spec;
  const { podSpec, container } = settings;
  const isShellLine = typeof entrypoint === "string";
  const command = isShellLine ? ["/bin/sh", "-c", SHELL_LINE_INIT, "sh", entrypoint] : entrypoint;
  const env = Object.entries(attempt.env).map(([name, value]) => ({ name, value: literal(value) }));
  const labels = { ...settings.podLabels, "app.kubernetes.io/managed-by": "troupe", [KEY_LABEL]: key };
  const annotations = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    ...settings.podAnnotations,
    "troupe/job-id": attempt.jobId,
  };

  const pod = {
    serviceAccountName: settings.serviceAccountName,
    ...podSpec,
    restartPolicy: "Never",
    // This gives process 1 to the pod's sandbox, so that a program run with no shell can be signalled.
    shareProcessNamespace: !isShellLine,
    // With 0, Kubernetes would forget the pod before it had died.
    terminationGracePeriodSeconds: Math.max(1, seconds(stopGraceMs)),
    // It counts from before the image is pulled. The runtime enforces the exact limit; this holds while none is open.
    activeDeadlineSeconds: timeoutMs && seconds(timeoutMs + settings.prepareTimeoutMs),
    containers: [
      {
        ...container,
        name: CONTAINER,
        image: settings.image,
        command: command.map(literal),
        args: [],
        env: [...((container.env as object[] | undefined) ?? []), ...env],
        workingDir: attempt.spec.inheritsCwd ? container.workingDir : spec.cwd,
        resources: resourcesOf(spec, settings.gpuResource),
      },
    ],
  };
  // No time to live: the Job is deleted once its result is stored, and not before.
  return {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { name: key, labels, annotations },
    spec: { backoffLimit: 0, template: { metadata: { labels, annotations }, spec: pod } },
  };
}

function resourcesOf({ resources = {}, memoryLimitBytes }: CommandSpec, gpuResource: string): object {
  const { cpus = DEFAULT_CPUS, gpus, memoryBytes, diskBytes, custom } = resources;
  const quantities = (amounts: Record<string, number | undefined>): Record<string, string> =>
    Object.fromEntries(Object.entries(amounts).flatMap(([name, amount]) => (amount ? [[name, String(amount)]] : [])));
  return {
    requests: quantities({ cpu: cpus, memory: memoryBytes, "ephemeral-storage": diskBytes }),
    limits: quantities({ ...custom, [gpuResource]: gpus, memory: memoryLimitBytes }),
  };
}
