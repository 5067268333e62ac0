import { CATCHABLE_STOP_SIGNALS } from "../../machines/job-spec.js";
import { Commands } from "../local/commands/commands.js";
import { NodePreload } from "../local/commands/node-preload.js";
import type { ProcessControl } from "../local/commands/process-control.js";
import { Trees } from "../local/commands/trees.js";
import type { LauncherOrder, LauncherSettings } from "../local/functions/launcher-executor.js";
import type { AttemptRunner } from "../local/keeper/keeper.js";
import { Keeper } from "../local/keeper/keeper.js";
import type { KeeperArguments } from "../local/keeper/protocol.js";
import { enterStateFolder, inStateFolder } from "../local/keeper/working-folder.js";
import { Functions } from "../local/workers/functions.js";

const args = JSON.parse(process.argv[2] as string) as KeeperArguments & LauncherSettings;

async function chooseControl(): Promise<ProcessControl> {
  if (args.path === "auto" && process.platform === "linux" && ["x64", "arm64"].includes(process.arch)) {
    try {
      return (await import("../local/commands/linux-control.js")).createLinuxControl();
    } catch {
      // koffi is optional, and an old C library or a sandboxed kernel may lack what the tuned path needs.
    }
  }
  return (await import("../local/commands/portable-control.js")).createPortableControl(inStateFolder(args.directory));
}

function createRunner(keeper: Keeper<LauncherOrder>): AttemptRunner<LauncherOrder> {
  const preload = new NodePreload(args.preload, args.directory);
  const trees = new Trees(control, preload, ({ token, seen = [] }) => keeper.noteProcesses({ token, seen: [...seen] }));
  const commands = new Commands(keeper, trees);
  const functions = new Functions(keeper, trees, args.directory, args.worker);
  return {
    take: (token, order, lane) =>
      Array.isArray(order) ? functions.take(token, order, lane) : commands.take(token, order, lane),
    widen: (lane) => [commands, functions].forEach((runner) => void runner.widen(lane)),
    withdraw: (token) => commands.withdraw(token) || functions.withdraw(token),
    stop: (token, force) => (functions.has(token) ? functions : commands).stop(token, force),
    hasBacklog: (laneId) => functions.hasBacklog(laneId) || commands.hasBacklog(laneId),
    release: (token) => functions.release(token),
    dismissWorkers: () => functions.dismissWorkers(),
  };
}

enterStateFolder(args.directory);
const control = await chooseControl();
const keeper = new Keeper(args, createRunner);
for (const signal of CATCHABLE_STOP_SIGNALS) process.on(signal, () => keeper.signalled());
await keeper.open();
