import { fork } from "node:child_process";
import { once } from "node:events";
import { readdirSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { Argument, program } from "commander";
import { chartOf } from "./harness/chart.js";
import { render } from "./harness/report.js";

const names = readdirSync(new URL("scenarios", import.meta.url)).map((file) => file.replace(/\.js$/, ""));
const QUICK = ["lifecycles", "commands", "functions", "actors", "latency", "memory", "server"];

program
  .name("npm run bench --")
  .description("Times Troupe beside its peers. docs/figures.md gives the method, and what each peer guarantees.")
  .addArgument(new Argument("[scenarios...]").choices(names).default(QUICK))
  .option("--full", "small and large sizes, full stores, and more rounds")
  .option("--json", "print the results as JSON")
  .option("--chart <file>", "draw the headline results as SVG")
  .option("--command <line>", "time this shell line in place of /bin/true")
  .option("--function <module#export>", "time this function in place of a no-op")
  .option("--seed <number>", "for the chaos scenario")
  .parse();

const options = { rounds: program.opts().full ? 5 : 3, ...program.opts() };
const machine = `${availableParallelism()} x ${cpus()[0]?.model}, Node ${process.versions.node}`;
if (!options.json) console.log(`${machine}. Medians, with the range over rounds.\n`);

const results = [];
for (const scenario of program.processedArgs[0]) {
  // In a process of its own, so that one scenario's heap does not tax the next.
  const child = fork(new URL("harness/run-scenario.js", import.meta.url), [JSON.stringify([scenario, options])]);
  child.on("message", (comparison) => {
    results.push({ scenario, ...comparison });
    if (!options.json) console.log(render(comparison));
  });
  const [code] = await once(child, "close");
  if (code !== 0) process.exitCode = 1;
}
if (options.json) console.log(JSON.stringify({ machine, results }, null, 2));
if (options.chart) writeFileSync(options.chart, chartOf(machine, results));
