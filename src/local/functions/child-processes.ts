import childProcess, { type SpawnSyncOptions, type StdioOptions } from "node:child_process";
import { syncBuiltinESMExports } from "node:module";
import { TOKEN_VARIABLE } from "../../system/processes/process-table.js";
import type { Call } from "./call.js";

interface Spawning {
  envPairs?: string[];
  stdio?: StdioOptions;
}

/**
 * Puts the running call's token into the environment of each process that it starts, even one given an `env` of its
 * own, which is how they are all found again. What they inherit as output becomes the job's log.
 */
export function tagChildProcesses(running: () => Call | undefined): void {
  // Every way of starting a process without waiting for it comes through this method.
  const prototype = childProcess.ChildProcess.prototype as unknown as { spawn(options: Spawning): unknown };
  const { spawn } = prototype;
  prototype.spawn = function (options) {
    const call = running();
    if (!call) return spawn.call(this, options);
    const others = options.envPairs?.filter((pair) => !pair.startsWith(`${TOKEN_VARIABLE}=`)) ?? [];
    const envPairs = [...others, `${TOKEN_VARIABLE}=${tokensFor(call)}`];
    return spawn.call(this, { ...options, envPairs, stdio: intoLog(options.stdio, call) });
  };

  for (const name of ["spawnSync", "execSync", "execFileSync"] as const) {
    const original = childProcess[name] as (...args: unknown[]) => unknown;
    const tagged = (...args: unknown[]): unknown => {
      const call = running();
      if (!call) return original(...args);
      const at = name !== "execSync" && (Array.isArray(args[1]) || args[2] !== undefined) ? 2 : 1;
      const options = (args[at] ?? {}) as SpawnSyncOptions;
      const env = { ...(options.env ?? process.env), [TOKEN_VARIABLE]: tokensFor(call) };
      args[at] = { ...options, env, stdio: intoLog(options.stdio, call) };
      return original(...args);
    };
    Object.assign(childProcess, { [name]: tagged });
  }
  syncBuiltinESMExports();
}

function tokensFor(call: Call): string {
  call.site.spawning?.(call);
  const outer = process.env[TOKEN_VARIABLE];
  return outer ? `${outer},${call.order.token}` : call.order.token;
}

function intoLog(stdio: StdioOptions | undefined, call: Call): StdioOptions | undefined {
  if (stdio === "inherit") return [0, call.logFd, call.logFd];
  if (!Array.isArray(stdio)) return stdio;
  const ours: unknown[] = ["inherit", 1, 2, process.stdout, process.stderr];
  return stdio.map((target, fd) => ((fd === 1 || fd === 2) && ours.includes(target) ? call.logFd : target));
}
