import { existsSync, mkdtempSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { createRuntime } from "troupe";
import { gridEngine, kubernetes, ray, slurm } from "troupe/executors";
import { test as base, vi } from "vitest";
import { ROOT } from "../support/host.js";
import { removeFolder } from "../support/runtime.js";

const KINDS = { slurm, gridEngine, kubernetes, ray };

export const eventually = (condition) => vi.waitFor(condition, { timeout: 90_000, interval: 50 });

/**
 * `test`, with a `harness` of its own for each case, so that an engine's cases can run at once.
 * An engine has `kind`, its export from troupe/executors (none for this machine), and `options(folder)` for that.
 */
export function testOn(engine) {
  return base.extend({
    // biome-ignore lint/correctness/noEmptyPattern: vitest reads this pattern to find a fixture's dependencies
    harness: async ({}, use) => {
      const harness = new Harness(engine);
      await use(harness);
      await harness.clear();
    },
  });
}

class Harness {
  /** Jobs see it too, on every engine. */
  folder = realpathSync(mkdtempSync(join(tmpdir(), "troupe-test-")));
  stateDir = join(this.folder, "state");
  #engine;
  #undoings = [];

  constructor(engine) {
    this.#engine = engine;
  }

  path = (name) => join(this.folder, name);
  has = (name) => existsSync(this.path(name));
  read = (name) => readFileSync(this.path(name), "utf8");
  touch = (name) => writeFileSync(this.path(name), "");
  /** A shell line that holds a job until `touch(name)`. */
  until = (name) => `while [ ! -e ${this.path(name)} ]; do sleep 0.2; done`;
  onClear = (undo) => this.#undoings.unshift(undo);

  job(entrypoint, fields) {
    return { entrypoint, executor: this.#engine.kind ? "cluster" : "local", resources: { cpus: 0.05 }, ...fields };
  }

  async open(options, runtimeOptions) {
    const { kind } = this.#engine;
    const runtime = await createRuntime({
      stateDir: this.stateDir,
      resources: { cpus: 1 },
      executors: kind ? { cluster: KINDS[kind](this.#options(options)) } : {},
      ...runtimeOptions,
    });
    this.onClear(() => runtime.close({ jobs: "stop" }));
    return runtime;
  }

  /** Runs the jobs from another process, and resolves to the function that kills it. */
  host(jobs) {
    const { kind } = this.#engine;
    const source = `import { createRuntime } from "troupe";
      import * as kinds from "troupe/executors";
      const executors = ${kind ? `{ cluster: kinds.${kind}(${JSON.stringify(this.#options())}) }` : "{}"};
      const runtime = await createRuntime({ stateDir: ${JSON.stringify(this.stateDir)}, executors });
      await runtime.submitMany(${JSON.stringify(jobs)});`;
    const host = execa(process.execPath, ["--input-type=module", "--eval", source], {
      cwd: ROOT,
      reject: false,
      stderr: "inherit",
    });
    const crash = async () => {
      host.kill("SIGKILL");
      await host;
    };
    this.onClear(crash);
    return crash;
  }

  /** A way to a local port that can be cut. */
  async relay(port) {
    const sockets = new Set();
    const server = createServer((near) => {
      const far = connect(port, "127.0.0.1");
      for (const socket of [near, far]) {
        sockets.add(socket);
        socket.on("error", () => {}).on("close", () => [near, far].map((end) => end.destroy()));
      }
      near.pipe(far).pipe(near);
    });
    const listen = (at) => new Promise((resolve) => server.listen(at, "127.0.0.1", resolve));
    await listen(0);
    const own = server.address().port;
    const cut = () => {
      server.close();
      for (const socket of sockets) socket.destroy();
    };
    this.onClear(cut);
    return { port: own, cut, mend: () => listen(own) };
  }

  /** Stand-ins for an engine's programs that note each call in "calls", run the shell line, and then the real program. */
  wrap(programs, line = "") {
    for (const program of programs) {
      const script = `#!/bin/sh\necho ${program} >>${this.path("calls")}\n${line}\nexec ${program} "$@"\n`;
      writeFileSync(this.path(program), script, { mode: 0o755 });
    }
    return { binDirectory: this.folder };
  }

  async clear() {
    for (const undo of this.#undoings) await undo();
    await removeFolder(this.folder);
  }

  #options(options) {
    return { ...this.#engine.options(this.folder), ...options };
  }
}
