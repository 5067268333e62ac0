import { appendFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { currentJob } from "troupe/job";

function noted(work) {
  return async (...args) => {
    const { id, attempt } = currentJob();
    const note = (what, value) => appendFileSync("effects", `${what} ${id} ${attempt} ${value}\n`);
    note("start", process.pid);
    const code = await work(...args);
    note("end", code);
    if (code !== 0) throw new Error("on purpose");
    return id;
  };
}

export const returns = noted(() => 0);
export const throws = noted(() => 1);
export const waits = noted((ms) => delay(ms, 0));
export const spins = noted(() => {
  for (;;);
});
