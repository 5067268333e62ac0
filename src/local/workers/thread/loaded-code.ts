import { realpathSync } from "node:fs";
import Module from "node:module";
import { isAbsolute } from "node:path";
import { MessageChannel, type MessagePort, receiveMessageOnPort } from "node:worker_threads";
import { NO_SUCH_PATH, unless } from "../../../../actors/basics/errors.js";
import type { Call } from "../../calls/call.js";
import type { LoadTimeVariables } from "../../calls/job-environment.js";
import { fileBeingEvaluated } from "../../calls/job-environment.js";
import type { Patches } from "../../calls/patches.js";
import { OUTPUT_VARIABLE } from "../../commands/node-preload.js";
import type { Plan } from "../packed-orders.js";
import type { Import } from "./file-stamps.js";
import { describeImport, describeRequire, importOf, stampOf } from "./file-stamps.js";

const ANY_VALUE = Symbol("any value");

type Variables = Map<string, string | undefined>;

/** What follows from the files that one job's module reaches. */
interface Reach {
  watched: Set<string>;
  variables: Variables | undefined;
}

type Resolve = (specifier: string, context: { parentURL?: string }) => { url: string };

/** Knows what a worker's thread has loaded, and so whether a job would run there as it would in a fresh process. */
export class LoadedCode implements LoadTimeVariables {
  /** Set when a module has read a variable, which changes who may run here. */
  hasNewReads = false;
  readonly #imports = new Map<string, Map<string, Import>>();
  /** How each path looked when it was first used. */
  readonly #stamps = new Map<string, string>();
  readonly #setByFile = new Map<string, Variables>();
  /** What modules saw while they loaded: the value that the job gave, if it gave one, or only that it did. */
  readonly #read = new Map<string, string | undefined | typeof ANY_VALUE>();
  readonly #reaches = new Map<string, Reach>();
  readonly #cwd = [process.env.PWD as string, stampOf(".")] as const;
  readonly #port: MessagePort | undefined;
  #isImporting = false;

  constructor(patches: Patches, hooks: URL) {
    const { registerHooks } = Module as { registerHooks?(hooks: object): void };
    if (registerHooks) {
      const resolve = (specifier: string, context: { parentURL?: string }, next: Resolve): { url: string } => {
        const resolved = next(specifier, context);
        this.#add(describeImport(specifier, context.parentURL, resolved.url));
        return resolved;
      };
      registerHooks({ resolve });
    } else {
      const { port1, port2: port } = new MessageChannel();
      this.#port = port1;
      Module.register(hooks, { data: { port }, transferList: [port] });
    }
    const code = this;
    const seen = new WeakMap<Module, Set<string>>();
    patches.wrap(
      Module.prototype,
      "require",
      (original) =>
        function (this: Module | undefined, specifier: string) {
          if (this?.filename && !seen.get(this)?.has(specifier) && !Module.isBuiltin(specifier)) {
            seen.set(this, (seen.get(this) ?? new Set<string>()).add(specifier));
            code.#addRequire(this, specifier);
          }
          return original.call(this, specifier);
        },
    );
  }

  /** To be called as each job starts. */
  begin(): void {
    this.#isImporting = false;
  }

  /** Whether the files are as they were when they were loaded. To be asked before a module's first job too. */
  isFresh(module: string): boolean {
    if (!this.#imports.has(`job:${module}`)) {
      this.#add({
        ...importOf("", unless(NO_SUCH_PATH, () => realpathSync(module)) ?? module, module),
        parent: `job:${module}`,
      });
      // What a new module imports is not known yet, and may have been loaded for another.
      for (const [path, stamp] of this.#stamps) if (stampOf(path) !== stamp) return false;
    }
    for (const path of this.#reachOf(module).watched) if (stampOf(path) !== this.#stamps.get(path)) return false;
    return stampOf(this.#cwd[0]) === this.#cwd[1];
  }

  /** Whether its variables are those that the modules read, so that it gets no other job's, and misses none of its own. */
  suits({ env }: Plan): boolean {
    this.hasNewReads = false;
    for (const [name, seen] of this.#read) {
      const value = Object.hasOwn(env, name) ? env[name] : undefined;
      if (seen === ANY_VALUE ? value === undefined : value !== seen) return false;
    }
    // Nobody asks for this one, except to copy them all. A copy lacks whatever the job did not have.
    return !this.#read.has(OUTPUT_VARIABLE) || Object.keys(env).every((name) => this.#read.has(name));
  }

  wasRead(name: string): boolean {
    return this.#read.has(name);
  }

  looked(call: Call, name: string, at: "value" | "presence"): void {
    this.#receive();
    // A function may also import a module as it runs.
    if (!call.isLoading && !(this.#isImporting && fileBeingEvaluated())) return;
    const value = Object.hasOwn(call.order.env, name) ? call.order.env[name] : undefined;
    if (at === "value") this.#read.set(name, value);
    // Many packages list the names, which says nothing of those two.
    else if (!this.#read.has(name) && name !== OUTPUT_VARIABLE && name !== "TROUPE_JOB_ID")
      this.#read.set(name, value === undefined ? value : ANY_VALUE);
    this.hasNewReads = true;
  }

  set(file: string, name: string, value: string | undefined): void {
    this.#setByFile.set(file, (this.#setByFile.get(file) ?? new Map()).set(name, value));
    this.#reaches.clear();
  }

  setBy(module: string): Variables | undefined {
    return this.#setByFile.size > 0 ? this.#reachOf(module).variables : undefined;
  }

  #addRequire(parent: Module, specifier: string): void {
    try {
      const file: string = Reflect.get(Module, "_resolveFilename")(specifier, parent);
      if (isAbsolute(file)) this.#add(describeRequire(specifier, parent.filename, file));
    } catch {
      // The `require` itself is about to throw the same.
    }
  }

  #add(found: Import | undefined): void {
    if (!found || this.#imports.get(found.parent)?.has(found.file)) return;
    this.#imports.set(found.parent, (this.#imports.get(found.parent) ?? new Map()).set(found.file, found));
    for (const [path, stamp] of found.stamps) if (!this.#stamps.has(path)) this.#stamps.set(path, stamp);
    this.#reaches.clear();
    this.#isImporting = true;
  }

  #receive(): void {
    for (
      let got = this.#port && receiveMessageOnPort(this.#port);
      got;
      got = this.#port && receiveMessageOnPort(this.#port)
    )
      this.#add(got.message);
  }

  #reachOf(module: string): Reach {
    this.#receive();
    const known = this.#reaches.get(module);
    if (known) return known;
    const files = new Set([`job:${module}`, module]);
    for (const parent of files) for (const file of this.#imports.get(parent)?.keys() ?? []) files.add(file);
    const imports = [...files].flatMap((parent) => [...(this.#imports.get(parent)?.values() ?? [])]);
    const watched = new Set(imports.flatMap(({ stamps }) => stamps.map(([path]) => path)));
    const variables = [...this.#setByFile].flatMap(([file, set]) => (files.has(file) ? [...set] : []));
    const reach = { watched, variables: variables.length > 0 ? new Map(variables) : undefined };
    this.#reaches.set(module, reach);
    return reach;
  }
}
