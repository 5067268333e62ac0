import { fileURLToPath } from "node:url";
import { childrenOf, isWorker, launchersOf } from "./processes.js";

export const functionFixture = (name) => fileURLToPath(new URL(`../fixtures/functions/${name}`, import.meta.url));

/** A submission that calls an export of the fixture module. */
export const call = (exportName, ...args) => ({ module: functionFixture("jobs.js"), exportName, args });

/** What makes a function run in each kind of place. */
export const SITES = {
  "own thread": {},
  "shared thread": { resources: { cpus: 0 } },
  "own process": { isolation: "process" },
  inline: { inline: true },
};

export const sites = (...names) => names.map((name) => [name, SITES[name]]);

export const resultOf = async (runtime, submission) => (await runtime.submit(submission)).result();

/** The workers of the launchers that serve a state folder. */
export const workersOf = (stateDir) => launchersOf(stateDir).flatMap(({ pid }) => childrenOf(pid).filter(isWorker));

/** The flags under which this Node.js runs TypeScript, as rows for a table of tests. */
export const TYPESCRIPT_LOADERS = [
  ["--import", "tsx"],
  ...(process.features.typescript === undefined ? [] : [["--experimental-strip-types"]]),
  ...(process.features.typescript ? [[]] : []),
].map((flags) => [flags]);
