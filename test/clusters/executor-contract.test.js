import { describeContract } from "../engines/contract.js";
import { launchersOf, processesMarked, signal } from "../support/processes.js";

describeContract({
  name: "this machine",
  identity: "$$",
  cancel: (pid) => signal(Number(pid), "SIGKILL"),
  leftovers: (_stage, id) => processesMarked(id),

  async queue(stage) {
    const runtime = await stage.open();
    await runtime.submit(stage.job("sleep 600", { resources: { cpus: 1 } }));
    return { runtime, fields: {}, reason: /waiting for resources/ };
  },

  outage(stage) {
    const signalLaunchers = (name) => launchersOf(stage.stateDir).map(({ pid }) => signal(pid, name));
    return { cut: () => signalLaunchers("SIGSTOP"), mend: () => signalLaunchers("SIGCONT") };
  },
});
