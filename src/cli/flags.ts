import { statSync } from "node:fs";
import { type Command, InvalidArgumentError, Option } from "commander";
import { DURATION_RULE, parseDuration, parseSize, SIZE_RULE } from "../system/quantities.js";
import { CliError } from "./cli-error.js";

function parserOf<Value>(parse: (text: string) => Value | undefined, rule: string): (text: string) => Value {
  return (text) => {
    const value = parse(text);
    if (value === undefined) throw new InvalidArgumentError(`It ${rule}.`);
    return value;
  };
}

const numberLike = (pattern: RegExp, rule: string) =>
  parserOf((text) => (pattern.test(text) ? Number(text) : undefined), rule);

export const duration = parserOf(parseDuration, DURATION_RULE);
export const size = parserOf(parseSize, SIZE_RULE);
export const count = numberLike(/^\d+$/, "must be a whole number");
export const positive = numberLike(/^0*[1-9]\d*$/, "must be a whole number of at least 1");
export const path = parserOf((text) => text || undefined, "must not be empty");
const integer = numberLike(/^[-+]?\d+$/, "must be a whole number");
const amount = numberLike(/^\d*\.?\d+$/, "must be a number, such as 2 or 0.5");

export const repeated = (text: string, earlier: string[] = []): string[] => [...earlier, text];

export function pairs<Value = string>(parse: (text: string) => Value = (text) => text as Value) {
  return (text: string, earlier: Record<string, Value> = {}): Record<string, Value> => {
    const at = text.indexOf("=");
    if (at < 1) throw new InvalidArgumentError("It must be NAME=value.");
    return { ...earlier, [text.slice(0, at)]: parse(text.slice(at + 1)) };
  };
}

/** It throws an error of our own, because commander's would quote the value. */
function variable(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  if (text.startsWith("=")) throw new CliError("--env takes NAME=value or NAME, and this one has no name.");
  if (text.includes("=")) return pairs()(text, earlier);
  const value = process.env[text];
  if (value === undefined)
    throw new CliError(`--env names ${text}, which is not set here. Set it, or write NAME=value.`);
  return { ...earlier, [text]: value };
}

/** Node.js itself reads whatever follows `--env-file`, even among a script's arguments, and so empties a pipe. */
function envFile(text: string, earlier: string[] = []): string[] {
  const isLong = (word: string, index: number, words: string[]): boolean =>
    word === `--env-file=${text}` || (word === "--env-file" && words[index + 1] === text);
  const stats = process.argv.some(isLong) && statSync(text, { throwIfNoEntry: false });
  if (stats && (stats.isFIFO() || stats.isSocket()))
    throw new InvalidArgumentError("Node.js has already read this pipe, as it does for that flag. Write -E instead.");
  return [...earlier, text];
}

export function statuses(allowed: readonly string[]) {
  return (text: string, earlier: string[] = []): string[] => {
    const chosen = text.toUpperCase().split(/\s*,\s*/);
    if (chosen.every((status) => allowed.includes(status))) return [...earlier, ...chosen];
    throw new InvalidArgumentError(`It must be one or more of ${allowed.join(", ").toLowerCase()}.`);
  };
}

export function addTargetFlags(command: Command, { json = true } = {}): Command {
  if (json) command.option("--json", "print JSON");
  return command
    .optionsGroup("Which server:")
    .option("--state-dir <dir>", "the one for this folder (default: your own)", path)
    .addOption(
      new Option("--address <url>", "the one here, with the token in TROUPE_TOKEN")
        .argParser(path)
        .conflicts("stateDir"),
    );
}

export function addResourceFlags(command: Command, defaultCpus: string): Command {
  return command
    .option("--cpus <n>", `CPUs (default: ${defaultCpus})`, amount)
    .option("--gpus <n>", "GPUs", amount)
    .option("--memory <size>", "memory, such as 2GB", size)
    .option("--disk <size>", "disk space", size)
    .option("--resource <name=n>", "a resource of your own, such as licences=1", pairs(amount));
}

export function addJobFlags(command: Command): Command {
  command
    .optionsGroup("A batch:")
    .option("-f, --file <path>", "a job file, or - for standard input", path)
    .addOption(
      new Option("--format <name>", "what the file is, if its name does not say").choices(["yaml", "json", "lines"]),
    )
    .option("--id-prefix <text>", "put this before the file's ids")
    .option("--dry-run", "check and show the jobs, and run nothing")
    .optionsGroup("Each job:")
    .option("--id <id>", "its id (default: a new one)")
    .option("-C, --cwd <dir>", "where it runs", path)
    .option("--working-dir <path>", "run in a private copy of this folder or zip", path)
    .option("-e, --env <NAME[=value]>", "set a variable, or pass on yours", variable)
    .option("-E, --env-file <path>", "set the variables in this file", envFile)
    .option("--meta <key=value>", "attach metadata", pairs())
    .option("--after <id>", "start once this job has succeeded", repeated)
    .option("--priority <n>", "higher goes first (default: 0)", integer)
    .option("--retries <n>", "further attempts after a failure", count)
    .option("--retry-delay <time>", "wait before a retry, doubling (default: 1s)", duration)
    .option("-t, --timeout <time>", "fail after running this long, such as 90s", duration)
    .option("--queue-timeout <time>", "fail after waiting this long to start", duration)
    .option("--memory-limit <size>", "fail on using more memory than this", size)
    .option("--stop-signal <name>", "asks it to stop (default: SIGTERM)", (name) =>
      name.toUpperCase().replace(/^(SIG)?/, "SIG"),
    )
    .option("--stop-grace <time>", "from then until SIGKILL (default: 3s)", duration)
    .option("--executor <name>", "run on this cluster")
    .option("--selector <key=value>", "run where this label matches", pairs())
    .optionsGroup("What each job reserves:");
  return addResourceFlags(command, "1");
}
