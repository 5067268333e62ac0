import childProcess, { type ChildProcess, type SpawnSyncOptions, type StdioOptions } from "node:child_process";
import { constants, fstatSync, openSync } from "node:fs";
import threads, { type Worker, type WorkerOptions } from "node:worker_threads";
import { TOKEN_VARIABLE } from "../../system/processes/process-table.js";
import { OUTPUT_VARIABLE } from "../commands/node-preload.js";
import type { Call } from "./call.js";
import type { CallContext } from "./call-context.js";
import type { Patches } from "./patches.js";

/** Where a call's processes are found again, and where their output goes. */
export interface ChildrenSite {
  /** The call is about to start a process or a thread. Returns whether those must carry its token. */
  spawning(call: Call): boolean;
  /** A pipe for the output of the call's processes. Asked only if they carry its token. */
  outputOf(call: Call): number;
  spawned?(call: Call, child: ChildProcess): void;
  startedThread?(thread: Worker, options: WorkerOptions): void;
}

interface Spawning {
  envPairs?: string[];
  stdio?: StdioOptions;
}

// Taken before any patch.
const { execFileSync } = childProcess;

/** Tells the site of each process and thread that a call starts. Where calls share a process, it marks them as that call's. */
export function trackChildren(patches: Patches, context: CallContext, site: ChildrenSite): void {
  /** What to change about a child, which is nothing for that of a call with a process to itself. */
  const changesFor = (
    stdio: StdioOptions | undefined,
  ): { env: Record<string, string>; stdio?: StdioOptions } | undefined => {
    const call = context.origin;
    if (!call || !site.spawning(call)) return undefined;
    const env: Record<string, string> = {
      [TOKEN_VARIABLE]: [process.env[TOKEN_VARIABLE], call.order.token].filter(Boolean).join(","),
    };
    const targets = stdio === "inherit" ? (["inherit", "inherit", "inherit"] as const) : stdio;
    const ours: unknown[] = ["inherit", 1, 2, process.stdout, process.stderr];
    const isOurs = (target: unknown, fd: number): boolean => (fd === 1 || fd === 2) && ours.includes(target);
    if (!Array.isArray(targets) || !targets.some(isOurs)) return { env, stdio };
    const outputFd = call.isOver ? "ignore" : site.outputOf(call);
    if (outputFd !== "ignore") env[OUTPUT_VARIABLE] = String(fstatSync(outputFd).ino);
    return { env, stdio: targets.map((target, fd) => (isOurs(target, fd) ? outputFd : target)) };
  };

  // Every way of starting a process without waiting for it comes through this method.
  const prototype = childProcess.ChildProcess.prototype as unknown as { spawn(options: Spawning): unknown };
  patches.wrap(
    prototype,
    "spawn",
    (spawn) =>
      function (this: ChildProcess, options: Spawning) {
        const changes = changesFor(options.stdio);
        if (!changes) return spawn.call(this, options);
        const others =
          options.envPairs?.filter((pair) => !Object.hasOwn(changes.env, pair.slice(0, pair.indexOf("=")))) ?? [];
        const envPairs = [...others, ...Object.entries(changes.env).map((pair) => pair.join("="))];
        const result = spawn.call(this, { ...options, envPairs, stdio: changes.stdio });
        site.spawned?.(context.origin as Call, this);
        return result;
      },
  );

  for (const name of ["spawnSync", "execSync", "execFileSync"] as const) {
    patches.wrap(childProcess, name, (original) => (...args: unknown[]) => {
      const at = name !== "execSync" && (Array.isArray(args[1]) || args[2] !== undefined) ? 2 : 1;
      const options = (args[at] ?? {}) as SpawnSyncOptions;
      const changes = changesFor(options.stdio);
      if (changes)
        args[at] = { ...options, env: { ...(options.env ?? process.env), ...changes.env }, stdio: changes.stdio };
      return Reflect.apply(original, childProcess, args);
    });
  }

  patches.wrap(
    threads,
    "Worker",
    (Original) =>
      new Proxy(Original, {
        construct(_target, [entry, options = {}]: [string, WorkerOptions], newTarget) {
          const changes = changesFor(undefined);
          // Left alone, it would get the environment that lies beneath the call's.
          const env =
            options.env === threads.SHARE_ENV || !context.origin
              ? options.env
              : { ...((options.env as object) ?? process.env), ...changes?.env };
          const thread = Reflect.construct(Original, [entry, { ...options, env }], newTarget);
          site.startedThread?.(thread, options);
          return thread;
        },
      }),
  );
}

/** Opens both ends of a new named pipe. Node.js itself makes only socket pairs, which `> /dev/stderr` cannot reopen. */
export function makeNamedPipe(path: string): [readFd: number, writeFd: number] {
  execFileSync("mkfifo", ["-m", "600", path], { env: { PATH: `/usr/bin:/bin:${process.env.PATH}` } });
  return [openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), openSync(path, constants.O_WRONLY)];
}
