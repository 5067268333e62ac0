import type { AttemptInfo } from "../jobs/job-info.js";
import type { RuntimeStats } from "../runtime/runtime.js";
import { formatDate, formatDuration, formatSize } from "../system/quantities.js";
import { causeOf, commandOf, partsOf, runTimeOf, STATUS_STYLES } from "./describe.js";
import type { SeenInfo, SeenStatus } from "./job-reader.js";
import { jobTable, remarkIfUnserved } from "./list.js";
import { findJob, listUpTo, openTarget, type Target, type TargetFlags } from "./target.js";
import { paintFor, print, printable, printJson, remark } from "./terminal.js";

const LABEL_WIDTH = 11;
const ROWS_OF_EACH_STATUS = 20;
const ATTEMPTS_SHOWN = 10;

type Fact = [label: string, value: string | string[] | false | null | undefined];

const paint = paintFor(process.stdout);

export async function status(id: string | undefined, flags: TargetFlags): Promise<void> {
  const target = await openTarget(flags);
  if (id === undefined) return showQueue(target, flags);
  const info = await (await findJob(target.reader, id)).info();
  if (flags.json) return printJson(info);
  await print(describeJob(info));
  remarkIfUnserved(target);
}

/** Values are printable already, since some are painted. */
function layOut(facts: Fact[]): string[] {
  return facts.flatMap(([label, value]) =>
    [value || []].flat().map((line, index) => paint("dim", (index === 0 ? label : "").padEnd(LABEL_WIDTH)) + line),
  );
}

function describeJob(info: SeenInfo): string[] {
  const { summary, lastLines } = partsOf(info.message);
  const { usage, attempts, runtimeEnv, resources } = info;
  const listed = (items: (string | false | null | undefined)[] = []): string =>
    printable(items.filter(Boolean).join(", "));
  const pairs = (entries: object = {}): string[] =>
    Object.entries(entries).map(([key, value]) => printable(`${key}=${value}`));
  const { custom, ...standard } = resources ?? {};
  const amounts = Object.entries({ ...standard, ...custom }).map(([name, amount]) => describeAmount(name, amount));
  const limits = [
    info.timeoutMs !== undefined && `${formatDuration(info.timeoutMs)} to run`,
    info.queueTimeoutMs !== undefined && `${formatDuration(info.queueTimeoutMs)} in the queue`,
    info.memoryLimitBytes !== undefined && `${formatSize(info.memoryLimitBytes)} of memory`,
    !!info.retries && `${info.retries + 1} attempts`,
  ];
  const used = [
    usage && `${formatDuration(usage.cpuTimeMs)} of CPU`,
    usage && usage.peakMemoryBytes !== null && `${formatSize(usage.peakMemoryBytes)} of memory at most`,
  ];
  const hasRetried = !!info.retries && attempts.some(({ errorType }) => errorType);

  return layOut([
    ["Job", paint("bold", printable(info.id))],
    ["Status", `${paint(STATUS_STYLES[info.status], info.status)}  ${summary}`],
    [info.module === undefined ? "Command" : "Function", commandOf(info).split("\n").map(printable)],
    ["Directory", printable(runtimeEnv?.workingDir ? `a copy of ${runtimeEnv.workingDir}` : info.cwd)],
    ["Executor", listed([info.executor])],
    ["Selector", pairs(info.labelSelector)],
    ["After", listed(info.after)],
    ["Priority", info.priority !== undefined && String(info.priority)],
    ["Resources", listed(amounts)],
    ["Limits", listed(limits)],
    ["Variables", listed(runtimeEnv?.envVarNames)],
    ["Metadata", pairs(info.metadata)],
    ["Submitted", formatDate(info.submittedAt)],
    ["Started", info.startedAt !== null && formatDate(info.startedAt)],
    ["Ended", info.endedAt !== null && formatDate(info.endedAt)],
    ["Time", runTimeOf(info)],
    ["Progress", info.progress !== null && printable(JSON.stringify(info.progress))],
    ["Usage", listed(used)],
    ["Attempts", hasRetried && attempts.slice(-ATTEMPTS_SHOWN).map((attempt) => describeAttempt(attempt, info))],
    ["Last lines", lastLines],
  ]);
}

function describeAttempt(attempt: AttemptInfo, { status }: SeenInfo): string {
  const { number, startedAt, admittedAt, endedAt } = attempt;
  const time = startedAt !== null && endedAt !== null ? ` after ${formatDuration(endedAt - startedAt)}` : "";
  return `${number}. ${formatDate(startedAt ?? admittedAt)}  ${causeOf(attempt) || status.toLowerCase()}${time}`;
}

function describeAmount(name: string, amount: number, total?: number): string {
  const format = (value: number): string => (name.endsWith("Bytes") ? formatSize(value) : String(value));
  return `${name.replace(/^custom\.|Bytes$/, "")} ${format(amount)}${total === undefined ? "" : `/${format(total)}`}`;
}

async function showQueue(target: Target, { json }: TargetFlags): Promise<void> {
  const stats: Pick<RuntimeStats, "jobs"> & Partial<RuntimeStats> = await (target.folder ?? target.server).stats();
  if (json) return printJson(stats);
  const counts = Object.entries(stats.jobs).filter(([, count]) => count > 0) as [SeenStatus, number][];
  const painted = counts.map(([name, count]) => paint(STATUS_STYLES[name], `${count} ${name.toLowerCase()}`));
  // The ceiling on running jobs is of interest only when it is what holds the queue back.
  const resources = Object.entries(stats.resources ?? {}).filter(
    ([name, { used, total }]) => name !== "runningJobs" || used === total,
  );
  const lines = layOut([
    target.folder ? ["Folder", printable(target.folder.path)] : ["Server", printable(target.server.address)],
    ["Queue", stats.paused && `${paint("yellow", "paused")}  No job starts until \`troupe resume\`.`],
    ["Disk", stats.storeError && paint("red", printable(stats.storeError))],
    ["Jobs", painted.join(", ") || "none"],
    ["In use", printable(resources.map(([name, { used, total }]) => describeAmount(name, used, total)).join(", "))],
  ]);
  const pages = await Promise.all(
    (["UNKNOWN", "RUNNING", "PENDING"] as const).map((status) =>
      listUpTo(target.reader, { status: [status] }, ROWS_OF_EACH_STATUS),
    ),
  );
  const unfinished = pages.flatMap(({ jobs }) => jobs);
  await print(unfinished.length > 0 ? [...lines, "", ...jobTable(unfinished)] : lines);
  if (pages.some(({ hasMore }) => hasMore))
    remark("See the rest with `troupe list --status running,pending --all`.", "dim");
  remarkIfUnserved(target);
}
