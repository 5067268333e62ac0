import { fileURLToPath } from "node:url";
import type { Call } from "./call.js";
import type { CallContext } from "./call-context.js";
import type { Patches } from "./patches.js";

/** Keeps what modules do with the environment while they load. */
export interface LoadTimeVariables {
  /** What the module and its imports have set. */
  setBy(module: string): ReadonlyMap<string, string | undefined> | undefined;
  set(file: string, name: string, value: string | undefined): void;
  /** A module that is loading may keep what it sees: a variable's value, or only whether there is one. */
  looked(call: Call, name: string, at: "value" | "presence"): void;
}

/**
 * Gives each call a `process.env` of its own. From the top, it shows what the call has set, its job's variables, what
 * its module set while loading, and the host's. Code that belongs to no running call gets no job's variables.
 */
export function separateEnvironments(patches: Patches, context: CallContext, modules: LoadTimeVariables): void {
  let base = process.env;

  const read = (name: string, at: "value" | "presence" = "value"): string | undefined => {
    const call = context.origin;
    if (!call) return base[name];
    if (!call.isOver) {
      modules.looked(call, name, at);
      if (call.envChanges?.has(name)) return call.envChanges.get(name);
      if (Object.hasOwn(call.order.env, name)) return call.order.env[name];
    }
    const ofModule = modules.setBy(call.order.module);
    return ofModule?.has(name) ? ofModule.get(name) : base[name];
  };

  const write = (name: string | symbol, value: string | undefined): true => {
    if (typeof name === "symbol") return true;
    const call = context.origin;
    const file = call && (fileBeingEvaluated() ?? (call.isLoading ? call.order.module : undefined));
    if (file) modules.set(file, name, value);
    if (call) call.envChanges = (call.envChanges ?? new Map()).set(name, value);
    else if (value === undefined) delete base[name];
    else base[name] = value;
    return true;
  };

  const isSet = (name: string | symbol): name is string =>
    typeof name === "string" && typeof read(name, "presence") === "string";

  const names = (): string[] => {
    const call = context.origin;
    const own = call && !call.isOver ? [...Object.keys(call.order.env), ...(call.envChanges?.keys() ?? [])] : [];
    const all = new Set([...Object.keys(base), ...own, ...((call && modules.setBy(call.order.module)?.keys()) ?? [])]);
    // A module that copies the whole environment as it loads must not keep this job's id for the next.
    if (call?.isLoading) all.delete("TROUPE_JOB_ID");
    return [...all].filter(isSet);
  };

  const env: NodeJS.ProcessEnv = new Proxy(
    { [Symbol.for("nodejs.util.inspect.custom")]: () => ({ ...env }) },
    {
      get: (target, name) => (typeof name === "string" ? read(name) : Reflect.get(target, name)),
      set: (_target, name, value) => write(name, String(value)),
      defineProperty: (_target, name, { value }) => write(name, String(value)),
      deleteProperty: (_target, name) => write(name, undefined),
      has: (_target, name) => isSet(name),
      ownKeys: names,
      getOwnPropertyDescriptor: (_target, name) =>
        isSet(name)
          ? { value: read(name, "presence"), writable: true, enumerable: true, configurable: true }
          : undefined,
    },
  );

  const assign = (assigned: NodeJS.ProcessEnv): void => {
    const call = context.origin;
    if (!call) base = assigned === env ? base : assigned;
    else if (!call.isLoading) call.assignedEnv = assigned === env ? undefined : assigned;
    else
      for (const name of new Set([...names(), ...Object.keys(assigned)]))
        if (assigned[name] !== read(name) && name !== "TROUPE_JOB_ID") write(name, assigned[name]);
  };
  patches.add(() => {
    process.env = base;
  });
  patches.define(process, "env", { enumerable: true, get: () => context.running?.assignedEnv ?? env, set: assign });
}

/** The innermost module whose top level is on the stack, if there is one. */
export function fileBeingEvaluated(): string | undefined {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Error.prepareStackTrace = (_error, frames) => frames;
  Error.stackTraceLimit = 100;
  const frames = new Error().stack as unknown as NodeJS.CallSite[];
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  const isLoader = (frame: NodeJS.CallSite): boolean =>
    !frame.isAsync() &&
    frame.getFileName()?.startsWith("node:internal/modules/") === true &&
    /(^|\.)(_compile|run|runSync)$/.test(frame.getFunctionName() ?? frame.getMethodName() ?? "");
  const file = frames
    .slice(0, Math.max(0, frames.findIndex(isLoader)))
    .findLast((frame) => frame.getFileName())
    ?.getFileName();
  return file?.startsWith("file:") ? fileURLToPath(file) : (file ?? undefined);
}
