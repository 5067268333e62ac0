import { execFileSync } from "node:child_process";
import { closeSync, openSync, readdirSync, readFileSync, readlinkSync, readSync } from "node:fs";
import { tolerate, unless } from "../../../actors/basics/errors.js";

export const HAS_PROC = process.platform === "linux";

/** Holds the token of each attempt that a process descends from, innermost last. */
export const TOKEN_VARIABLE = "TROUPE_ATTEMPT";

export interface ProcessRow {
  pid: number;
  parent: number;
  group: number;
  session: number;
  /** When it started. With the pid, this tells it from a later process. */
  birth: number;
  isZombie: boolean;
  /** The CPU time that it and its finished children have used, in hundredths of a second. Linux only. */
  cpuTicks?: number;
}

const buffer = Buffer.allocUnsafeSlow(16 * 1024);

/** A process can vanish, or be another user's, at any read. Both mean that it has nothing to say. */
export const UNREADABLE = ["ENOENT", "ESRCH", "EACCES", "EPERM"];

export function readProc(pid: number, file: string): string {
  return unless(UNREADABLE, () => readFileSync(`/proc/${pid}/${file}`, "latin1")) ?? "";
}

/** The same for a short file. This runs for every job, so it spares the calls and buffers of `readFileSync`. */
export function readShortProc(pid: number | "self", file: string): string {
  let fd: number | undefined;
  try {
    fd = openSync(`/proc/${pid}/${file}`, "r");
    return buffer.toString("latin1", 0, readSync(fd, buffer));
  } catch (error) {
    tolerate(error, ...UNREADABLE);
    return "";
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** Linux only. */
export function readProcess(pid: number): ProcessRow | undefined {
  const stat = readShortProc(pid, "stat");
  if (!stat) return undefined;
  // The program's name comes first and may hold anything, parentheses included.
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ", 20);
  return {
    pid,
    parent: Number(fields[1]),
    group: Number(fields[2]),
    session: Number(fields[3]),
    birth: Number(fields[19]),
    cpuTicks: Number(fields[11]) + Number(fields[12]) + Number(fields[13]) + Number(fields[14]),
    // A process whose first thread has exited shows as a zombie while the others run on.
    isZombie: (fields[0] === "Z" || fields[0] === "X") && Number(fields[17]) <= 1,
  };
}

export function listProcesses(): ProcessRow[] {
  if (!HAS_PROC) return listWithPs();
  return readdirSync("/proc").flatMap((name) => (Number(name) > 0 ? (readProcess(Number(name)) ?? []) : []));
}

function listWithPs(): ProcessRow[] {
  const columns = ["pid=", "ppid=", "pgid=", "stat=", "lstart="].flatMap((column) => ["-o", column]);
  const env = { PATH: "/bin:/usr/bin", LC_ALL: "C", TZ: "UTC" };
  const lines = execFileSync("ps", ["-A", ...columns], { encoding: "utf8", env })
    .trim()
    .split("\n");
  return lines.map((line) => {
    const [pid, parent, group, state = "", ...started] = line.trim().split(/\s+/);
    const birth = Date.parse(`${started.join(" ")} UTC`);
    const ids = { pid: Number(pid), parent: Number(parent), group: Number(group), session: Number(group) };
    return { ...ids, birth, isZombie: state.startsWith("Z") };
  });
}

/** For a process that has only just been started. */
export function birthOf(pid: number): number {
  return HAS_PROC ? (readProcess(pid)?.birth ?? 0) : Date.now();
}

/** `ps` gives whole seconds, where Linux gives the exact tick. */
export function isSameBirth(a: number, b: number): boolean {
  return Math.abs(a - b) <= (HAS_PROC ? 0 : 2000);
}

const EXEC_PATIENCE_MS = 200;
const pause = new Int32Array(new SharedArrayBuffer(4));

/** Inside exec, a process has no environment for a moment, and no arguments. Nor has a kernel thread, in group 0. */
function settledEnviron(pid: number): string {
  let earlierArgs = "";
  for (let waitedMs = 0; ; waitedMs++) {
    const environ = readProc(pid, "environ");
    if (environ || waitedMs >= EXEC_PATIENCE_MS) return environ;
    const args = readProc(pid, "cmdline");
    if (args && args === earlierArgs) return "";
    earlierArgs = args;
    if (args) continue;
    const row = readProcess(pid);
    if (!row || row.isZombie || row.group === 0) return "";
    Atomics.wait(pause, 0, 0, 1);
  }
}

/** Linux only. */
export function tokensOf(pid: number): string[] {
  const entry = settledEnviron(pid)
    .split("\0")
    .find((variable) => variable.startsWith(`${TOKEN_VARIABLE}=`));
  return entry?.slice(TOKEN_VARIABLE.length + 1).split(",") ?? [];
}

/** The files that a process has as its stdout and stderr. */
export function outputsOf(pid: number): string[] {
  return [1, 2].flatMap((fd) => unless(UNREADABLE, () => readlinkSync(`/proc/${pid}/fd/${fd}`)) ?? []);
}

/** The program's name, without its arguments, which may hold a secret. */
export const nameOf = (pid: number): string =>
  `${
    readProc(pid, "comm")
      .trim()
      .replace(/\p{Cc}/gu, "?") || "a process"
  } (pid ${pid})`;
