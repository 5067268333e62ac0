const { workerData } = require("node:worker_threads");

function commit({ blockMs, crash, failNextTimer }) {
  if (blockMs) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, blockMs);
  if (crash) throw new Error(crash);
  if (!failNextTimer) return;
  const realSetInterval = setInterval;
  globalThis.setInterval = () => {
    globalThis.setInterval = realSetInterval;
    throw new Error(failNextTimer);
  };
}

const { faultPort, faultAtStart } = workerData;
if (faultAtStart) commit(faultAtStart);
faultPort.on("message", (fault) => {
  faultPort.postMessage("about to");
  commit(fault);
});
