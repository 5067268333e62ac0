import { Socket } from "node:net";
import { MessageChannel } from "node:worker_threads";
import { Piscina } from "piscina";
import { codeOf, messageOf } from "../../actors/basics/errors.js";
import { CATCHABLE_STOP_SIGNALS } from "../../machines/job-spec.js";
import { writeAll } from "../local/calls/job-output.js";
import { openChannel } from "../local/keeper/protocol.js";
import type { ThreadTask, WorkerSettings } from "../local/workers/protocol.js";
import { ABORTS_FD, encodeMark, MARK_END, MARKS_FD, SETTINGS_VARIABLE } from "../local/workers/protocol.js";

// The main thread of a worker only passes aborts on, so it is free however a function behaves.

const settings = JSON.parse(process.env[SETTINGS_VARIABLE] as string) as WorkerSettings;
delete process.env[SETTINGS_VARIABLE];

// A stop reaches a function as a message. The signal is for its processes, or was meant for the host.
for (const signal of CATCHABLE_STOP_SIGNALS) process.on(signal, () => {});

const { port1, port2: port } = new MessageChannel();
const task: ThreadTask = { ...settings, port, posted: new Int32Array(new SharedArrayBuffer(4)) };

const launcher = new Socket({ fd: ABORTS_FD, readable: true, writable: false });
openChannel<string, never>(launcher, (token) => {
  port1.postMessage(token);
  Atomics.add(task.posted, 0, 1);
});
// Nobody would hear of its jobs. A plain exit would wait for a thread that is stuck.
launcher.once("close", () => process.kill(process.pid, "SIGKILL"));

function end(error: unknown): never {
  writeAll(
    MARKS_FD,
    encodeMark(settings.markPrefix, ["died", codeOf(error) ?? "", messageOf(error).replaceAll(MARK_END, "")]),
  );
  process.exit();
}

// The pool has one task, for as long as the thread lives. One for each job would cost more than a short job does.
const options = { minThreads: 0, maxThreads: 1, atomics: "disabled", recordTiming: false } as const;
new Piscina({ filename: process.argv[2], ...options })
  .on("error", end)
  .run(task, { transferList: [port] })
  .catch(end);
