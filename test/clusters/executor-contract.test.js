import { describeContract } from "../engines/contract.js";
import { launchersOf, processesMarked, signal } from "../support/processes.js";

describeContract({
  name: "this machine",
  identity: "$$",
  cancel: (pid) => signal(Number(pid), "SIGKILL"),
  leftovers: (_harness, id) => processesMarked(id),

  async queue(harness) {
    const runtime = await harness.open();
    await runtime.submit(harness.job("sleep 600", { resources: { cpus: 1 } }));
    return { runtime, fields: {}, reason: /waiting for resources/ };
  },

  outage(harness) {
    const signalLaunchers = (name) => launchersOf(harness.stateDir).map(({ pid }) => signal(pid, name));
    return { cut: () => signalLaunchers("SIGSTOP"), mend: () => signalLaunchers("SIGCONT") };
  },
});
