import { mkdir, rename, rm, symlink } from "node:fs/promises";
import { basename, join } from "node:path";
import type { Outcome } from "../../../machines/outcome.js";
import { endEventOf } from "../../../machines/outcome.js";
import type { Attempt, Executor } from "../../jobs/executor.js";
import { createTokenMaker } from "../../jobs/tokens.js";
import type { LauncherPath } from "../functions/launcher-executor.js";
import { createLauncherExecutor } from "../functions/launcher-executor.js";
import type { Recipe } from "./recipes.js";

export interface InstallPlan {
  recipe: Recipe;
  /** Where the packages end up. It is a real folder only once they are all there. */
  folder: string;
  /** An empty folder for the work, which the caller removes. */
  scratch: string;
  logPath: string;
  launcher: LauncherPath;
  /** Whether the result must survive a power cut. */
  isDurable: boolean;
}

/**
 * Runs a recipe in a launcher of its own, which takes `scratch` for a temporary state folder. So if the host dies, the
 * installer's processes are killed and its files removed, just as for the jobs of a runtime with no `stateDir`.
 */
export async function install(plan: InstallPlan, signal: AbortSignal): Promise<void> {
  const { recipe, folder, scratch, logPath } = plan;
  const [staged, temporary] = [join(scratch, "packages"), join(scratch, "tmp")];
  await Promise.all([mkdir(staged), mkdir(temporary), rm(folder, { force: true })]);
  // A virtual environment cannot be moved, so it is built through a link from the path that it will have.
  await symlink(staged, folder);

  const executor = createLauncherExecutor({ path: scratch, isTemporary: true }, plan.launcher);
  const newToken = createTokenMaker();
  // The launcher keeps no program alive, and a runtime that is closing must see it out.
  const keepAlive = setInterval(() => {}, 2 ** 30);
  try {
    await executor.open();
    const steps = await recipe.steps(folder, scratch);
    if (plan.isDurable) steps.push(["sync", "-f", staged]);
    for (const entrypoint of steps) {
      signal.throwIfAborted();
      const spec = { entrypoint, cwd: recipe.cwd };
      const env = { ...recipe.env, TMPDIR: temporary };
      const attempt = { token: newToken(), jobId: recipe.key, number: 1, spec, env, logPath, logStart: 0 };
      const outcome = await run(executor, attempt, signal);
      signal.throwIfAborted();
      if (endEventOf(outcome).failure || outcome.interrupted)
        throw new Error(explain(basename(entrypoint[0] as string), outcome));
    }
    await rm(folder);
    await rename(staged, folder);
  } catch (error) {
    await rm(folder, { force: true });
    throw error;
  } finally {
    await executor.close().finally(() => clearInterval(keepAlive));
  }
}

function run(executor: Executor, attempt: Attempt, signal: AbortSignal): Promise<Outcome> {
  const stop = (): void => void executor.stop(attempt, { force: true });
  signal.addEventListener("abort", stop);
  return new Promise<Outcome>((ended) => {
    executor.start(attempt, {
      waiting() {},
      started() {},
      progressed() {},
      ended,
      withdrawn: () => ended({ interrupted: true }),
    });
  }).finally(() => {
    signal.removeEventListener("abort", stop);
    executor.release?.(attempt);
  });
}

function explain(program: string, { failure, exitCode, signal }: Outcome): string {
  if (failure) return `${program} did not finish (${failure.message})`;
  return exitCode ? `${program} exited with code ${exitCode}` : `${program} was killed by ${signal ?? "a signal"}`;
}
