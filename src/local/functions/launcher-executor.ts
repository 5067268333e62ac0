import { jobFlags } from "../../../actors/user-code/node-flags.js";
import type { StateFolder } from "../../store/state-folder.js";
import { entryPath } from "../../system/entry-path.js";
import { hostEnvironment } from "../../system/host-environment.js";
import { valuesFolderOf } from "../calls/function-order.js";
import type { CommandOrder } from "../commands/command-order.js";
import { commandOrderFor } from "../commands/command-order.js";
import type { KeeperProgram } from "../keeper/keeper-client.js";
import { KeeperExecutor } from "../keeper/keeper-executor.js";
import type { PackedOrder } from "../workers/packed-orders.js";
import { createOrderPacker } from "../workers/packed-orders.js";
import type { WorkerProgram } from "../workers/protocol.js";

/** "auto" takes the tuned path where the system has it. */
export type LauncherPath = "auto" | "portable";

export type LauncherOrder = CommandOrder | PackedOrder;

export interface LauncherSettings {
  path: LauncherPath;
  preload: string;
  worker: WorkerProgram;
}

/** Runs commands and functions on this machine, through the launcher process. */
export function createLauncherExecutor(
  folder: Pick<StateFolder, "path" | "isTemporary">,
  path: LauncherPath,
): KeeperExecutor<LauncherOrder> {
  const program = (): KeeperProgram => {
    const entrypoint = [process.execPath, ...jobFlags(), entryPath("worker"), entryPath("worker-thread")];
    const worker = { entrypoint, values: valuesFolderOf(folder) };
    const settings: LauncherSettings = { path, preload: entryPath("blocking-output", "cjs"), worker };
    // Jobs get the host's environment in full. The launcher itself must not load the host's preloads or certificates.
    const env = Object.fromEntries(Object.entries(hostEnvironment()).filter(([name]) => !name.startsWith("NODE_")));
    return { entry: entryPath("launcher"), execArgv: ["--max-semi-space-size=16"], env, settings };
  };
  return new KeeperExecutor({
    program,
    stateDir: folder.path,
    isTemporary: folder.isTemporary,
    createOrderWriter() {
      const pack = createOrderPacker();
      return (attempt) => (attempt.spec.module === undefined ? commandOrderFor(attempt) : pack(attempt));
    },
  });
}
