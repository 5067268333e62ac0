import { Worker } from "node:worker_threads";

/**
 * Tells `listener(method, worker)` of each call to the history's thread, just before it is sent, so that a fault can
 * be timed with no hook in the product. Returns the function that ends this.
 */
export function onHistoryCall(listener) {
  const { postMessage } = Worker.prototype;
  Worker.prototype.postMessage = function (message, ...rest) {
    if (message?.type === "APPLY" && message.path.length === 0) listener(message.argumentList[0].value, this);
    return postMessage.call(this, message, ...rest);
  };
  return () => {
    Worker.prototype.postMessage = postMessage;
  };
}

/**
 * Strikes at the `count`th next call of a method: "before" it, "after" it but before the host hears, or so many
 * milliseconds in. Returns the function that calls this off.
 */
export function strikeHistoryCall({ method, count = 1, when }, strike = () => process.kill(process.pid, "SIGKILL")) {
  const stop = onHistoryCall((called, worker) => {
    if (called !== method || --count > 0) return;
    stop();
    if (when === "before") strike(worker);
    else if (when === "after") worker.prependOnceListener("message", () => strike(worker));
    else setTimeout(strike, when, worker);
  });
  return stop;
}

/** A job that fails at once, and whose record is long enough to set off a move by itself. */
export const HEAVY_JOB = {
  entrypoint: "true",
  labelSelector: { no: "where" },
  runtimeEnv: { envVars: Object.fromEntries(Array.from({ length: 17 }, (_, n) => [`V${n}`, "x".repeat(120_000)])) },
};
