import type { LauncherPath } from "../local/commands/command-executor.js";
import type { CommandOrder } from "../local/commands/command-order.js";
import { Commands } from "../local/commands/commands.js";
import type { ProcessControl } from "../local/commands/process-control.js";
import { Keeper } from "../local/keeper/keeper.js";
import { OneByOne } from "../local/keeper/one-by-one.js";
import type { KeeperArguments } from "../local/keeper/protocol.js";

const args = JSON.parse(process.argv[2] as string) as KeeperArguments & { path: LauncherPath };

async function chooseControl(): Promise<ProcessControl> {
  if (args.path === "auto" && process.platform === "linux" && ["x64", "arm64"].includes(process.arch)) {
    try {
      return (await import("../local/commands/linux-control.js")).createLinuxControl();
    } catch {
      // koffi is optional, and an old C library or a sandboxed kernel may lack what the tuned path needs.
    }
  }
  return (await import("../local/commands/portable-control.js")).createPortableControl(args.directory);
}

const control = await chooseControl();
await new Keeper<CommandOrder>(
  args,
  (keeper) => new OneByOne(keeper, (listener) => new Commands(listener, control)),
).open();
