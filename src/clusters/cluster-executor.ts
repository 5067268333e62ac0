import { fields, invalidInput, parseInput } from "../../actors/basics/validation.js";
import type { Executor } from "../jobs/executor.js";
import type { ClusterAdapter } from "./adapter.js";
import { type ClusterOptions, clusterOptions } from "./options.js";
import { Tracker } from "./tracker.js";

/** Makes an executor of an adapter, adding polling, retries, submitting once, re-attaching, logs and clean-up. */
export function clusterExecutor(adapter: ClusterAdapter, options: ClusterOptions = {}): Executor {
  const { labels, maxInFlight, ...timing } = parseInput(fields(clusterOptions), options, "The options");
  // Each opening gets a tracker of its own, so that the same executor can serve one runtime after another.
  let tracker: Tracker | undefined;
  return {
    labels,
    maxInFlight,
    open({ directory }) {
      if (tracker?.isOpen)
        throw invalidInput("executors", `has a ${adapter.name} executor that is in use. Make another for this use`);
      tracker = new Tracker(adapter, timing, directory);
      return tracker.open();
    },
    check: (spec) => adapter.check?.(spec),
    start: (attempt, report) => tracker?.start(attempt, report),
    attach: (attempt, report) => tracker?.attach(attempt, report),
    recovered: () => tracker?.recovered(),
    stop: (attempt, { force }) => tracker?.stop(attempt, force),
    release: (attempt) => tracker?.release(attempt),
    close: () => tracker?.close(),
  };
}
