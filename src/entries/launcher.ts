import { Keeper } from "../keeper/keeper.js";
import { OneByOne } from "../keeper/one-by-one.js";
import type { KeeperArguments } from "../keeper/protocol.js";
import type { LauncherPath } from "../launcher/command-executor.js";
import type { CommandOrder } from "../launcher/command-order.js";
import { Commands } from "../launcher/commands.js";
import type { ProcessControl } from "../launcher/process-control.js";

const args = JSON.parse(process.argv[2] as string) as KeeperArguments & { path: LauncherPath };

async function chooseControl(): Promise<ProcessControl> {
  if (args.path === "auto" && process.platform === "linux" && ["x64", "arm64"].includes(process.arch)) {
    try {
      return (await import("../launcher/linux-control.js")).createLinuxControl();
    } catch {
      // koffi is optional, and an old C library or a sandboxed kernel may lack what the tuned path needs.
    }
  }
  return (await import("../launcher/portable-control.js")).createPortableControl(args.directory);
}

const control = await chooseControl();
await new Keeper<CommandOrder>(
  args,
  (keeper) => new OneByOne(keeper, (witness) => new Commands(witness, control)),
).open();
