import type { ThreadTask } from "../local/workers/protocol.js";
import { CallRunner } from "../local/workers/thread/call-runner.js";

/** Never returns: the worker's process ends with this thread. */
export default function work(task: ThreadTask): Promise<never> {
  const hooks = new URL("import-hooks.js", import.meta.url);
  return new Promise(() => new CallRunner(task, hooks));
}
