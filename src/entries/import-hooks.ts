import type { ResolveHook } from "node:module";
import type { MessagePort } from "node:worker_threads";
import { describeImport } from "../local/workers/thread/file-stamps.js";

// For a Node.js whose hooks run on a thread of their own: tells a worker's thread what its modules import.
let port: MessagePort;

export function initialize(data: { port: MessagePort }): void {
  port = data.port;
}

export const resolve: ResolveHook = async (specifier, context, next) => {
  const resolved = await next(specifier, context);
  const found = describeImport(specifier, context.parentURL, resolved.url);
  if (found) port.postMessage(found);
  return resolved;
};
