import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { failures } from "../../machines/failures.js";
import { DEFAULT_STOP_SIGNAL } from "../../machines/job-spec.js";
import { Call, writeValueFile } from "../local/calls/call.js";
import { provideCurrentJob } from "../local/calls/current-job.js";
import { CALL_VARIABLE, type OwnProcessOrder, outcomeFileOf, progressFileOf } from "../local/calls/function-order.js";
import { PRIVATE_FILE } from "../system/durable-files.js";

const { values, envNames, ...order } = JSON.parse(process.env[CALL_VARIABLE] as string) as OwnProcessOrder;
delete process.env[CALL_VARIABLE];
const env = Object.fromEntries(envNames.map((name) => [name, process.env[name] as string]));

const { stopSignal = DEFAULT_STOP_SIGNAL } = order;
let isStopping = false;
const call = new Call(
  { ...order, env },
  {
    values,
    isStopping: () => isStopping,
    progressed: (_call, json) =>
      writeFileSync(join(values.directory, progressFileOf(order.token)), `${json}\n`, { mode: PRIVATE_FILE }),
    ended(_call, outcome) {
      // If the signal was the launcher's, it gives the true cause in place of this one.
      const cutShort = {
        failure: failures.functionFailed(`was cut short by ${stopSignal}.`),
        progress: outcome.progress,
      };
      writeValueFile(values, outcomeFileOf(order.token), JSON.stringify(isStopping ? cutShort : outcome));
      process.exit();
    },
  },
);

provideCurrentJob(() => call.job);
if (stopSignal !== "SIGKILL") {
  process.on(stopSignal, () => {
    isStopping = true;
    call.abort();
  });
}
process.on("uncaughtException", (error) => call.threwUncaught(error));
process.on("exit", (code) => call.exited(code));
// As on a thread, a function that waits for its signal alone is still running.
setInterval(() => {}, 2 ** 30);
void call.run();
