import { killOwnGroup } from "../local/functions/endings.js";
import type { FunctionOrder } from "../local/functions/function-order.js";
import { Runner, type RunnerSettings } from "../local/functions/runner.js";
import { Keeper } from "../local/keeper/keeper.js";
import type { KeeperArguments } from "../local/keeper/protocol.js";

const args = JSON.parse(process.argv[2] as string) as KeeperArguments & RunnerSettings;

await new Keeper<FunctionOrder>(args, (keeper) => new Runner(keeper, args.directory, args)).open();
process.on("exit", killOwnGroup);
