import { AsyncResource } from "node:async_hooks";
import type { Outcome } from "../../../machines/outcome.js";
import type { Attempt, Reporter } from "../../jobs/executor.js";
import { killRemnants } from "../../system/processes/kill-remnants.js";
import { Ambient } from "./ambient.js";
import { Call } from "./call.js";
import { functionOrderFor, type ValuesFolder } from "./function-order.js";

let ambient: Ambient | undefined;

/** Calls a job's function on this thread. Returns the function that stops it, which can only ask. */
export function callInline(attempt: Attempt, report: Reporter, values: ValuesFolder): () => void {
  const tree = { token: attempt.token, isWatched: false };
  let isStopping = false;
  let hasSpawned = false;
  const clearUp = (): Promise<void> => killRemnants(hasSpawned ? [tree] : []);
  const end = async (outcome: Outcome): Promise<void> => {
    const { endedAt, progress } = outcome;
    const final = isStopping ? { interrupted: true, endedAt, progress } : outcome;
    await clearUp();
    report.ended(final);
  };

  // Bound, so that what the runtime and its listeners do next does not count as the job's doing.
  const call = new Call(functionOrderFor(attempt), {
    values,
    progressed: AsyncResource.bind((_call: Call, json: string) => report.progressed(json)),
    ended: AsyncResource.bind((_call: Call, outcome: Outcome) => void end(outcome)),
    isStopping: () => isStopping,
    spawning: () => {
      hasSpawned = true;
    },
  });
  ambient ??= new Ambient();
  report.started();
  ambient.run(call);

  return () => {
    isStopping = true;
    ambient?.within(call, () => call.abort());
    void clearUp();
  };
}
