import { syncBuiltinESMExports } from "node:module";
import { fileURLToPath } from "node:url";
import threads from "node:worker_threads";

const AGENT = fileURLToPath(new URL("thread-fault-agent.cjs", import.meta.url));

/**
 * Gives each supervisor thread started from now on an agent that misbehaves on request, so the product needs no hooks.
 * `atStart` is a fault for new threads, and may be changed.
 */
export function interceptSupervisorThreads(atStart) {
  const RealWorker = threads.Worker;
  const agents = new Map();
  const faults = {
    atStart,
    live: () => [...agents.keys()],
    /** Resolves once the thread is about to commit the fault. */
    inject: (worker, fault) =>
      new Promise((resolve) => {
        agents.get(worker).once("message", resolve).unref();
        agents.get(worker).postMessage(fault);
      }),
    restore() {
      threads.Worker = RealWorker;
      syncBuiltinESMExports();
    },
  };
  threads.Worker = class extends RealWorker {
    constructor(entry, options) {
      const isSupervisors = String(entry).endsWith("supervisor-thread.js");
      const { port1, port2 } = new threads.MessageChannel();
      const workerData = { ...options?.workerData, faultPort: port2, faultAtStart: faults.atStart };
      super(
        entry,
        isSupervisors ? { ...options, workerData, transferList: [port2], execArgv: ["--require", AGENT] } : options,
      );
      if (!isSupervisors) return;
      agents.set(this, port1);
      this.once("exit", () => agents.delete(this));
    }
  };
  syncBuiltinESMExports();
  return faults;
}
