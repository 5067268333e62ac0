import { EventEmitter } from "node:events";
import { lstatSync, mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf, warn } from "../../../actors/basics/errors.js";
import { packagesPathOf } from "../../store/environment-paths.js";
import { type Growth, readLog } from "../../store/logs/read-log.js";
import type { StateFolder } from "../../store/state-folder.js";
import { PRIVATE_DIRECTORY } from "../../system/durable-files.js";
import { removeTree } from "../../system/remove-tree.js";
import type { LauncherPath } from "../functions/launcher-executor.js";
import { install } from "./install.js";
import type { Recipe } from "./recipes.js";

/** One run of a recipe, which goes on for as long as any job waits for it. */
class SharedInstall implements Growth {
  readonly logPath: string;
  /** Resolves, to the error if there was one, once no process or scratch file is left. */
  readonly done: Promise<unknown>;
  readonly cancel = new AbortController();
  waiters = 0;
  readonly #events = new EventEmitter().setMaxListeners(0);
  #isOver = false;

  constructor(scratch: string, work: (logPath: string, signal: AbortSignal) => Promise<void>) {
    this.logPath = join(scratch, "log");
    writeFileSync(this.logPath, "");
    this.done = work(this.logPath, this.cancel.signal)
      .catch((error) => error)
      .then(async (error) => {
        this.#isOver = true;
        this.#events.emit("over");
        await removeTree(scratch).catch((cause) => warn(`remove ${scratch}`, cause));
        return error;
      });
  }

  isOver(): boolean {
    return this.#isOver;
  }

  subscribe(listener: () => void): () => void {
    this.#events.on("over", listener);
    return () => this.#events.off("over", listener);
  }
}

/** Installed packages, in folders named after their content. Each is installed once, however many jobs ask together. */
export class PackageCache {
  readonly #folder: StateFolder;
  readonly #launcher: LauncherPath;
  readonly #installs = new Map<string, SharedInstall>();

  constructor(folder: StateFolder, launcher: LauncherPath) {
    this.#folder = folder;
    this.#launcher = launcher;
  }

  /** Resolves to the folder that holds the recipe's packages. The installer's output goes to `log` as it comes. */
  async provide(recipe: Recipe, log: (output: string | Buffer) => void, signal: AbortSignal): Promise<string> {
    const folder = join(packagesPathOf(this.#folder.path), `${recipe.tool}-${recipe.key}`);
    while (this.#installs.get(folder)?.cancel.signal.aborted) await this.#installs.get(folder)?.done;
    signal.throwIfAborted();
    if (lstatSync(folder, { throwIfNoEntry: false })?.isDirectory()) {
      log(`[troupe] Using the ${recipe.tool} packages in ${folder}\n`);
      return folder;
    }

    log(`[troupe] Installing ${recipe.tool} packages into ${folder}\n`);
    const shared = this.#installs.get(folder) ?? this.#begin(recipe, folder);
    shared.waiters++;
    try {
      for await (const chunk of readLog(shared.logPath, { start: 0 }, { growth: shared, signal })) log(chunk);
    } catch (error) {
      // An install that is ending takes its log with it.
      if (signal.aborted || codeOf(error) !== "ENOENT") {
        if (--shared.waiters > 0) throw error;
        shared.cancel.abort();
        await shared.done;
        throw error;
      }
    }
    const error = await shared.done;
    if (error) throw error;
    return folder;
  }

  #begin(recipe: Recipe, folder: string): SharedInstall {
    mkdirSync(packagesPathOf(this.#folder.path), { recursive: true, mode: PRIVATE_DIRECTORY });
    const scratch = mkdtempSync(`${folder}.`);
    const plan = { recipe, folder, scratch, launcher: this.#launcher, isDurable: !this.#folder.isTemporary };
    const shared = new SharedInstall(scratch, (logPath, signal) => install({ ...plan, logPath }, signal));
    this.#installs.set(folder, shared);
    void shared.done.then(() => this.#installs.delete(folder));
    return shared;
  }
}
