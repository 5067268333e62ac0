import { subscribe } from "node:diagnostics_channel";
import { readFile } from "node:fs/promises";
import { hostname } from "node:os";
import { resolve } from "node:path";
import { messageOf } from "../../actors/basics/errors.js";
import { defaultStateDir } from "../client/index.js";
import { INTERNALS } from "../runtime/internals.js";
import type { CloseMode, RuntimeOptions } from "../runtime/options.js";
import { createRuntime, type Runtime } from "../runtime/runtime.js";
import { isLoopback } from "../server/guard.js";
import { type Server, serve } from "../server/index.js";
import { counted } from "../system/quantities.js";
import { CliError } from "./cli-error.js";
import { codeForSignal } from "./exit-codes.js";
import { inspectorLinkOf } from "./inspect.js";
import { Interrupts } from "./interrupts.js";
import { type ResourceFlags, resourcesFrom } from "./job-flags.js";
import type { Settings } from "./settings-file.js";
import { complain, paintFor, print, printable, quoted, ReaderLeft, remark } from "./terminal.js";
import { type Fields, layered, unlessEmpty } from "./written-fields.js";

interface ServeFlags extends ResourceFlags {
  stateDir?: string;
  settings?: string;
  paused?: boolean;
  inspect?: boolean;
  onExit?: CloseMode;
  host?: string;
  port?: number;
  allowHost?: string[];
  tlsCert?: string;
  tlsKey?: string;
  maxRunning?: number;
  label?: Record<string, string>;
  keepFor?: number;
  keep?: number;
  maxLogSize?: number;
  eventLog?: boolean;
}

const EXIT_REMARKS: Record<CloseMode, (jobs: string) => string> = {
  detach: (jobs) => `Leaving ${jobs} for the next server. Commands that are running go on meanwhile.`,
  stop: (jobs) => `Stopping ${jobs}.`,
  wait: (jobs) => `Waiting for ${jobs}. Press Ctrl-C again to leave at once.`,
};

export async function serveFolder(flags: ServeFlags): Promise<number> {
  const { runtime: options, network } = await settingsFrom(flags);
  const stateDir = resolve(options.stateDir ?? defaultStateDir());
  const tls = network.tls && { cert: await readFile(network.tls.cert), key: await readFile(network.tls.key) };
  const interrupts = new Interrupts();
  // Paused until it listens, so that a server which cannot start has started no job either.
  const runtime = await createRuntime({ ...options, stateDir, paused: true });
  let server: Server | undefined;
  try {
    subscribe("troupe:warning", (warning) => complain(messageOf(warning)));
    server = await serve({ ...network, tls, runtime, onError: (error) => console.error(error) });
    if (!options.paused && !interrupts.signal) runtime[INTERNALS].admitUnlessPaused();
    // A server whose output nobody reads still serves.
    print(await banner(server, runtime, stateDir, flags)).catch(
      (error) => error instanceof ReaderLeft || complain(error.message),
    );
    if (network.host && !isLoopback(network.host)) announceToOthers(server, network);
    await interrupts.first;

    const { onExit: jobs = "detach" } = flags;
    const { PENDING, RUNNING } = (await runtime.stats()).jobs;
    if (PENDING + RUNNING > 0) remark(EXIT_REMARKS[jobs](counted(PENDING + RUNNING, "unfinished job")));
    // Clients stay to see the end of jobs that are stopped or waited for.
    if (jobs === "detach") await server.close();
    // Leaving early is safe: the next server takes over as it would after a crash.
    interrupts.second.then(() => process.exit(codeForSignal(interrupts.signal as string)));
    await runtime.close({ jobs });
    return 0;
  } finally {
    await server?.close();
    await runtime.close();
  }
}

async function settingsFrom(flags: ServeFlags): Promise<Settings> {
  const { settings, keepFor: maxAgeMs, keep: maxCount, tlsCert: cert, tlsKey: key } = flags;
  if ((cert === undefined) !== (key === undefined)) throw new CliError("--tls-cert and --tls-key go together.");
  const file = settings
    ? await (await import("./settings-file.js")).readSettings(settings)
    : { runtime: {}, network: {} };
  const runtime: RuntimeOptions = layered(file.runtime as Fields, {
    stateDir: flags.stateDir,
    paused: flags.paused,
    resources: resourcesFrom(flags),
    labels: flags.label,
    maxRunningJobs: flags.maxRunning,
    retention: unlessEmpty({ maxAgeMs, maxCount }),
    maxLogBytes: flags.maxLogSize,
  });
  runtime.eventLog ||= flags.eventLog;
  const tls = cert && { cert, key };
  return {
    runtime,
    network: layered(file.network, { host: flags.host, port: flags.port, allowedHosts: flags.allowHost, tls }),
  };
}

function announceToOthers({ url }: Server, { host, allowedHosts, tls }: Settings["network"]): void {
  const address = new URL(url);
  if (host === "0.0.0.0" || host === "::") address.hostname = hostname();
  address.hostname = allowedHosts?.[0] ?? address.hostname;
  remark(`Other machines can connect, at ${address.origin} for one.`);
  if (!tls) remark("Whoever can read this traffic has the token, and can run commands. See --tls-cert.", "yellow");
}

async function banner(server: Server, runtime: Runtime, stateDir: string, { inspect }: ServeFlags): Promise<string[]> {
  const paint = paintFor(process.stdout);
  const { url, tokenPath } = server;
  const { jobs, paused } = await runtime.stats();
  // A secret of the user's own is kept out of log files.
  const shown = (link: string): string => (tokenPath || process.stdout.isTTY ? link : link.replace(/[#?]token=.*/, ""));
  const variable = process.env.TROUPE_TOKEN ? "$TROUPE_TOKEN" : "$RAY_AUTH_TOKEN";
  const token = tokenPath ? `$(cat ${quoted(tokenPath)})` : variable;
  const folderFlag = stateDir === defaultStateDir() ? "" : ` --state-dir ${quoted(stateDir)}`;
  const unfinished =
    jobs.PENDING + jobs.RUNNING > 0 && `${jobs.RUNNING} running and ${jobs.PENDING} pending, taken over`;
  const facts: [string, string | false | undefined][] = [
    ["State", stateDir],
    ["Jobs", unfinished],
    ["Queue", paused && `paused until \`troupe resume${folderFlag}\``],
    ["Web page", shown(server.signInUrl)],
    ["Inspector", inspect && shown(inspectorLinkOf(server))],
    ["Submit", `troupe submit${folderFlag} -- echo hello`],
    ["From Ray", `export RAY_ADDRESS=${url} RAY_AUTH_MODE=token`],
    ["", `export RAY_AUTH_TOKEN="${token}"`],
    ["", "ray job submit -- echo hello"],
  ];
  const lines = facts.flatMap(([label, value]) =>
    value ? `  ${paint("dim", label.padEnd(11))}${printable(value)}` : [],
  );
  return [`Troupe is serving at ${paint("bold", url)}`, "", ...lines, ""];
}
