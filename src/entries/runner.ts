import { killOwnGroup } from "../functions/endings.js";
import type { FunctionOrder } from "../functions/function-order.js";
import { Runner, type RunnerSettings } from "../functions/runner.js";
import { Keeper } from "../keeper/keeper.js";
import type { KeeperArguments } from "../keeper/protocol.js";

const args = JSON.parse(process.argv[2] as string) as KeeperArguments & RunnerSettings;

await new Keeper<FunctionOrder>(args, (keeper) => new Runner(keeper, args.directory, args)).open();
process.on("exit", killOwnGroup);
