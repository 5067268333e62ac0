import type { StateFolder } from "../../store/state-folder.js";
import { entryPath } from "../../system/entry-path.js";
import { hostEnvironment } from "../../system/host-environment.js";
import { KeeperExecutor } from "../keeper/keeper-executor.js";
import { type CommandOrder, commandOrderFor } from "./command-order.js";

/** "auto" takes the tuned path where the system has it. */
export type LauncherPath = "auto" | "portable";

/** Runs commands on this machine, through the launcher process. */
export function createCommandExecutor(
  folder: Omit<StateFolder, "release">,
  path: LauncherPath,
): KeeperExecutor<CommandOrder> {
  // Jobs get the host's environment in full. The launcher itself must not load the host's preloads or certificates.
  const env = Object.fromEntries(Object.entries(hostEnvironment()).filter(([name]) => !name.startsWith("NODE_")));
  return new KeeperExecutor({
    role: "launcher",
    program: () => ({ entry: entryPath("launcher"), execArgv: ["--max-semi-space-size=2"], env, settings: { path } }),
    isEager: true,
    temporaryFolder: folder.isTemporary ? folder.path : undefined,
    orderFor: commandOrderFor,
  });
}
