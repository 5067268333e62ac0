import { readFileSync, writeFileSync } from "node:fs";
import { execa } from "execa";
import { describe } from "vitest";
import { untilLogged } from "../support/runtime.js";
import { describeContract, say } from "./contract.js";
import { eventually, testOn } from "./harness.js";

const kubectl = async (...args) => (await execa("kubectl", args)).stdout;

async function objectsOf(id, kinds = "jobs,pods") {
  const { items } = JSON.parse(await kubectl("get", kinds, "--output=json"));
  return items.filter(({ metadata }) => metadata.annotations["troupe/job-id"] === id);
}

const kubernetes = {
  name: "Kubernetes",
  kind: "kubernetes",
  options: (path) => ({
    image: process.env.TEST_IMAGE,
    podSpec: { volumes: [{ name: "harness", hostPath: { path } }] },
    container: { volumeMounts: [{ name: "harness", mountPath: path }] },
  }),
  identity: "$(hostname)",
  cancel: (pod) => kubectl("delete", "job", pod.replace(/-\w+$/, ""), "--wait=false"),
  leftovers: (_harness, id) => objectsOf(id),

  async queue(harness) {
    return {
      runtime: await harness.open(),
      fields: { resources: { cpus: 640 } },
      reason: /Unschedulable.*Insufficient cpu/,
    };
  },

  async outage(harness) {
    const { port, cut, mend } = await harness.relay(6443);
    writeFileSync(
      harness.path("kubeconfig"),
      readFileSync(process.env.KUBECONFIG, "utf8").replace(":6443", `:${port}`),
    );
    return { options: { kubeconfig: harness.path("kubeconfig") }, cut, mend };
  },
};

describeContract(kubernetes);

const test = testOn(kubernetes);
const notStarted = { status: "FAILED", errorType: "JOB_ENTRYPOINT_COMMAND_START_ERROR", startedAt: null };

describe.concurrent(kubernetes.name, () => {
  test.for([
    ["an image that cannot be pulled", { image: "localhost:1/absent:1" }, /ErrImagePull|ImagePullBackOff/],
    ["an unknown service account", { serviceAccountName: "nobody" }, /serviceaccount "nobody" not found/],
    ["an unknown namespace", { namespace: "nowhere" }, /"nowhere" not found/],
  ])("%s fails the job in bounded time", async ([, options, cause], { harness, expect }) => {
    const runtime = await harness.open({ stuckTimeoutMs: 2000, ...options });
    expect(await runtime.run(harness.job("true"))).toMatchObject({
      ...notStarted,
      message: expect.stringMatching(cause),
    });
  });

  test("a missing program is a failure to start", async ({ harness, expect }) => {
    const info = await (await harness.open()).run(harness.job(["no-such-program"]));
    expect(info).toMatchObject({ ...notStarted, message: expect.stringContaining("no-such-program") });
  });

  test("a pod that is killed for its memory is MEMLIMIT", async ({ harness, expect }) => {
    const runtime = await harness.open();
    // containerd hears of the kill and of the exit separately, and the kubelet may see only the exit unless it is later.
    const hog = "(x=x; while :; do x=$x$x; done) || { sleep 3; exit 137; }";
    const info = await runtime.run(harness.job(hog, { memoryLimitBytes: 64 * 2 ** 20 }));
    expect(info).toMatchObject({ errorType: "JOB_MEMORY_LIMIT", exitReason: "MEMLIMIT" });
  });

  test("requests become the pod's own, the host's directory and environment stay out, and an eviction is LOST", async ({
    harness,
    expect,
  }) => {
    const runtime = await harness.open();
    const resources = { cpus: 0.05, memoryBytes: 2 ** 24, diskBytes: 2 ** 20 };
    const line = `echo "$(pwd) \${KUBECONFIG-unset}"; ${say("ready")}; sleep 600`;
    const job = await runtime.submit(harness.job(line, { resources, timeoutMs: 100_000 }));
    expect(await untilLogged(job, "ready")).toMatch(/^\/ unset\n/);
    const [{ metadata, spec }] = await objectsOf(job.id, "pods");
    expect(spec.containers[0].resources.requests).toEqual({
      cpu: "50m",
      memory: "16777216",
      "ephemeral-storage": "1048576",
    });
    expect(spec.activeDeadlineSeconds).toBe(1000);

    const { name } = metadata;
    writeFileSync(
      harness.path("eviction"),
      JSON.stringify({ apiVersion: "policy/v1", kind: "Eviction", metadata: { name } }),
    );
    await kubectl(
      "create",
      "--raw",
      `/api/v1/namespaces/default/pods/${name}/eviction`,
      "-f",
      harness.path("eviction"),
    );
    expect(await job.wait()).toMatchObject({ exitReason: "LOST", message: expect.stringContaining("Eviction") });
  });

  test("what vanishes while no runtime is open is LOST or MISSING", async ({ harness, expect }) => {
    const first = await harness.open();
    const jobs = await first.submitMany(
      ["pod", "job"].map((id) => harness.job(["sh", "-c", `${say("ready")}; exec sleep 600`], { id })),
    );
    for (const job of jobs) await untilLogged(job, "ready");
    await first.close();
    for (const kind of ["pod", "job"])
      await kubectl("delete", kind, (await objectsOf(kind, kind))[0].metadata.name, "--cascade=foreground");
    await eventually(async () => expect(await objectsOf("job")).toEqual([]));

    const second = await harness.open({ missingAfterMs: 1000 });
    expect(await (await second.getJob("pod")).wait()).toMatchObject({ status: "FAILED", exitReason: "LOST" });
    expect(await (await second.getJob("job")).wait()).toMatchObject({ status: "FAILED", exitReason: "MISSING" });
  });
});
