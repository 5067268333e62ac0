import { spawnSync } from "node:child_process";
import { type ProcessRow, readProc } from "./process-table.js";

function bytesAt(label: string, text: string): number {
  const at = text.indexOf(`\n${label}:`);
  return at === -1 ? 0 : Number.parseInt(text.slice(at + label.length + 2), 10) * 1024;
}

/** What the processes hold now, counting shared pages for each, and the most that any one of them has held. Linux only. */
export function sampleMemory(members: readonly ProcessRow[]): { residentBytes: number; largestPeakBytes: number } {
  const statuses = members.map(({ pid }) => readProc(pid, "status"));
  return {
    residentBytes: statuses.reduce((sum, status) => sum + bytesAt("VmRSS", status), 0),
    largestPeakBytes: statuses.reduce((peak, status) => Math.max(peak, bytesAt("VmHWM", status)), 0),
  };
}

/** What the processes hold with shared pages divided among their users. Far slower to read than `sampleMemory`. */
export function proportionalBytes(members: readonly ProcessRow[]): number {
  // Some kernels, such as gVisor, do not tell, and there a shared page counts for each.
  const bytesOf = (pid: number): number =>
    bytesAt("Pss", readProc(pid, "smaps_rollup")) || bytesAt("VmRSS", readProc(pid, "status"));
  return members.reduce((sum, { pid }) => sum + bytesOf(pid), 0);
}

/** What the processes hold now, counting shared pages for each, on a system with no /proc. */
export function residentBytesWithPs(members: readonly Pick<ProcessRow, "pid">[]): number {
  const pids = members.map(({ pid }) => pid).join(",");
  const { stdout } = spawnSync("ps", ["-o", "rss=", "-p", pids], {
    encoding: "latin1",
    env: { PATH: "/bin:/usr/bin" },
  });
  return (stdout?.match(/\d+/g) ?? []).reduce((sum, kilobytes) => sum + 1024 * Number(kilobytes), 0);
}
