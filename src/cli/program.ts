import { createRequire } from "node:module";
import { Command, Option } from "commander";
import { JOB_STATUSES } from "../../machines/statuses.js";
import {
  addJobFlags,
  addResourceFlags,
  addTargetFlags,
  count,
  duration,
  pairs,
  path,
  positive,
  repeated,
  size,
  statuses,
} from "./flags.js";
import { paintFor, printable } from "./terminal.js";

// Each command's code is loaded when it is chosen, so that `troupe list` pays for nothing else.

const paint = paintFor(process.stdout);

function examples(...lines: string[]): string {
  return `\n${paint("bold", "Examples:")}\n${lines.map((line) => `  ${line.replace(/# .*/, (note) => paint("dim", note))}`).join("\n")}`;
}

function asComplaint(commandersError: string): string {
  const lines = commandersError.trimEnd().split("\n").map(printable);
  return `${lines.join("\n").replace(/^error:/, "troupe:")}\n`;
}

/** `finish` is given the exit code of the command that ran. */
export function createProgram(finish: (exitCode: number | undefined) => void): Command {
  const program = new Command("troupe")
    .description("Run commands as supervised jobs: here and now, or in a queue.")
    .option("-V, --version", "print the version")
    .on("option:version", () => {
      console.log(createRequire(import.meta.url)("troupe/package.json").version);
      process.exit(0);
    })
    .helpOption("-h, --help", "show this help")
    .enablePositionalOptions()
    .exitOverride()
    .configureHelp({ styleTitle: (title) => paint("bold", title), subcommandTerm: (command) => command.name() })
    .configureOutput({ outputError: (text, write) => write(asComplaint(text)) })
    .addHelpText(
      "after",
      examples(
        "troupe run --timeout 5m --retries 2 -- make test",
        "troupe run -f jobs.yaml             # a batch with dependencies",
        "troupe serve                        # a queue; then, in another terminal:",
        "troupe submit -- python train.py",
        "troupe logs -f",
        "troupe submit --help                # more about any command",
      ),
    );

  const define: Define = (name, summary, load, ...shown) =>
    program
      .command(name)
      .summary(summary)
      .description(`${summary[0]?.toUpperCase()}${summary.slice(1)}.`)
      .addHelpText("after", examples(...shown))
      .action(async (...args) => finish((await (await load())(...(args as never[]))) ?? undefined));

  addRunCommands(program, define);
  addReadingCommands(program, define);
  addChangingCommands(program, define);
  return program.helpCommand("help [command]", "show a command's flags and examples");
}

type Action = (...args: never[]) => Promise<number | undefined> | Promise<void>;
type Define = (name: string, summary: string, load: () => Promise<Action>, ...examples: string[]) => Command;

const COMMAND_RULE = "a program and its arguments, or one word that is a shell line";

function addRunCommands(program: Command, define: Define): void {
  program.commandsGroup("Run jobs:");
  const run = define(
    "run",
    "run a command or a batch here, with no server",
    async () => (await import("./run.js")).run,
    "troupe run -- python train.py --epochs 3",
    "troupe run --timeout 90s --retries 2 -- 'curl -f $URL | gunzip > data'",
    "troupe run -f jobs.yaml --state-dir .troupe  # keep the logs",
    "troupe run -j 4 < commands.txt               # one command a line",
  )
    .usage("[options] [-- command...]")
    .argument("[command...]", COMMAND_RULE)
    .passThroughOptions()
    .option("--state-dir <dir>", "keep records and logs in this folder", path)
    .option("--settings <path>", "take resources and clusters from this file", path)
    .option("--inspect", "print a link to the live state machines")
    .option("-q, --quiet", "do not print the jobs' output")
    .option("--json", "print the result as JSON instead")
    .optionsGroup("A batch:")
    .option("-j, --jobs <n>", "how many run at once (default: one a CPU)", positive)
    .option("--fail-fast", "stop the rest once a job fails");
  addJobFlags(run);

  const onExit = new Option("--on-exit <what>", "what a signal does to unfinished jobs (default: detach)");
  const serve = define(
    "serve",
    "keep a queue, with an HTTP API and a web page",
    async () => (await import("./serve.js")).serveFolder,
    "troupe serve",
    "troupe serve --cpus 8 --resource licences=2 --keep-for 7d",
    "troupe serve --settings troupe.yaml --host 0.0.0.0",
  )
    .option("--state-dir <dir>", "for records and logs (default: ~/.local/state/troupe)", path)
    .option("--settings <path>", "a YAML or JSON file, which flags override", path)
    .option("--paused", "start no job until `troupe resume`")
    .option("--inspect", "print a link to the live state machines")
    .addOption(onExit.choices(["detach", "stop", "wait"]))
    .optionsGroup("Network:")
    .option("--host <address>", "listen here (default: 127.0.0.1)", path)
    .option("-p, --port <n>", "0 picks a free one (default: 8265)", count)
    .option("--allow-host <name>", "a name by which other machines reach it", repeated)
    .option("--tls-cert <path>", "serve HTTPS with this PEM certificate", path)
    .option("--tls-key <path>", "and this PEM key", path)
    .optionsGroup("What jobs may take:");
  addResourceFlags(serve, "detected")
    .option("--max-running <n>", "jobs at once, however small (default: 1024)", positive)
    .option("--label <key=value>", "a label of this machine", pairs())
    .optionsGroup("Housekeeping (default: keep everything):")
    .option("--keep-for <time>", "delete finished jobs after this long", duration)
    .option("--keep <n>", "delete all but this many finished jobs", count)
    .option("--max-log-size <size>", "cap each job's log", size)
    .option("--event-log", "write job events to a file in the state folder");

  const submit = define(
    "submit",
    "add a command or a batch to the server's queue",
    async () => (await import("./submit.js")).submit,
    "troupe submit --id train --gpus 1 --env HF_TOKEN -- python train.py",
    "troupe submit --after train -- 'python eval.py > report.txt'",
    "troupe submit --follow -f jobs.yaml",
  )
    .usage("[options] [-- command...]")
    .argument("[command...]", COMMAND_RULE)
    .passThroughOptions()
    .addOption(new Option("--follow", "print the output, and exit as `run` does").conflicts("json"));
  addJobFlags(addTargetFlags(submit));
}

function addReadingCommands(program: Command, define: Define): void {
  program.commandsGroup("Look at them (these also read a state folder that has no server):");
  const list = define(
    "list",
    "list jobs, newest first",
    async () => (await import("./list.js")).list,
    "troupe list --status running,pending",
    "troupe list -q --status failed | xargs troupe retry",
  )
    .alias("ls")
    .option("-s, --status <names>", "only these, such as failed,stopped", statuses([...JOB_STATUSES, "UNKNOWN"]))
    .option("--search <text>", "only with this in the id, command or metadata")
    .option("--meta <key=value>", "only with this metadata", pairs())
    .option("-n, --limit <n>", "at most this many (default: 50 in a table)", positive)
    .addOption(new Option("-a, --all", "no limit").conflicts("limit"))
    .option("-q, --quiet", "print only ids");
  addTargetFlags(list);

  const status = define(
    "status",
    "show the queue, or all about one job",
    async () => (await import("./status.js")).status,
    "troupe status",
    "troupe status train --json",
  ).argument("[id]", "default: the queue");
  addTargetFlags(status);

  const logs = define(
    "logs",
    "print a job's output",
    async () => (await import("./logs.js")).logs,
    "troupe logs train",
    "troupe logs -f --tail 20  # follow the newest job",
  )
    .alias("log")
    .argument("[id]", "default: the newest job")
    .option("-f, --follow", "go on until the job ends")
    .option("-n, --tail <lines>", "begin this many lines from the end", count)
    .option("--attempt <n>", "only what this attempt wrote", positive);
  addTargetFlags(logs, { json: false });

  const wait = define(
    "wait",
    "wait for jobs, and exit with 0 if all succeed",
    async () => (await import("./wait.js")).wait,
    "troupe wait train eval && ./publish",
    "troupe wait --timeout 1h",
  )
    .argument("[ids...]", "default: all that are unfinished now")
    .option("-t, --timeout <time>", "give up, with exit code 124", duration)
    .option("-q, --quiet", "report only failures");
  addTargetFlags(wait);
}

function addChangingCommands(program: Command, define: Define): void {
  const control = () => import("./control.js");
  program.commandsGroup("Manage them:");
  const commands = [
    define(
      "stop",
      "stop jobs, and every process that they started",
      async () => (await control()).stop,
      "troupe stop train",
      "troupe stop --all",
    )
      .argument("[ids...]")
      .option("-a, --all", "every unfinished job")
      .option("--no-wait", "return before they have ended"),
    define(
      "retry",
      "run finished jobs again, as new jobs",
      async () => (await control()).retry,
      "troupe retry train --id train-2",
      "troupe logs -f $(troupe retry train)",
    )
      .argument("<ids...>")
      .option("--id <id>", "the new job's id"),
    define(
      "delete",
      "delete finished jobs and their logs",
      async () => (await control()).remove,
      "troupe delete train eval",
    )
      .alias("rm")
      .argument("<ids...>"),
    define(
      "prune",
      "delete finished jobs by age, count or status",
      async () => (await control()).prune,
      "troupe prune --older-than 7d",
      "troupe prune --status succeeded --keep 100",
    )
      .option("--older-than <time>", "those that ended this long ago", duration)
      .option("--keep <n>", "all but this many of the latest", count)
      .option("-s, --status <names>", "only these, such as succeeded", statuses(["SUCCEEDED", "FAILED", "STOPPED"]))
      .addOption(new Option("-a, --all", "every finished job").conflicts(["olderThan", "keep", "status"])),
    define(
      "pause",
      "start no more jobs; those that are running go on",
      async () => (await control()).setPaused.bind(null, true),
      "troupe pause",
    ),
    define("resume", "start jobs again", async () => (await control()).setPaused.bind(null, false), "troupe resume"),
    define(
      "actors",
      "list the server's actors and their health",
      async () => (await import("./actors.js")).actors,
      "troupe actors --namespace supervisors",
    ).option("--namespace <name>", "only those in this namespace"),
  ];
  for (const command of commands) addTargetFlags(command);

  define(
    "salvage",
    "rebuild a damaged state folder from what is intact",
    async () => (await import("./folder-commands.js")).salvageFolder,
    "troupe salvage --state-dir .troupe  # the damaged files are kept",
  )
    .requiredOption("--state-dir <dir>", "the damaged folder", path)
    .option("--json", "print JSON");

  define(
    "backup",
    "copy a state folder, even while it is in use",
    async () => (await import("./folder-commands.js")).backUpFolder,
    "troupe backup --state-dir .troupe --to /backups/monday",
  )
    .requiredOption("--state-dir <dir>", "the folder to copy", path)
    .requiredOption("--to <dir>", "a new or empty folder", path)
    .option("--json", "print JSON");
}
