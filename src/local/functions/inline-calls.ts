import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, rmSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { withTimeout } from "../../../actors/basics/with-timeout.js";
import type { Outcome } from "../../../machines/outcome.js";
import type { Attempt, Reporter } from "../../jobs/executor.js";
import { PRIVATE_FILE } from "../../system/durable-files.js";
import type { Remnants } from "../../system/processes/kill-remnants.js";
import { describeLeftovers, killRemnants } from "../../system/processes/kill-remnants.js";
import type { CallSite } from "../calls/call.js";
import { Call } from "../calls/call.js";
import { CallContext } from "../calls/call-context.js";
import type { ValuesFolder } from "../calls/function-order.js";
import { functionOrderFor } from "../calls/function-order.js";
import { makeNamedPipe, trackChildren } from "../calls/job-children.js";
import type { LoadTimeVariables } from "../calls/job-environment.js";
import { separateEnvironments } from "../calls/job-environment.js";
import { redirectOutput, writeAll } from "../calls/job-output.js";
import { Patches } from "../calls/patches.js";
import { LogWriter } from "../commands/log-writer.js";

const RELAY_WAIT_MS = 2000;

/** An inline job shares the host's modules, so what they set while loading is the host's too. */
const hostVariables = (env: NodeJS.ProcessEnv): LoadTimeVariables => ({
  setBy: () => undefined,
  set: (_file, name, value) =>
    value === undefined ? Reflect.deleteProperty(env, name) : Reflect.set(env, name, value),
  looked() {},
});

/** Set while any inline job runs. The host is as it was once the last has ended. */
let shared: { patches: Patches; context: CallContext } | undefined;

function patchHost(): NonNullable<typeof shared> {
  const patches = new Patches();
  const context = new CallContext(patches, false);
  const siteOf = (call: Call): InlineSite => call.site as InlineSite;
  separateEnvironments(patches, context, hostVariables(process.env));
  redirectOutput(patches, context, (bytes) => context.running !== undefined && siteOf(context.running).print(bytes));
  trackChildren(patches, context, {
    spawning: (call) => siteOf(call).spawning(),
    outputOf: (call) => siteOf(call).childOutput(),
  });
  syncBuiltinESMExports();
  return { patches, context };
}

/** Where one inline call's reports and output go. */
class InlineSite implements CallSite {
  readonly values: ValuesFolder;
  isStopRequested = false;
  readonly #attempt: Attempt;
  readonly #report: Reporter;
  readonly #context: CallContext;
  readonly #log: LogWriter;
  #hasSpawned = false;
  #relay: { fd: number; done: Promise<unknown> } | undefined;

  constructor(attempt: Attempt, report: Reporter, values: ValuesFolder, context: CallContext) {
    this.values = values;
    this.#attempt = attempt;
    this.#report = report;
    this.#context = context;
    this.#log = new LogWriter(attempt);
  }

  isStopping(): boolean {
    return this.isStopRequested;
  }

  // Outside the call, so that what the runtime and its listeners do next does not count as the job's doing.
  progressed(_call: Call, json: string): void {
    this.#context.within(undefined, () => this.#report.progressed(json));
  }

  ended(call: Call, outcome: Outcome): void {
    this.#context.calls.delete(call);
    this.#context.within(undefined, () => void this.#end(outcome));
    if (this.#context.calls.size > 0) return;
    shared?.patches.undo();
    shared = undefined;
  }

  print(bytes: Uint8Array): true {
    if (this.#relay) writeAll(this.#relay.fd, bytes);
    else this.#log.write(bytes);
    return true;
  }

  spawning(): true {
    this.#hasSpawned = true;
    return true;
  }

  /** A process of its own carries children's output to the log, since this thread may be blocked waiting for them. */
  childOutput(): number {
    if (this.#relay) return this.#relay.fd;
    const { token, logPath, maxLogBytes } = this.#attempt;
    const path = join(this.values.directory, `${token}.pipe`);
    const [readFd, fd] = makeNamedPipe(path);
    const stdio = [openSync(path, "r"), openSync(logPath, "a", PRIVATE_FILE)];
    const line = maxLogBytes === undefined ? "cat" : `head -c ${maxLogBytes}; cat >/dev/null`;
    this.#context.within(undefined, () => {
      this.#relay = { fd, done: once(spawn("/bin/sh", ["-c", line], { stdio: [...stdio, "ignore"] }), "exit") };
    });
    for (const used of [readFd, ...stdio]) closeSync(used);
    rmSync(path);
    return fd;
  }

  killChildren(): Promise<Map<string, Remnants>> {
    return killRemnants(this.#hasSpawned ? [{ token: this.#attempt.token, isWatched: false }] : []);
  }

  async #end(outcome: Outcome): Promise<void> {
    const { endedAt, progress } = outcome;
    const [remnants] = (await this.killChildren()).values();
    if (this.#relay) closeSync(this.#relay.fd);
    // A process that has got away may still hold the pipe.
    if (this.#relay) await withTimeout<unknown>(Promise.allSettled([this.#relay.done]), RELAY_WAIT_MS, () => {});
    const note = this.isStopRequested ? undefined : describeLeftovers(remnants?.killed.values(), remnants?.spared);
    if (note) this.#log.remark(note);
    const lostOutput = this.#log.close();
    const failure = outcome.failure ?? lostOutput;
    this.#report.ended(this.isStopRequested ? { interrupted: true, endedAt, progress } : { ...outcome, failure, note });
  }
}

/** Calls a job's function on this thread. Returns the function that stops it, which can only ask. */
export function callInline(attempt: Attempt, report: Reporter, values: ValuesFolder): () => void {
  shared ??= patchHost();
  const { context } = shared;
  const site = new InlineSite(attempt, report, values, context);
  const call = new Call(functionOrderFor(attempt), site);
  report.started();
  context.calls.add(call);
  context.within(call, () => void call.run());

  return () => {
    site.isStopRequested = true;
    context.within(call, () => call.abort());
    void site.killChildren();
  };
}
