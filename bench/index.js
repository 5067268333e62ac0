import { readdirSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { Argument, program } from "commander";
import { render } from "./harness/report.js";

// A scenario's default export is an async generator of comparisons. One that exports `isLong` runs only when named.
const names = readdirSync(new URL("scenarios", import.meta.url)).map((file) => file.replace(/\.js$/, ""));

program
  .name("npm run bench --")
  .addArgument(new Argument("[scenarios...]", "default: all but the long ones").choices(names))
  .option("--full", "larger sizes and more rounds")
  .option("--json", "print the results as JSON")
  .option("--command <line>", "time this shell line in place of /bin/true")
  .option("--function <module#export>", "time this function in place of a no-op")
  .option("--seed <number>", "for the chaos scenario")
  .parse();

const options = { rounds: program.opts().full ? 5 : 3, ...program.opts() };
const machine = `${availableParallelism()} x ${cpus()[0]?.model}, Node ${process.versions.node}`;
if (!options.json) console.log(`${machine}. Medians, with the range over rounds.\n`);

const results = [];
for (const scenario of program.args.length > 0 ? program.args : names) {
  const { default: run, isLong } = await import(`./scenarios/${scenario}.js`);
  if (isLong && program.args.length === 0) continue;
  for await (const comparison of run(options)) {
    results.push({ scenario, ...comparison });
    if (!options.json) console.log(render(comparison));
  }
}
if (options.json) console.log(JSON.stringify({ machine, results }, null, 2));
