#!/usr/bin/env node
import type { main } from "../cli/main.js";

// Commands that only talk to a server are over in less time than Node.js takes to link a few dozen ES modules, so they
// run from a second build of the same code, as one CommonJS file. Those that host a runtime share the package's modules.
const HOSTS = ["run", "serve", "salvage", "backup"];

const command = process.argv.slice(2).find((word) => !word.startsWith("-")) ?? "";
const cli: { main: typeof main } = HOSTS.includes(command)
  ? await import("../cli/main.js")
  : process.getBuiltinModule("node:module").createRequire(import.meta.url)("./cli-client.cjs");

await cli.main(process.argv);
