import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { serveThread } from "../../actors/threads/thread-server.js";
import { UserActorGroup } from "../../actors/user/actor-group.js";
import { FIND_ACTOR, type FromThread, type ToThread, transferablesOf } from "../../actors/user/protocol.js";

serveThread<ToThread, FromThread>(
  parentPort as MessagePort,
  (port) => {
    const group = new UserActorGroup(port, workerData as Int32Array);
    Reflect.set(globalThis, FIND_ACTOR, group.find);
    // Calls that were answered before one ended the thread keep their answers.
    process.on("exit", port.flush);
    // Node's own relay lags behind the answers, so a program that ends after its last call would lose that call's output.
    for (const name of ["stdout", "stderr"] as const) {
      process[name]._writev = (pieces, done) => {
        port.post(["output", name, pieces.map(({ chunk, encoding }) => ({ chunk, encoding }))]);
        port.flush();
        done();
      };
    }
    return group;
  },
  transferablesOf,
);
