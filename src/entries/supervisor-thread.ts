import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { type FromSupervisor, SupervisorGroup, type ToSupervisor } from "../../actors/supervisor/supervisor-group.js";
import { serveThread } from "../../actors/threads/thread-server.js";
import { readLastLines } from "../store/logs/last-lines.js";

const { startTimeoutMs } = workerData as { startTimeoutMs: number };

serveThread<ToSupervisor, FromSupervisor>(
  parentPort as MessagePort,
  (port) => new SupervisorGroup(port, { startTimeoutMs, readLastLines }),
);
