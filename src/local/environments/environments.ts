import { basename } from "node:path";
import { messageOf, warn } from "../../../actors/basics/errors.js";
import { Alarm } from "../../../actors/basics/timers.js";
import { failures } from "../../../machines/failures.js";
import type { Attempt, Executor, Reporter } from "../../jobs/executor.js";
import { workPathOf } from "../../store/environment-paths.js";
import type { StateFolder } from "../../store/state-folder.js";
import { removeTree } from "../../system/remove-tree.js";
import type { LauncherPath } from "../functions/launcher-executor.js";
import type { PackageCache } from "./package-cache.js";

const DEFAULT_SETUP_TIMEOUT_SECONDS = 600;

/** Sets up the runtime environments of jobs that run on this machine. */
export class Environments {
  readonly #folder: StateFolder;
  readonly #launcher: LauncherPath;
  readonly #underWay = new Map<Attempt, { cancel: AbortController; done: Promise<void> }>();
  readonly #prepared = new WeakMap<Attempt, Attempt>();
  readonly #wrappers = new Map<Executor, Executor>();
  #cache: PackageCache | undefined;

  constructor(folder: StateFolder, launcher: LauncherPath) {
    this.#folder = folder;
    this.#launcher = launcher;
  }

  /** An executor that sets up and then hands over to `inner`, which is opened and closed on its own. */
  around(inner: Executor): Executor {
    const wrapper = this.#wrappers.get(inner) ?? this.#wrap(inner);
    this.#wrappers.set(inner, wrapper);
    return wrapper;
  }

  #wrap(inner: Executor): Executor {
    const asStarted = (attempt: Attempt): Attempt => this.#prepared.get(attempt) ?? attempt;
    return {
      check: (spec) => inner.check?.(spec),
      start: (attempt, report) => {
        const cancel = new AbortController();
        const done = this.#start(inner, attempt, report, cancel);
        this.#underWay.set(attempt, { cancel, done });
        return done;
      },
      // An attempt whose host died during its set-up is unknown to `inner`, and so goes back to the queue.
      attach: (attempt, report) => inner.attach(attempt, report),
      stop: (attempt, options) => {
        const setUp = this.#underWay.get(attempt);
        return setUp ? setUp.cancel.abort() : inner.stop(asStarted(attempt), options);
      },
      release: (attempt) => inner.release?.(asStarted(attempt)),
    };
  }

  /** Breaks off every set-up, and resolves once nothing is left of them. */
  async close(): Promise<void> {
    const setUps = [...this.#underWay.values()];
    for (const { cancel } of setUps) cancel.abort();
    await Promise.allSettled(setUps.map(({ done }) => done));
  }

  async #start(inner: Executor, attempt: Attempt, report: Reporter, cancel: AbortController): Promise<void> {
    const stateDir = this.#folder.path;
    const workPath = workPathOf(stateDir, basename(attempt.logPath, ".log"));
    const { setupTimeoutSeconds: limit = DEFAULT_SETUP_TIMEOUT_SECONDS } = attempt.spec.runtimeEnv?.config ?? {};
    const tooSlow = `it took over ${limit} s. The limit is runtimeEnv.config.setupTimeoutSeconds.`;
    const alarm = limit > 0 ? new Alarm(Date.now() + limit * 1000, () => cancel.abort(tooSlow)) : undefined;
    const { signal } = cancel;
    try {
      const [{ setUp }, { PackageCache }] = await Promise.all([import("./set-up.js"), import("./package-cache.js")]);
      this.#cache ??= new PackageCache(this.#folder, this.#launcher);
      this.#prepared.set(attempt, await setUp(attempt, { stateDir, workPath, cache: this.#cache, signal }));
      signal.throwIfAborted();
    } catch (error) {
      await removeTree(workPath).catch((cause) => warn(`remove ${workPath}`, cause));
      if (signal.aborted && signal.reason !== tooSlow) report.withdrawn();
      else report.ended({ failure: failures.setupFailed(signal.aborted ? tooSlow : messageOf(error)) });
      return;
    } finally {
      alarm?.cancel();
      this.#underWay.delete(attempt);
    }
    await inner.start(this.#prepared.get(attempt) as Attempt, report);
  }
}
